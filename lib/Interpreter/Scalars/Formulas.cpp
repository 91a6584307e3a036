//===- Formulas.cpp - The ops on integers, and finding any op's formulas --===//

#include "Interpreter/Scalars/Formulas.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static APInt makeCount(Bits like, unsigned count) {
  return {like.getBitWidth(), count};
}

/// A negative power is the truncated reciprocal of a positive one.
static APInt raise(Bits base, Bits exponent, Bits) {
  APInt power(base.getBitWidth(), 1);
  if (exponent.isNegative() && !base.isOne() && !base.isAllOnes())
    return APInt::getZero(base.getBitWidth());
  for (unsigned bit = exponent.getActiveBits(); bit-- > 0;)
    power *= exponent[bit] ? power * base : power;
  return power;
}

Formula interpreter::getIntegerFormula(StringRef name) {
  using Rounding = APInt::Rounding;
  using namespace llvm::APIntOps;
#define VALUE(EXPRESSION)                                                      \
  [](Bits a, Bits b, Bits) -> APInt { return EXPRESSION; }
  return llvm::StringSwitch<APInt (*)(Bits, Bits, Bits)>(name)
      .Cases({"addi", "add"}, VALUE(a + b))
      .Cases({"subi", "sub"}, VALUE(a - b))
      .Cases({"muli", "mul"}, VALUE(a * b))
      .Cases({"divsi", "divs"}, VALUE(a.sdiv(b)))
      .Cases({"divui", "divu"}, VALUE(a.udiv(b)))
      .Cases({"remsi", "rems"}, VALUE(a.srem(b)))
      .Cases({"remui", "remu"}, VALUE(a.urem(b)))
      .Cases({"ceildivsi", "ceildivs"}, VALUE(RoundingSDiv(a, b, Rounding::UP)))
      .Cases({"ceildivui", "ceildivu"}, VALUE(RoundingUDiv(a, b, Rounding::UP)))
      .Cases({"floordivsi", "floordivs"},
             VALUE(RoundingSDiv(a, b, Rounding::DOWN)))
      .Cases({"andi", "and"}, VALUE(a & b))
      .Cases({"ori", "or"}, VALUE(a | b))
      .Cases({"xori", "xor"}, VALUE(a ^ b))
      .Cases({"shli", "shl"}, VALUE(a.shl(b)))
      .Cases({"shrsi", "shrs"}, VALUE(a.ashr(b)))
      .Cases({"shrui", "shru"}, VALUE(a.lshr(b)))
      .Cases({"maxsi", "maxs"}, VALUE(smax(a, b)))
      .Cases({"maxui", "maxu"}, VALUE(umax(a, b)))
      .Cases({"minsi", "mins"}, VALUE(smin(a, b)))
      .Cases({"minui", "minu"}, VALUE(umin(a, b)))
      .Case("absi", VALUE(a.abs()))
      .Case("ctlz", VALUE(makeCount(a, a.countl_zero())))
      .Case("cttz", VALUE(makeCount(a, a.countr_zero())))
      .Case("ctpop", VALUE(makeCount(a, a.popcount())))
      .Case("ipowi", raise)
      .Default(nullptr);
#undef VALUE
}

static Error checkDivisor(Operation *op, Bits, Bits divisor) {
  return divisor.isZero() ? failAt(op, "divides by zero") : Error::success();
}

static Error checkSignedQuotient(Operation *op, Bits dividend, Bits divisor) {
  if (dividend.isMinSignedValue() && divisor.isAllOnes())
    return failAt(op, "overflows in dividing " +
                          llvm::toString(dividend, 10, /*Signed=*/true) +
                          " by -1");
  return checkDivisor(op, dividend, divisor);
}

static Error checkPower(Operation *op, Bits base, Bits exponent) {
  return exponent.isNegative() ? checkDivisor(op, base, base)
                               : Error::success();
}

static decltype(ScalarOp::check) getCheck(Operation *op) {
  if (isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp,
          index::DivSOp, index::CeilDivSOp, index::FloorDivSOp>(op))
    return checkSignedQuotient;
  if (isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemSIOp, arith::RemUIOp,
          index::DivUOp, index::CeilDivUOp, index::RemSOp, index::RemUOp>(op))
    return checkDivisor;
  return isa<math::IPowIOp>(op) ? checkPower : nullptr;
}

static Formula compare(arith::CmpIPredicate predicate) {
  return [predicate](Bits a, Bits b, Bits) {
    return makeBool(arith::applyCmpPredicate(predicate, a, b));
  };
}

static Formula resize(Operation *op, APInt (APInt::*extend)(unsigned) const) {
  unsigned width = getBitWidth(getElementTypeOrSelf(op->getResult(0)));
  return [=](Bits a, Bits, Bits) { return (a.*extend)(width); };
}

//===----------------------------------------------------------------------===//
// Any op
//===----------------------------------------------------------------------===//

Formula interpreter::getFormula(StringRef name, Type type) {
  if (auto floatType = dyn_cast<FloatType>(type))
    return getFloatFormula(name, floatType);
  return type.isIntOrIndex() ? getIntegerFormula(name) : nullptr;
}

