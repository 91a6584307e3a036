//===- Elementwise.cpp - Lowers ops on each element apart -----------------===//

#include "Conversion/ToposToLinalg/Lowerings.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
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

static Value convert(LinalgBuilder &b, ConvertOp op, ValueRange x) {
  Value value = x[0];
  Type from = getElementTypeOrSelf(op.getInput()), to = op.getElementType();
  if (from == to)
    return value;
  if (to.isInteger(1))
    return isNonZero(b, value);

  Type i64 = b.getI64Type();
  if (from.isIndex())
    value = b.cast(value, i64);
  if (to.isFloat())
    return b.cast(b.cast(value, getComputeType(to), isUnsigned(from)), to);
  Type integer = to.isIndex() ? i64 : to;
  value = from.isFloat() ? floatToInteger(b, b.widen(value), integer)
                         : b.cast(value, lowerType(integer), isUnsigned(from));
  return to.isIndex() ? b.toIndex(value) : value;
}

static Value erfDerivative(LinalgBuilder &b, Value x) {
  Value wide = b.widen(x);
  Value square = arith::MulFOp::create(b, wide, wide);
  Value bell = math::ExpOp::create(b, arith::NegFOp::create(b, square));
  Value scale = b.constant(wide.getType(), 2 * llvm::numbers::inv_sqrtpi);
  return b.cast(arith::MulFOp::create(b, scale, bell), x.getType());
}

static Value applyMap(LinalgBuilder &b, MapOp op, ValueRange scalars) {
  Value x = scalars[0];
  switch (op.getKind()) {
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

template <typename Op, typename OnFloats, typename OnIntegers = OnFloats>
static Value arithmetic(LinalgBuilder &b, Op, ValueRange x) {
  if (x[0].getType().isFloat())
    return OnFloats::create(b, x[0], x[1]);
  return OnIntegers::create(b, x[0], x[1]);
}

void lowering::addElementwise(const Lowerings &lowerings) {
  // `scalar` gets one element of each operand.
  auto add = [&](auto scalar) {
    using Op =
        typename llvm::function_traits<decltype(scalar)>::template arg_t<1>;
    lowerings.add([=](LinalgBuilder &b, Op op, ValueRange tensors) {
      return b.map(llvm::to_vector_of<LinalgBuilder::Access, 3>(tensors),
                   [&](ValueRange x) { return scalar(b, op, x); });
    });
  };
  add(arithmetic<AddOp, arith::AddFOp, arith::AddIOp>);
  add(arithmetic<SubOp, arith::SubFOp, arith::SubIOp>);
  add(arithmetic<MulOp, arith::MulFOp, arith::MulIOp>);
  add(arithmetic<DivOp, arith::DivFOp>);
  add(arithmetic<PowfOp, math::PowFOp>);
  add(applyMap);
  add(convert);
  add([](LinalgBuilder &b, MaximumOp, ValueRange x) {
    // Unmarked, it would share the gradient at a tie.
    return b.mark(attr::kFirstWins, arith::MaximumFOp::create(b, x[0], x[1]));
  });
  add([](LinalgBuilder &b, StepOp, ValueRange x) {
    Type type = x[0].getType();
    Value holds = compare(b, Predicate::Ge, x[0], x[1], type);
    Value one = b.constant(type, 1);
    return arith::SelectOp::create(b, holds, one, b.constant(type, 0));
  });
  add([](LinalgBuilder &b, NegOp, ValueRange x) -> Value {
    if (x[0].getType().isFloat())
      return arith::NegFOp::create(b, x[0]);
    return arith::SubIOp::create(b, b.constant(x[0].getType(), 0), x[0]);
  });
  add([](LinalgBuilder &b, CompareOp op, ValueRange x) {
    return compare(b, op.getPredicate(), x[0], x[1],
                   getElementTypeOrSelf(op.getLhs()));
  });
  add([](LinalgBuilder &b, WhereOp, ValueRange x) {
    return arith::SelectOp::create(b, isNonZero(b, x[0]), x[1], x[2]);
  });
  lowerings.add([](LinalgBuilder &b, DetachOp, ValueRange x) {
    return b.mark(attr::kDetached,
                  b.map({x[0]}, [](ValueRange x) { return x[0]; }));
  });
}
