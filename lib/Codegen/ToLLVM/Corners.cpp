//===- Corners.cpp - Ops that LLVM gets wrong at their edges --------------===//

#include "Codegen/ToLLVM/Corners.h"

#include "Codegen/Checks/Ranges.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;
using namespace topos;
using namespace topos::kernel;

Type kernel::withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

static const llvm::fltSemantics &getSemantics(Value value) {
  return cast<FloatType>(getElementTypeOrSelf(value)).getFloatSemantics();
}

namespace {
/// Builds scalars or vectors, whichever its operands are.
class LaneBuilder : public ImplicitLocOpBuilder {
public:
  explicit LaneBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Value integer(Type type, const APInt &value) {
    return splat(type, getIntegerAttr(getElementTypeOrSelf(type), value));
  }
  Value integer(Type type, int64_t value) {
    return integer(type, APInt(64, value).sextOrTrunc(getIntegerWidth(type)));
  }
  Value real(Type type, const APFloat &value) {
    return splat(type, getFloatAttr(getElementTypeOrSelf(type), value));
  }
  Value real(Type type, double value) {
    return real(type,
                FloatAttr::get(getElementTypeOrSelf(type), value).getValue());
  }

  Value compare(CmpFPredicate predicate, Value lhs, Value rhs) {
    return CmpFOp::create(*this, predicate, lhs, rhs);
  }
  Value compare(CmpIPredicate predicate, Value lhs, int64_t rhs) {
    return CmpIOp::create(*this, predicate, lhs, integer(lhs.getType(), rhs));
  }
  Value isNaN(Value x) { return compare(CmpFPredicate::UNO, x, x); }
  Value choose(Value condition, Value onTrue, Value onFalse) {
    return SelectOp::create(*this, condition, onTrue, onFalse);
  }
  Value abs(Value x) { return math::AbsFOp::create(*this, x); }

