//===- ReductionOps.cpp - Ops that combine along axes ---------------------===//

#include "Dialect/IR/Folding.h"
#include "Dialect/IR/ShapeRule.h"

#include "llvm/Support/MathExtras.h"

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
    if (failed(lhs.extents[axis].meet(rhs.extents[axis])))
      return fail("batch axes differ");
  if (failed(lhs.extents.back().meet(rhs.extents[numBatchAxes])))
    return fail("inner extents differ");
  lhs.extents.back() = rhs.extents.back();
  return lhs;
}

FailureOr<Shape> SumOp::inferShape(Adaptor, const ShapeRule &rule) {
  return Shape::get(rule.getShape(0).elementType, {});
}

OpFoldResult SumOp::fold(FoldAdaptor) { return forward(*this, getInput()); }

static FailureOr<Shape> removeAxis(const ShapeRule &rule, int64_t axis) {
  if (failed(rule.checkAxis(axis)))
    return failure();
  Shape shape = rule.getShape(0);
  if (shape.hasRank)
    shape.extents.erase(shape.extents.begin() + axis);
  return shape;
}

FailureOr<Shape> SumAlongOp::inferShape(Adaptor op, const ShapeRule &rule) {
  return removeAxis(rule, op.getAxis());
}

FailureOr<Shape> MaxAlongOp::inferShape(Adaptor op, const ShapeRule &rule) {
  return removeAxis(rule, op.getAxis());
}

FailureOr<Shape> LogsumexpOp::inferShape(Adaptor op, const ShapeRule &rule) {
  return removeAxis(rule, op.getAxis());
}

FailureOr<Shape> ArgmaxAlongOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<Shape> shape = removeAxis(rule, op.getAxis());
  if (failed(shape))
    return failure();
  shape->elementType = op.getElementType();
  if (shape->hasRank && shape->elementType.isInteger(32)) {
    Extent extent = rule.getShape(0).extents[op.getAxis()];
    if (extent.isStatic() && !llvm::isInt<32>(extent.size - 1))
      return rule.fail("an axis of extent ", extent.size, " needs i64 indices");
  }
  return shape;
}

FailureOr<Shape> LogSoftmaxOp::inferShape(Adaptor op, const ShapeRule &rule) {
  if (failed(rule.checkAxis(op.getAxis())))
    return failure();
  return rule.getShape(0);
}
