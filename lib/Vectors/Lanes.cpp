//===- Lanes.cpp - Moving the lanes of vectors ----------------------------===//

#include "Vectors/Vectors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;
using namespace topos::vectors;

Axes vectors::getAxes(AffineMap map) {
  return llvm::map_to_vector(
      llvm::seq(map.getNumResults()),
      [&](unsigned result) -> int64_t { return map.getDimPosition(result); });
}

ArrayRef<int64_t> vectors::getShape(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getShape() : ArrayRef<int64_t>();
}

Value VectorBuilder::reshape(Value value, Type type) {
  if (value.getType() == type)
    return value;
  ArrayRef<int64_t> shape = getShape(value.getType());
  if (!isa<VectorType>(type))
    return vector::ExtractOp::create(*this, value, Axes(shape.size(), 0));
  if (shape.empty() || getShape(type).empty())
    return vector::BroadcastOp::create(
        *this, type, reshape(value, getElementTypeOrSelf(type)));
  return vector::ShapeCastOp::create(*this, type, value);
}

Value VectorBuilder::flatten(Value vector) {
  auto type = cast<VectorType>(vector.getType());
  return reshape(vector,
                 VectorType::get(type.getNumElements(), type.getElementType()));
}

/// The positions in `axes` of its entries, from the least to the greatest.
static Axes getOrder(ArrayRef<int64_t> axes) {
  Axes order = llvm::to_vector(llvm::seq<int64_t>(axes.size()));
  llvm::sort(order, [&](int64_t a, int64_t b) { return axes[a] < axes[b]; });
  return order;
}

Value VectorBuilder::sort(Value value, ArrayRef<int64_t> axes) {
  if (llvm::is_sorted(axes))
    return value;
  return vector::TransposeOp::create(*this, value, getOrder(axes));
}

Value VectorBuilder::unsort(Value value, ArrayRef<int64_t> axes) {
  return sort(value, getOrder(axes));
}

Value VectorBuilder::spread(Value value, ArrayRef<int64_t> axes,
                            ArrayRef<int64_t> shape) {
  Type element = getElementTypeOrSelf(value);
  Axes extents(shape.size(), 1);
  for (int64_t axis : axes)
    extents[axis] = shape[axis];
  // A broadcast adds the leading axes by itself.
  value = reshape(sort(value, axes),
                  axes.empty() ? element
                               : VectorType::get(ArrayRef(extents).drop_front(
                                                     *llvm::min_element(axes)),
                                                 element));
  auto type = VectorType::get(shape, element);
  if (value.getType() == type)
    return value;
  return vector::BroadcastOp::create(*this, type, value);
}

Value VectorBuilder::any(Value mask) {
  return vector::ReductionOp::create(*this, vector::CombiningKind::OR,
                                     flatten(mask));
}

Value VectorBuilder::intersect(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return arith::AndIOp::create(*this, lhs, rhs);
}
