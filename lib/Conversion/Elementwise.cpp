//===- Elementwise.cpp - Lowers ops on each element apart -----------------===//

#include "Conversion/Lowering.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

static bool isUnsigned(Type type) {
  return type.isUnsignedInteger() || type.isInteger(1);
}

/// Compares scalars whose type was `type` before lowering.
static Value compare(LinalgBuilder &b, Predicate predicate, Value lhs,
                     Value rhs, Type type) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  auto build = [&](F onFloats, I onSigned, I onUnsigned) -> Value {
    if (type.isFloat())
      return arith::CmpFOp::create(b, onFloats, lhs, rhs);
    return arith::CmpIOp::create(b, isUnsigned(type) ? onUnsigned : onSigned,
                                 lhs, rhs);
  };
  switch (predicate) {
  case Predicate::Eq:
    return build(F::OEQ, I::eq, I::eq);
  case Predicate::Ne:
    return build(F::UNE, I::ne, I::ne);
  case Predicate::Lt:
    return build(F::OLT, I::slt, I::ult);
  case Predicate::Le:
    return build(F::OLE, I::sle, I::ule);
  case Predicate::Gt:
    return build(F::OGT, I::sgt, I::ugt);
  case Predicate::Ge:
    return build(F::OGE, I::sge, I::uge);
  }
  llvm_unreachable("unknown predicate");
}

static Value isNonZero(LinalgBuilder &b, Value value) {
  Type type = value.getType();
  if (type.isInteger(1))
    return value;
  return compare(b, Predicate::Ne, value, b.constant(type, 0), type);
}

/// Truncates and saturates. The casts of `arith` are poison out of range, which
/// is harmless where it is not selected.
static Value floatToInteger(LinalgBuilder &b, Value value, Type to) {
  Type from = value.getType();
  Type type = lowerType(to);
  auto holds = [&](Predicate predicate, double bound) {
    return compare(b, predicate, value, b.constant(from, bound), from);
  };
  auto saturate = [&](Value outside, int64_t limit, Value result) -> Value {
    return arith::SelectOp::create(b, outside, b.integer(type, limit), result);
  };

  auto width = static_cast<int>(type.getIntOrFloatBitWidth());
  Value result;
  if (to.isUnsignedInteger()) {
    result = arith::FPToUIOp::create(b, type, value);
    result = saturate(holds(Predicate::Le, 0), 0, result);
    result = saturate(holds(Predicate::Ge, std::ldexp(1, width)), -1, result);
  } else {
    double bound = std::ldexp(1, width - 1);
    result = arith::FPToSIOp::create(b, type, value);
    result =
        saturate(holds(Predicate::Le, -bound), llvm::minIntN(width), result);
    result =
        saturate(holds(Predicate::Ge, bound), llvm::maxIntN(width), result);
  }
  return saturate(compare(b, Predicate::Ne, value, value, from), 0, result);
}

static Value integerToInteger(LinalgBuilder &b, Value value, Type from,
                              Type to) {
  unsigned fromWidth = from.getIntOrFloatBitWidth();
  unsigned toWidth = to.getIntOrFloatBitWidth();
  if (fromWidth == toWidth)
    return value;
  if (fromWidth > toWidth)
    return arith::TruncIOp::create(b, lowerType(to), value);
  if (isUnsigned(from))
    return arith::ExtUIOp::create(b, lowerType(to), value);
  return arith::ExtSIOp::create(b, lowerType(to), value);
}

Value lowering::convertScalar(LinalgBuilder &b, Value value, Type from,
                              Type to) {
  if (from == to)
    return value;
  if (to.isInteger(1))
    return isNonZero(b, value);

  Type i64 = b.getI64Type();
  if (from.isIndex()) {
    value = arith::IndexCastOp::create(b, i64, value);
    from = i64;
  }
  if (to.isFloat()) {
    Type wide = getComputeType(to);
    if (from.isFloat())
      value = b.castFloat(value, wide);
    else if (isUnsigned(from))
      value = arith::UIToFPOp::create(b, wide, value);
    else
      value = arith::SIToFPOp::create(b, wide, value);
    return b.castFloat(value, to);
  }
  Type integer = to.isIndex() ? i64 : to;
  value = from.isFloat() ? floatToInteger(b, b.widen(value), integer)
                         : integerToInteger(b, value, from, integer);
  return to.isIndex() ? b.toIndex(value) : value;
}

