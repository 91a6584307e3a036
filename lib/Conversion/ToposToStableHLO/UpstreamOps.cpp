//===- UpstreamOps.cpp - Ops of arith, math and tensor in StableHLO -------===//
//
// These are the ones that the recorder and the rules of loops leave among the
// topos ops, and their like.
//
//===----------------------------------------------------------------------===//

#include "Conversion/ToposToStableHLO/Translations.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::hlo;

/// The op that computes what `op` does, once integers have the right sign.
static StringRef findCounterpart(Operation *op) {
  return llvm::StringSwitch<StringRef>(op->getName().stripDialect())
      .Cases({"addf", "addi"}, "add")
      .Cases({"subf", "subi"}, "subtract")
      .Cases({"mulf", "muli"}, "multiply")
      .Cases({"divf", "divsi", "divui"}, "divide")
      .Cases({"remf", "remsi", "remui"}, "remainder")
      .Cases({"maxsi", "maxui"}, "maximum")
      .Cases({"minsi", "minui"}, "minimum")
      .Cases({"absf", "absi"}, "abs")
      .Case("negf", "negate")
      .Case("andi", "and")
      .Case("ori", "or")
      .Case("xori", "xor")
      .Case("shli", "shift_left")
      .Case("shrsi", "shift_right_arithmetic")
      .Case("shrui", "shift_right_logical")
      .Case("powf", "power")
      .Case("exp", "exponential")
      .Case("sin", "sine")
      .Case("cos", "cosine")
      .Cases({"atan2", "ceil", "floor", "log", "rsqrt", "sqrt", "tan", "tanh"},
             op->getName().stripDialect())
      .Default("");
}

static Value asUnsigned(HloBuilder &b, Value x) {
  unsigned width = getType(x).getElementTypeBitWidth();
  return b.convert(x, b.getIntegerType(width, /*isSigned=*/false));
}

static Value divideDown(HloBuilder &b, Value x, Value y) {
  Value rest = b.map("remainder", {x, y});
  Value signsDiffer =
      b.compare("LT", b.map("xor", {x, y}), b.integer(getType(x), 0));
  Value isAbove = b.map("and", {b.isNonzero(rest), signsDiffer});
  return b.map("subtract", {b.map("divide", {x, y}),
                            b.convert(isAbove, getElementTypeOrSelf(x))});
}

/// Squares once for each bit of the exponent, as XLA does for only six.
static Value raise(HloBuilder &b, Value base, Value exponent) {
  RankedTensorType type = getType(base);
  Value one = b.integer(type, 1), power = one, square = base;
  for (unsigned bit : llvm::seq(type.getElementTypeBitWidth() - 1)) {
    Value mask = b.integer(type, int64_t{1} << bit);
    Value isSet = b.isNonzero(b.map("and", {exponent, mask}));
    power = b.select(isSet, b.map("multiply", {power, square}), power);
    square = b.map("multiply", {square, square});
  }
  Value zero = b.integer(type, 0);
  Value vanishes = b.map("and", {b.compare("LT", exponent, zero),
                                 b.compare("NE", b.map("abs", base), one)});
  return b.select(vanishes, zero, power);
}

static Value copySign(HloBuilder &b, Value magnitude, Value sign) {
  RankedTensorType type = getType(sign);
  type = type.clone(b.getIntegerType(type.getElementTypeBitWidth()));
  Value bits = b.op("bitcast_convert", type, sign);
  Value isNegative = b.compare("LT", bits, b.integer(type, 0));
  magnitude = b.map("abs", magnitude);
  return b.select(isNegative, b.map("negate", magnitude), magnitude);
}

static Value compareFloats(HloBuilder &b, arith::CmpFOp op, ValueRange x) {
  StringRef name = stringifyCmpFPredicate(op.getPredicate());
  if (name == "true" || name == "false")
    return b.integer(convertType(op.getType()), name == "true");
  Value isOrdered =
      b.map("and", {b.compare("EQ", x[0], x[0]), b.compare("EQ", x[1], x[1])});
  Value holds = name.starts_with("o") ? isOrdered : b.map("not", isOrdered);
  if (name == "ord" || name == "uno")
    return holds;
  return b.map(name.starts_with("o") ? "and" : "or",
               {holds, b.compare(name.take_back(2).upper(), x[0], x[1])});
}

