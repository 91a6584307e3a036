//===- Indices.cpp - Arithmetic on indices --------------------------------===//

#include "Autodiff/Loops/Indices.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

using namespace mlir;
using namespace topos;
namespace APIntOps = llvm::APIntOps;

template <typename Op, typename Function>
Value Indices::apply(Index a, Index b, Function evaluate) const {
  std::optional<int64_t> left = getConstantIntValue(a),
                         right = getConstantIntValue(b);
  if (left && right)
    return constant(
        evaluate(APInt(64, *left), APInt(64, *right)).getSExtValue());
  Value lhs = get(a);
  return Op::create(builder, loc, lhs, get(b));
}

Value Indices::constant(int64_t value) const {
  return arith::ConstantIndexOp::create(builder, loc, value);
}

Value Indices::get(Index a) const {
  return getValueOrCreateConstantIndexOp(builder, loc, a);
}

Value Indices::cast(Value integer, bool isUnsigned) const {
  if (integer.getType().isIndex())
    return integer;
  APInt known;
  if (matchPattern(integer, m_ConstantInt(&known)))
    return constant((isUnsigned ? known.zext(64) : known).getSExtValue());
  Type index = builder.getIndexType();
  if (isUnsigned)
    return arith::IndexCastUIOp::create(builder, loc, index, integer);
  return arith::IndexCastOp::create(builder, loc, index, integer);
}

Value Indices::add(Index a, Index b) const {
  if (isZeroInteger(a))
    return get(b);
  return isZeroInteger(b) ? get(a) : apply<arith::AddIOp>(a, b, std::plus<>());
}

Value Indices::sub(Index a, Index b) const {
  return isZeroInteger(b) ? get(a) : apply<arith::SubIOp>(a, b, std::minus<>());
}

Value Indices::mul(Index a, Index b) const {
  return isOneInteger(b) ? get(a)
                         : apply<arith::MulIOp>(a, b, std::multiplies<>());
}

Value Indices::max(Index a, Index b, bool isUnsigned) const {
  return isUnsigned ? apply<arith::MaxUIOp>(a, b, APIntOps::umax)
                    : apply<arith::MaxSIOp>(a, b, APIntOps::smax);
}

Value Indices::min(Index a, Index b, bool isUnsigned) const {
  return isUnsigned ? apply<arith::MinUIOp>(a, b, APIntOps::umin)
                    : apply<arith::MinSIOp>(a, b, APIntOps::smin);
}

Value Indices::div(Index a, Index b) const {
  auto divide = [](const APInt &x, const APInt &y) { return x.udiv(y); };
  return isOneInteger(b) ? get(a) : apply<arith::DivUIOp>(a, b, divide);
}

/// (a + b - 1) / b would overflow.
Value Indices::ceilDiv(Index a, Index b) const {
  if (isOneInteger(b))
    return get(a);
  Value any = min(a, builder.getIndexAttr(1), /*isUnsigned=*/true);
  return add(div(sub(a, any), b), any);
}

Value Indices::root(Value n) const {
  if (std::optional<int64_t> known = getConstantIntValue(n))
    return constant(std::max<int64_t>(
        std::llround(std::sqrt(static_cast<uint64_t>(*known))), 1));
  Type i64 = builder.getI64Type();
  Value whole = arith::IndexCastOp::create(builder, loc, i64, n);
  Value real =
      arith::SIToFPOp::create(builder, loc, builder.getF64Type(), whole);
  whole = arith::FPToSIOp::create(builder, loc, i64,
                                  math::SqrtOp::create(builder, loc, real));
  return max(cast(whole, /*isUnsigned=*/false), builder.getIndexAttr(1),
             /*isUnsigned=*/false);
}

Value Indices::log2(Value n) const {
  if (std::optional<int64_t> known = getConstantIntValue(n))
    return constant(llvm::Log2_64(*known));
  Value bits =
      arith::IndexCastOp::create(builder, loc, builder.getI64Type(), n);
  Value zeros = math::CountLeadingZerosOp::create(builder, loc, bits);
  return sub(builder.getIndexAttr(63), cast(zeros, /*isUnsigned=*/false));
}

Value Indices::countBits(Value n) const {
  Value bits =
      arith::IndexCastOp::create(builder, loc, builder.getI64Type(), n);
  return cast(math::CtPopOp::create(builder, loc, bits), /*isUnsigned=*/false);
}