static Value erfDerivative(LinalgBuilder &b, Value x) {
  Value wide = b.widen(x);
  Value square = arith::MulFOp::create(b, wide, wide);
  Value bell = math::ExpOp::create(b, arith::NegFOp::create(b, square));
  Value scale = b.constant(wide.getType(), 2 * llvm::numbers::inv_sqrtpi);
  return b.castFloat(arith::MulFOp::create(b, scale, bell), x.getType());
}

static Value applyMap(LinalgBuilder &b, MapKind kind, Value x) {
  switch (kind) {
  case MapKind::Exp:
    return math::ExpOp::create(b, x);
  case MapKind::Ln:
    return math::LogOp::create(b, x);
  case MapKind::Sqrt:
    return math::SqrtOp::create(b, x);
  case MapKind::Tanh:
    return math::TanhOp::create(b, x);
  case MapKind::Sin:
    return math::SinOp::create(b, x);
  case MapKind::Cos:
    return math::CosOp::create(b, x);
  case MapKind::Log1p:
    return math::Log1pOp::create(b, x);
  case MapKind::Expm1:
    return math::ExpM1Op::create(b, x);
  case MapKind::Erf:
    return math::ErfOp::create(b, x);
  case MapKind::ErfDerivative:
    return erfDerivative(b, x);
  }
  llvm_unreachable("unknown map kind");
}

template <typename OnFloats, typename OnIntegers>
static Value arithmetic(LinalgBuilder &b, ValueRange x) {
  if (x[0].getType().isFloat())
    return OnFloats::create(b, x[0], x[1]);
  return OnIntegers::create(b, x[0], x[1]);
}

static Value buildScalar(LinalgBuilder &b, Operation *op, ValueRange x) {
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](AddOp) { return b.add(x[0], x[1]); })
      .Case(
          [&](SubOp) { return arithmetic<arith::SubFOp, arith::SubIOp>(b, x); })
      .Case(
          [&](MulOp) { return arithmetic<arith::MulFOp, arith::MulIOp>(b, x); })
      .Case([&](DivOp) { return arith::DivFOp::create(b, x[0], x[1]); })
      .Case([&](PowfOp) { return math::PowFOp::create(b, x[0], x[1]); })
      .Case([&](MaximumOp) { return arith::MaximumFOp::create(b, x[0], x[1]); })
      .Case([&](StepOp) {
        Value holds = compare(b, Predicate::Ge, x[0], x[1], from);
        Value one = b.constant(to, 1);
        return arith::SelectOp::create(b, holds, one, b.constant(to, 0));
      })
      .Case([&](NegOp) -> Value {
        if (to.isFloat())
          return arith::NegFOp::create(b, x[0]);
        return arith::SubIOp::create(b, b.constant(to, 0), x[0]);
      })
      .Case([&](MapOp map) { return applyMap(b, map.getKind(), x[0]); })
      .Case([&](CompareOp comparison) {
        return compare(b, comparison.getPredicate(), x[0], x[1], from);
      })
      .Case([&](WhereOp) {
        return arith::SelectOp::create(b, isNonZero(b, x[0]), x[1], x[2]);
      })
      .Case([&](ConvertOp) { return convertScalar(b, x[0], from, to); });
}

Value lowering::lowerElementwise(LinalgBuilder &b, Operation *op,
                                 ValueRange operands) {
  if (isa<DetachOp>(op))
    return operands[0];
  if (!isa<AddOp, SubOp, MulOp, DivOp, PowfOp, MaximumOp, StepOp, NegOp, MapOp,
           CompareOp, WhereOp, ConvertOp>(op))
    return {};
  return b.map(getLoweredResultType(op),
               llvm::to_vector_of<LinalgBuilder::Access, 3>(operands),
               [&](ValueRange x) { return buildScalar(b, op, x); });
}