static Value translateArithmetic(HloBuilder &b, Operation *op,
                                 RankedTensorType type, SmallVector<Value> x) {
  Type element = type.getElementType();
  auto compare = dyn_cast<arith::CmpIOp>(op);
  StringRef predicate =
      compare ? stringifyCmpIPredicate(compare.getPredicate()) : "";
  bool isUnsigned =
      predicate.starts_with("u") ||
      isa<arith::DivUIOp, arith::ExtUIOp, arith::IndexCastUIOp, arith::MaxUIOp,
          arith::MinUIOp, arith::RemUIOp, arith::UIToFPOp>(op);
  // An i1 is a truth value to StableHLO, and a number to most of these.
  if (getElementTypeOrSelf(x.back()).isInteger(1) &&
      !isa<arith::AndIOp, arith::ExtUIOp, arith::OrIOp, arith::SelectOp,
           arith::UIToFPOp, arith::XOrIOp>(op))
    return nullptr;
  if (isUnsigned && !getElementTypeOrSelf(x.back()).isInteger(1))
    for (Value &operand : x)
      operand = asUnsigned(b, operand);

  if (StringRef name = findCounterpart(op); !name.empty())
    return b.convert(b.map(name, x), element);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::CmpIOp) {
        return b.compare(predicate.take_back(2).upper(), x[0], x[1]);
      })
      .Case([&](arith::CmpFOp own) { return compareFloats(b, own, x); })
      .Case([&](arith::SelectOp) {
        Value mask = getType(x[0]).getRank() == 0
                         ? b.broadcast(x[0], type.getShape(), {})
                         : x[0];
        return b.select(mask, x[1], x[2]);
      })
      .Case(
          [&](arith::MaximumFOp) { return b.extremum("maximum", x[0], x[1]); })
      .Case(
          [&](arith::MinimumFOp) { return b.extremum("minimum", x[0], x[1]); })
      .Case([&](arith::FloorDivSIOp) { return divideDown(b, x[0], x[1]); })
      .Case([&](math::IPowIOp) { return raise(b, x[0], x[1]); })
      .Case([&](math::CopySignOp) { return copySign(b, x[0], x[1]); })
      .Case([&](arith::BitcastOp) { return b.op("bitcast_convert", type, x); })
      .Case([&](arith::TruncFOp own) {
        return own.getRoundingmode() ? Value() : b.op("convert", type, x);
      })
      .Case<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp, arith::FPToSIOp,
            arith::IndexCastOp, arith::IndexCastUIOp, arith::SIToFPOp,
            arith::TruncIOp, arith::UIToFPOp>([&](auto) {
        return element.isInteger(1) ? Value() : b.convert(x[0], element);
      })
      .Default(Value());
}

/// Where a slice of static sizes and unit strides starts. `dynamic` begins with
/// the offsets that are operands.
static FailureOr<SmallVector<Value>>
getStarts(HloBuilder &b, OffsetSizeAndStrideOpInterface op,
          ValueRange dynamic) {
  if (!op.getSizes().empty() || !op.getStrides().empty() || !op.hasUnitStride())
    return failure();
  SmallVector<Value> starts;
  auto next = dynamic.begin();
  for (int64_t offset : op.getStaticOffsets())
    starts.push_back(ShapedType::isDynamic(offset)
                         ? *next++
                         : b.integer(convertType(b.getIndexType()), offset));
  return starts;
}

Value hlo::translateUpstreamOp(HloBuilder &b, Operation *op,
                               RankedTensorType type, ValueRange x) {
  if (isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return x.empty() ? Value() : translateArithmetic(b, op, type, x);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](UnrealizedConversionCastOp) {
        // It changes the sign of integers, or gives the indices of a selection.
        bool keepsBits = x.size() == 1 && type.getElementType().isInteger() &&
                         getElementTypeOrSelf(x[0]).isInteger(
                             type.getElementTypeBitWidth()) &&
                         getType(x[0]).getShape() == type.getShape();
        return keepsBits ? b.convert(x[0], type.getElementType()) : Value();
      })
      .Case([&](tensor::EmptyOp) { return b.integer(type, 0); })
      .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          [&](auto) { return b.reshape(x[0], type.getShape()); })
      .Case([&](tensor::SplatOp) {
        return b.broadcast(x[0], type.getShape(), {});
      })
      .Case([&](tensor::FromElementsOp) {
        auto parts = llvm::map_to_vector(
            x, [&](Value scalar) { return b.reshape(scalar, 1); });
        return parts.empty()
                   ? Value()
                   : b.reshape(b.concatenate(parts, 0), type.getShape());
      })
      .Case([&](tensor::ExtractOp) {
        Axes ones(x.size() - 1, 1);
        return ones.empty()
                   ? x[0]
                   : b.reshape(b.readAt(x[0], x.drop_front(), ones), {});
      })
      .Case([&](tensor::InsertOp) {
        Value update = b.reshape(x[0], Axes(x.size() - 2, 1));
        return x.size() == 2 ? update
                             : b.writeAt(x[1], update, x.drop_front(2));
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        auto starts = getStarts(b, slice, x.drop_front());
        return failed(starts)
                   ? Value()
                   : b.reshape(b.readAt(x[0], *starts, slice.getStaticSizes()),
                               type.getShape());
      })
      .Case([&](tensor::InsertSliceOp slice) {
        auto starts = getStarts(b, slice, x.drop_front(2));
        return failed(starts)
                   ? Value()
                   : b.writeAt(x[1], b.reshape(x[0], slice.getStaticSizes()),
                               *starts);
      })
      .Default(Value());
}
