//===- OrderOps.cpp - Sorting, and running totals -------------------------===//

#include "Dialect/IR/ShapeRule.h"

using namespace mlir;
using namespace topos;
using topos::detail::Formula;
using topos::detail::Shape;
using topos::detail::ShapeRule;

FailureOr<Shape> ArgsortOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<Shape> shape = rule.keepAxis(op.getAxis());
  if (failed(shape))
    return failure();
  auto count = rule.resolveExtents("count", op.getCount(), op.getSizes());
  if (failed(count))
    return failure();
  shape->elementType = IntegerType::get(rule.getType(0).getContext(), 32);
  if (!shape->hasRank)
    return shape;
  Formula &extent = shape->extents[op.getAxis()];
  if (failed(rule.isAtMost(extent, INT32_MAX,
                           "cannot sort {} entries, but at most {right}")))
    return rule.fail("cannot sort more than ", INT32_MAX, " entries");
  if (failed(rule.isAtMost(count->front(), extent,
                           "count {} is more than the extent, {right}")))
    return rule.fail("count ", op.getCount(), " is more than the ", extent.size,
                     " entries of the axis");
  extent = count->front();
  return shape;
}

FailureOr<Shape> RecurrenceOp::inferShape(Adaptor op, const ShapeRule &rule) {
  if (failed(rule.checkAxis(op.getAxis(), 0)) ||
      failed(rule.checkAxis(op.getAxis(), 1)))
    return failure();
  return rule.getSharedShape(0, 1);
}
