//===- ReductionOps.cpp - Ops that combine along axes ---------------------===//

#include "Dialect/IR/ShapeRule.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

FailureOr<Shape> MatmulOp::inferShape(Adaptor, const ShapeRule &rule) {
  if (failed(rule.checkSameElementType(0, 1)))
    return failure();
  auto fail = [&](StringRef problem) {
    return rule.fail(problem, ": ", rule.getType(0), " and ", rule.getType(1));
  };
  Shape lhs = rule.getShape(0);
  Shape rhs = rule.getShape(1);
  if ((lhs.hasRank && lhs.getRank() < 2) || (rhs.hasRank && rhs.getRank() < 2))
    return fail("operands must have rank 2 or more");
  if (!lhs.hasRank || !rhs.hasRank)
    return lhs.hasRank ? rhs : lhs;
  if (lhs.getRank() != rhs.getRank())
    return fail("ranks differ");

  int64_t numBatchAxes = lhs.getRank() - 2;
  for (int64_t axis = 0; axis < numBatchAxes; ++axis)
    if (failed(rule.meet(lhs.extents[axis], rhs.extents[axis])))
      return fail("batch axes differ");
  if (failed(rule.meet(lhs.extents.back(), rhs.extents[numBatchAxes])))
    return fail("inner extents differ");
  lhs.extents.back() = rhs.extents.back();
  return lhs;
}

FailureOr<Shape> SumOp::inferShape(Adaptor, const ShapeRule &rule) {
  return Shape::get(rule.getShape(0).elementType, {});
}

OpFoldResult SumOp::fold(FoldAdaptor) { return forward(*this, getInput()); }

FailureOr<Shape> ArgmaxAlongOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<Shape> shape = rule.removeAxis(op.getAxis());
  if (failed(shape))
    return failure();
  shape->elementType = op.getElementType();
  if (shape->hasRank &&
      failed(rule.checkIndexType(shape->elementType,
                                 rule.getShape(0).extents[op.getAxis()])))
    return failure();
  return shape;
}