/// The formula of an op with one result, of elements of `type`.
static Formula getOnlyFormula(Operation *op, Type type) {
  if (isa<arith::SelectOp>(op))
    return [](Bits holds, Bits a, Bits b) { return holds.isOne() ? a : b; };
  if (isa<arith::IndexCastOp, index::CastSOp>(op) ||
      (isa<arith::ExtSIOp>(op) && isSignedCast(op)))
    return resize(op, &APInt::sextOrTrunc);
  if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::IndexCastUIOp, arith::TruncIOp,
          arith::BitcastOp, complex::BitcastOp, index::CastUOp,
          tensor::BitcastOp>(op))
    return resize(op, &APInt::zextOrTrunc);
  if (auto test = dyn_cast<arith::CmpIOp>(op))
    return compare(test.getPredicate());
  if (auto test = dyn_cast<index::CmpOp>(op))
    return compare(
        *arith::symbolizeCmpIPredicate(stringifyEnum(test.getPred())));
  if (isa<complex::ComplexDialect>(op->getDialect()))
    return getComplexFormula(op);
  Formula mixed = getMixedFloatFormula(op);
  return mixed ? mixed : getFormula(op->getName().stripDialect(), type);
}

static SmallVector<Formula, 1> getFormulas(Operation *op) {
  using namespace llvm::APIntOps;
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (isa<arith::AddUIExtendedOp>(op))
    return {getFormula("addi", type),
            [](Bits a, Bits b, Bits) { return makeBool((a + b).ult(a)); }};
  if (isa<arith::MulSIExtendedOp>(op))
    return {getFormula("muli", type),
            [](Bits a, Bits b, Bits) { return mulhs(a, b); }};
  if (isa<arith::MulUIExtendedOp>(op))
    return {getFormula("muli", type),
            [](Bits a, Bits b, Bits) { return mulhu(a, b); }};
  if (isa<math::SincosOp>(op))
    return {getFormula("sin", type), getFormula("cos", type)};
  return {getOnlyFormula(op, type)};
}

ScalarOp interpreter::getScalarOp(Operation *op) {
  if (!isa<tensor::BitcastOp, vector::FMAOp>(op) &&
      !isa_and_present<arith::ArithDialect, complex::ComplexDialect,
                       index::IndexDialect, math::MathDialect>(
          op->getDialect()))
    return {};
  // A cast of a memref is another view of its storage.
  if (op->getNumOperands() == 0 ||
      (!isa<arith::SelectOp>(op) &&
       isa<BaseMemRefType>(op->getOperand(0).getType())))
    return {};
  SmallVector<Formula, 1> formulas = getFormulas(op);
  if (llvm::is_contained(formulas, nullptr))
    return {};
  return {std::move(formulas), getCheck(op)};
}

//===----------------------------------------------------------------------===//
// Tensors and vectors
//===----------------------------------------------------------------------===//

/// Runs `scalar` at `count` positions. Operands are read, and results written,
/// by their number and the position.
template <typename Read, typename Write>
static Error runEach(Operation *op, const ScalarOp &scalar, int64_t count,
                     Read read, Write write) {
  unsigned last = op->getNumOperands() - 1;
  for (int64_t position : llvm::seq(count)) {
    APInt a = read(0, position), b = last < 1 ? a : read(1, position);
    APInt c = last < 2 ? b : read(2, position);
    if (scalar.check)
      if (Error error = scalar.check(op, a, b))
        return error;
    for (auto [result, formula] : llvm::enumerate(scalar.formulas))
      write(result, position, formula(a, b, c));
  }
  return Error::success();
}

static Results runOnVectors(Operation *op, const ScalarOp &scalar,
                            ArrayRef<Datum> operands, int64_t count) {
  SmallVector<Lanes, 3> inputs, outputs(op->getNumResults());
  for (const Datum &operand : operands)
    inputs.push_back(splitLanes(operand.bits, count));
  if (Error error = runEach(
          op, scalar, count,
          [&](size_t operand, int64_t lane) { return inputs[operand][lane]; },
          [&](size_t result, int64_t, Bits bits) {
            outputs[result].push_back(bits);
          }))
    return error;
  return Data(llvm::map_range(outputs, joinLanes));
}

Results interpreter::runElementwise(Operation *op, const ScalarOp &scalar,
                                    ArrayRef<Datum> operands) {
  if (isa<arith::SelectOp>(op) && !isa<ShapedType>(op->getOperand(0).getType()))
    return give(operands[operands[0].bits.isOne() ? 1 : 2]);
  if (auto vector = dyn_cast<VectorType>(op->getOperand(0).getType()))
    return runOnVectors(op, scalar, operands, vector.getNumElements());

  const Array &last = operands.back().getArray();
  for (const Datum &operand : operands)
    if (Error error = checkShape(op, operand.getShape(), last.shape))
      return error;
  Data results;
  for (Type type : op->getResultTypes())
    if (Error error =
            Array::allocate(op, getElementTypeOrSelf(type), last.shape)
                .moveInto(results.emplace_back()))
      return error;
  if (Error error = runEach(
          op, scalar, last.getNumElements(),
          [&](size_t operand, int64_t position) {
            return operands[operand].getArray().load(position);
          },
          [&](size_t result, int64_t position, Bits bits) {
            results[result].getArray().store(position, bits);
          }))
    return error;
  return results;
}

bool interpreter::isSignedCast(Operation *op) {
  // Upstream builds this op's body with signed casts, whatever `cast` says.
  if (auto parent =
          dyn_cast_if_present<linalg::BatchReduceMatmulOp>(op->getParentOp()))
    return parent.getCast() == linalg::TypeFn::cast_signed;
  return isa<arith::ExtSIOp, arith::FPToSIOp, arith::SIToFPOp>(op);
}