  /// Rounds to nearest even if `element` is narrower.
  Value toFloat(Value x, Type element) {
    Type type = withElement(x.getType(), element);
    if (type == x.getType())
      return x;
    if (element.getIntOrFloatBitWidth() <
        getElementTypeOrSelf(x).getIntOrFloatBitWidth())
      return TruncFOp::create(*this, type, x);
    return ExtFOp::create(*this, type, x);
  }
  Value toInteger(Value n) {
    if (!getElementTypeOrSelf(n).isIndex())
      return n;
    return IndexCastOp::create(*this, withElement(n.getType(), getI64Type()),
                               n);
  }
  Value getBits(Value x) {
    Type bits = getIntegerType(getElementTypeOrSelf(x).getIntOrFloatBitWidth());
    return BitcastOp::create(*this, withElement(x.getType(), bits), x);
  }
  /// The float that is `steps` further from 0.
  Value neighbour(Value x, int64_t steps) {
    Value bits = getBits(x);
    return BitcastOp::create(
        *this, x.getType(),
        AddIOp::create(*this, bits, integer(bits.getType(), steps)));
  }

private:
  Value splat(Type type, TypedAttr value) {
    if (auto vector = dyn_cast<VectorType>(type))
      value = DenseElementsAttr::get(vector, value);
    return arith::ConstantOp::create(*this, value);
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

/// Rounds to nearest even, and then steps to the neighbour where the mode wants
/// that.
static Value roundByMode(LaneBuilder &b, TruncFOp op) {
  std::optional<RoundingMode> mode = op.getRoundingmode();
  if (!mode)
    return nullptr;
  Value x = op.getIn();
  auto widen = [&](Value y) {
    return b.abs(b.toFloat(y, getElementTypeOrSelf(x)));
  };
  Value nearest = b.toFloat(x, getElementTypeOrSelf(op));
  if (mode == RoundingMode::to_nearest_even)
    return nearest;
  Value magnitude = b.abs(x);
  Value inward =
      b.choose(b.compare(CmpFPredicate::OGT, widen(nearest), magnitude),
               b.neighbour(nearest, -1), nearest);
  if (mode == RoundingMode::toward_zero)
    return inward;

  Value outward =
      b.choose(b.compare(CmpFPredicate::OLT, widen(nearest), magnitude),
               b.neighbour(nearest, 1), nearest);
  if (mode == RoundingMode::to_nearest_away) {
    // Near a tie, both differences are exact.
    Value below = SubFOp::create(b, magnitude, widen(inward));
    Value above = SubFOp::create(b, widen(outward), magnitude);
    return b.choose(b.compare(CmpFPredicate::OEQ, below, above), outward,
                    nearest);
  }
  Value growsOutward = b.compare(
      mode == RoundingMode::upward ? CmpFPredicate::OGT : CmpFPredicate::OLT, x,
      b.real(x.getType(), 0));
  return b.choose(growsOutward, outward, inward);
}

/// By way of f32, an integer of more than 24 bits would be rounded twice. So it
/// goes through f64, with the bits that do not fit there gathered into one.
template <typename Op>
static Value roundToBFloat16(LaneBuilder &b, Op op) {
  Value n = op.getIn();
  Type type = n.getType();
  int64_t width = getIntegerWidth(type);
  if (!getElementTypeOrSelf(op).isBF16() || width <= 24)
    return nullptr;
  Type wide = withElement(type, b.getF64Type());
  Value exact = Op::create(b, wide, n);
  if (width > 53) {
    constexpr int64_t kLost = (1 << 11) - 1;
    Value low = AndIOp::create(b, n, b.integer(type, kLost));
    Value carried =
        OrIOp::create(b, n, AddIOp::create(b, low, b.integer(type, kLost)));
    Value sticky = Op::create(
        b, wide, AndIOp::create(b, carried, b.integer(type, ~kLost)));
    exact = b.choose(
        b.compare(CmpFPredicate::OLT, b.abs(exact), b.real(wide, 0x1p53)),
        exact, sticky);
  }
  return b.toFloat(exact, b.getBF16Type());
}

/// Out of range the cast is poison, which is harmless where it is not chosen.
template <typename Op>
static Value saturate(LaneBuilder &b, Op op) {
  constexpr bool kIsSigned = std::is_same_v<Op, FPToSIOp>;
  Value x = op.getIn();
  if (getElementTypeOrSelf(x).isFloat(16))
    x = b.toFloat(x, b.getF32Type());
  Type type = op.getType();
  unsigned width = getIntegerWidth(type);
  APSInt least = APSInt::getMinValue(width, !kIsSigned);
  APSInt greatest = APSInt::getMaxValue(width, !kIsSigned);
  double end = std::ldexp(1, static_cast<int>(width) - kIsSigned);
  Value isLow = b.compare(CmpFPredicate::OLE, x,
                          b.real(x.getType(), kIsSigned ? -end : 0));
  Value isHigh = b.compare(CmpFPredicate::OGE, x, b.real(x.getType(), end));
  Value n = Op::create(b, type, x);
  n = b.choose(isLow, b.integer(type, least), n);
  n = b.choose(isHigh, b.integer(type, greatest), n);
  Value isNaN = b.isNaN(x);
  return b.choose(isNaN, b.integer(type, 0), n);
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

/// A shift by the width or more shifts every bit out.
template <typename Shift>
static Value shift(LaneBuilder &b, Operation *op) {
  Value n = op->getOperand(0), amount = op->getOperand(1);
  int64_t last = getIntegerWidth(n.getType()) - 1;
  if (Bounds range = Ranges().get(amount); range.min >= 0 && range.max <= last)
    return nullptr;
  if constexpr (std::is_same_v<Shift, ShRSIOp>)
    return Shift::create(
        b, n, MinUIOp::create(b, amount, b.integer(n.getType(), last)));
  Value fits = b.compare(CmpIPredicate::ule, amount, last);
  Value shifted = Shift::create(b, n, amount);
  return b.choose(fits, shifted, b.integer(n.getType(), 0));
}

/// The remainder of the least value by -1 is 0, but the division traps.
static Value takeRemainder(LaneBuilder &b, Operation *op) {
  Value divisor = op->getOperand(1);
  if (!Ranges().get(divisor).contains(-1))
    return nullptr;
  Value negates = b.compare(CmpIPredicate::eq, divisor, -1);
  return RemSIOp::create(
      b, op->getOperand(0),
      b.choose(negates, b.integer(divisor.getType(), 1), divisor));
}

/// Squares and multiplies, for each bit that the power may have.
static Value raise(LaneBuilder &b, math::IPowIOp op) {
  Value base = op.getLhs(), n = op.getRhs();
  Type type = op.getType();
  Bounds bounds = Ranges().get(n);
  unsigned width = getIntegerWidth(type);
  bool mayBeNegative = bounds.min < 0;
  unsigned numBits =
      mayBeNegative ? width : llvm::bit_width<uint64_t>(bounds.max);
  Value power = b.integer(type, 1), square = base;
  for (unsigned bit : llvm::seq(numBits)) {
    Value mask = b.integer(type, APInt::getOneBitSet(width, bit));
    Value isSet = b.compare(CmpIPredicate::ne, AndIOp::create(b, n, mask), 0);
    power = b.choose(isSet, MulIOp::create(b, power, square), power);
    square = MulIOp::create(b, square, square);
  }
  if (!mayBeNegative)
    return power;
  // Only 1 and -1 have a reciprocal that is not truncated to 0.
  Value isOne = b.compare(CmpIPredicate::eq, base, 1);
  Value isUnit =
      OrIOp::create(b, isOne, b.compare(CmpIPredicate::eq, base, -1));
  Value isWhole = OrIOp::create(b, isUnit, b.compare(CmpIPredicate::sge, n, 0));
  return b.choose(isWhole, power, b.integer(type, 0));
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

/// No float holds every power, so the sign comes from the integer.
static Value raise(LaneBuilder &b, math::FPowIOp op) {
  Value x = op.getLhs(), n = b.toInteger(op.getRhs());
  Value base = b.toFloat(x, b.getF64Type());
  Value magnitude = b.abs(base);
  Value power = math::PowFOp::create(b, magnitude,
                                     SIToFPOp::create(b, base.getType(), n));
  Value isOdd = b.compare(CmpIPredicate::ne,
                          AndIOp::create(b, n, b.integer(n.getType(), 1)), 0);
  return b.toFloat(
      b.choose(isOdd, math::CopySignOp::create(b, power, base), power),
      getElementTypeOrSelf(x));
}

static Value compareWithInfinity(LaneBuilder &b, CmpFPredicate predicate,
                                 Value x) {
  Value magnitude = b.abs(x);
  return b.compare(predicate, magnitude,
                   b.real(x.getType(), APFloat::getInf(getSemantics(x))));
}

static Value isNormal(LaneBuilder &b, Value x) {
  Value least =
      b.real(x.getType(), APFloat::getSmallestNormalized(getSemantics(x)));
  Value isLarge = b.compare(CmpFPredicate::OGE, b.abs(x), least);
  return AndIOp::create(b, isLarge,
                        compareWithInfinity(b, CmpFPredicate::OLT, x));
}

/// LLVM may give either of two zeros, where the interpreter orders them.
template <typename Ordered>
static Value skipNaN(LaneBuilder &b, Operation *op) {
  Value x = op->getOperand(0), y = op->getOperand(1);
  Value lhs = b.choose(b.isNaN(x), y, x), rhs = b.choose(b.isNaN(y), x, y);
  return Ordered::create(b, lhs, rhs);
}

/// What replaces `op`, or null if upstream's lowering is right.
static Value spellOut(Operation *op, Numerics numerics) {
  LaneBuilder b(op);
  bool isExact = numerics == Numerics::Exact;
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](TruncFOp op) { return roundByMode(b, op); })
      .Case<SIToFPOp, UIToFPOp>([&](auto op) { return roundToBFloat16(b, op); })
      .Case<FPToSIOp, FPToUIOp>([&](auto op) { return saturate(b, op); })
      .Case<ShLIOp, index::ShlOp>([&](auto) { return shift<ShLIOp>(b, op); })
      .Case<ShRSIOp, index::ShrSOp>([&](auto) { return shift<ShRSIOp>(b, op); })
      .Case<ShRUIOp, index::ShrUOp>([&](auto) { return shift<ShRUIOp>(b, op); })
      .Case<RemSIOp, index::RemSOp>([&](auto) { return takeRemainder(b, op); })
      .Case<math::FPowIOp, math::IPowIOp>([&](auto op) { return raise(b, op); })
      // Upstream's lowering lets LLVM round the product.
      .Case([&](vector::FMAOp op) {
        return math::FmaOp::create(b, op.getLhs(), op.getRhs(), op.getAcc());
      })
      .Case([&](math::IsInfOp op) {
        return compareWithInfinity(b, CmpFPredicate::OEQ, op.getOperand());
      })
      .Case([&](math::IsNormalOp op) { return isNormal(b, op.getOperand()); })
      .Case([&](MaxNumFOp) {
        return isExact ? skipNaN<MaximumFOp>(b, op) : Value();
      })
      .Case([&](MinNumFOp) {
        return isExact ? skipNaN<MinimumFOp>(b, op) : Value();
      })
      // Upstream's expansion swaps the bounds.
      .Case([&](math::ClampFOp op) {
        return MinimumFOp::create(
            b, MaximumFOp::create(b, op.getValue(), op.getMin()), op.getMax());
      })
      .Default(Value());
}

static LogicalResult checkTypes(Operation *op) {
  if (!isa_and_present<ArithDialect, math::MathDialect>(op->getDialect()) ||
      isa<BitcastOp, arith::ConstantOp, SelectOp>(op))
    return success();
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    Type type = getElementTypeOrSelf(value);
    if (type.isFloat() && !LLVM::isCompatibleFloatingPointType(type))
      return op->emitOpError("cannot be compiled: there is no arithmetic on ")
             << type;
  }
  if (isa<SIToFPOp, UIToFPOp>(op) &&
      getElementTypeOrSelf(op->getResult(0)).isBF16() &&
      getIntegerWidth(op->getOperand(0).getType()) > 64)
    return op->emitOpError("cannot be compiled: only integers of up to 64 bits "
                           "are rounded to bf16");
  return success();
}

/// With AVX2, LLVM may read a lane that it knows to be masked off, if it does
/// not know all of the mask. So it is told of none.
static void hideLanes(OpOperand &mask) {
  if (matchPattern(mask.get(), m_Constant()))
    return;
  ImplicitLocOpBuilder b(mask.getOwner()->getLoc(), mask.getOwner());
  Value zero = ConstantOp::create(b, b.getI32IntegerAttr(0));
  Value unknown = LLVM::InlineAsmOp::create(
                      b, zero.getType(), zero, /*asm_string=*/"", "=r,0",
                      /*has_side_effects=*/false, /*is_align_stack=*/false,
                      LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
                      /*operand_attrs=*/nullptr)
                      .getRes();
  Value none = vector::BroadcastOp::create(
      b, mask.get().getType(), TruncIOp::create(b, b.getI1Type(), unknown));
  mask.set(XOrIOp::create(b, mask.get(), none));
}

LogicalResult kernel::spellOutCorners(Operation *root, Numerics numerics) {
  WalkResult result = root->walk([&](Operation *op) {
    if (failed(checkTypes(op)))
      return WalkResult::interrupt();
    IRRewriter rewriter(op);
    if (auto both = dyn_cast<math::SincosOp>(op)) {
      Value sine =
          math::SinOp::create(rewriter, op->getLoc(), both.getOperand());
      rewriter.replaceOp(op, {sine, math::CosOp::create(rewriter, op->getLoc(),
                                                        both.getOperand())});
    } else if (auto wide = dyn_cast<AddUIExtendedOp>(op)) {
      // Upstream has no carry of an index.
      Value sum =
          AddIOp::create(rewriter, op->getLoc(), wide.getLhs(), wide.getRhs());
      rewriter.replaceOp(
          op, {sum, CmpIOp::create(rewriter, op->getLoc(), CmpIPredicate::ult,
                                   sum, wide.getLhs())});
    } else if (auto load = dyn_cast<vector::MaskedLoadOp>(op)) {
      hideLanes(load.getMaskMutable());
    } else if (auto store = dyn_cast<vector::MaskedStoreOp>(op)) {
      hideLanes(store.getMaskMutable());
    } else if (Value value = spellOut(op, numerics)) {
      rewriter.replaceOp(op, value);
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}
