//===- Length.cpp - Arithmetic on extents ---------------------------------===//

#include "Support/Length.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace topos;

Length::Length(OpBuilder &builder, Value tensor, int64_t axis)
    : entry(cast<ShapedType>(tensor.getType()).getDimSize(axis)) {
  if (ShapedType::isDynamic(entry))
    *this = {builder, Extent::of(tensor, axis), tensor.getLoc()};
}

Value Length::materialize(OpBuilder &at, Location where) const {
  return getValueOrCreateConstantIndexOp(
      at, where,
      isStatic() ? at.getIndexAttr(entry) : extent.materialize(at, where));
}

OpFoldResult Length::getMixed(MLIRContext *context) const {
  if (isStatic())
    return Builder(context).getIndexAttr(entry);
  return materialize(*builder, loc);
}

template <typename Op>
Length Length::combine(const Length &a, const Length &b) {
  const Length &dynamic = a.isStatic() ? b : a;
  OpBuilder &builder = *dynamic.builder;
  Value lhs = a.materialize(builder, dynamic.loc);
  Value rhs = b.materialize(builder, dynamic.loc);
  return {builder, Op::create(builder, dynamic.loc, lhs, rhs).getResult()};
}

namespace topos {
Length operator+(const Length &a, const Length &b) {
  if (a.isStatic() && b.isStatic())
    return a.entry + b.entry;
  if (a == 0 || b == 0)
    return a == 0 ? b : a;
  return Length::combine<arith::AddIOp>(a, b);
}

Length operator-(const Length &a, const Length &b) {
  if (a.isStatic() && b.isStatic())
    return a.entry - b.entry;
  return b == 0 ? a : Length::combine<arith::SubIOp>(a, b);
}

Length operator*(const Length &a, const Length &b) {
  if (a.isStatic() && b.isStatic())
    return a.entry * b.entry;
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  return Length::combine<arith::MulIOp>(a, b);
}

Length operator/(const Length &a, int64_t divisor) {
  if (a.isStatic())
    return llvm::divideFloorSigned(a.entry, divisor);
  return divisor == 1 ? a : Length::combine<arith::FloorDivSIOp>(a, divisor);
}
} // namespace topos

Length Length::atMost(const Length &other) const {
  if (isStatic() && other.isStatic())
    return std::min(entry, other.entry);
  return combine<arith::MinSIOp>(*this, other);
}

Length Length::atLeast(const Length &other) const {
  if (isStatic() && other.isStatic())
    return std::max(entry, other.entry);
  return combine<arith::MaxSIOp>(*this, other);
}

Lengths topos::getLengths(OpBuilder &builder, Value tensor) {
  return llvm::map_to_vector<4>(
      llvm::seq(cast<ShapedType>(tensor.getType()).getRank()),
      [&](int64_t axis) { return Length(builder, tensor, axis); });
}

Length topos::getVolume(ArrayRef<Length> factors) {
  Length product = 1;
  for (const Length &factor : factors)
    product = product * factor;
  return product;
}

SmallVector<int64_t> topos::getEntries(ArrayRef<Length> lengths) {
  return llvm::map_to_vector(lengths, std::mem_fn(&Length::getEntry));
}

SmallVector<Value> topos::getDynamicSizes(ArrayRef<Length> lengths) {
  SmallVector<Value> sizes;
  for (const Length &length : lengths)
    if (!length.isStatic())
      sizes.push_back(cast<Value>(length.getMixed(/*context=*/nullptr)));
  return sizes;
}
