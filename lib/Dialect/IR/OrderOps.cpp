//===- OrderOps.cpp - Sorting, and running totals -------------------------===//

#include "Dialect/IR/ShapeRule.h"

using namespace mlir;
using namespace topos;
using topos::detail::Extent;
using topos::detail::Shape;
using topos::detail::ShapeRule;

FailureOr<Shape> ArgsortOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<Shape> shape = rule.keepAxis(op.getAxis());
  if (failed(shape) || failed(rule.checkPositive("count", op.getCount())))
    return failure();
  shape->elementType = IntegerType::get(rule.getType(0).getContext(), 32);
  if (!shape->hasRank)
    return shape;
  Extent &extent = shape->extents[op.getAxis()];
  if (extent.isStatic() && !llvm::isInt<32>(extent.size))
    return rule.fail("cannot sort more than ", INT32_MAX, " entries");
  if (extent.isStatic() && op.getCount() > extent.size)
    return rule.fail("count ", op.getCount(), " is more than the ", extent.size,
                     " entries of the axis");
  extent = op.getCount();
  return shape;
}

FailureOr<Shape> RecurrenceOp::inferShape(Adaptor op, const ShapeRule &rule) {
  if (failed(rule.checkAxis(op.getAxis(), 0)) ||
      failed(rule.checkAxis(op.getAxis(), 1)))
    return failure();
  return rule.getSharedShape(0, 1);
}
