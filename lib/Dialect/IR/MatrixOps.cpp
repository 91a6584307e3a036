//===- MatrixOps.cpp - Factorizations and solvers -------------------------===//

#include "Dialect/IR/ShapeRule.h"

using namespace mlir;
using namespace topos;
using topos::detail::Formula;
using topos::detail::Shape;
using topos::detail::ShapeRule;

static FailureOr<Shape> getMatrices(const ShapeRule &rule, unsigned operand) {
  Shape shape = rule.getShape(operand);
  if (shape.hasRank && shape.getRank() < 2)
    return rule.fail("takes matrices, but has ", rule.getType(operand));
  return shape;
}

static FailureOr<Shape> getSquares(const ShapeRule &rule) {
  FailureOr<Shape> shape = getMatrices(rule, 0);
  if (failed(shape) || !shape->hasRank)
    return shape;
  Formula &rows = shape->extents.end()[-2];
  if (failed(rule.meet(rows, shape->extents.back())))
    return rule.fail("takes square matrices, but has ", rule.getType(0));
  shape->extents.back() = rows;
  return shape;
}

static Shape dropLastAxis(Shape shape) {
  if (shape.hasRank)
    shape.extents.pop_back();
  return shape;
}

FailureOr<Shape> CholeskyOp::inferShape(Adaptor, const ShapeRule &rule) {
  return getSquares(rule);
}

FailureOr<Shape> LuOp::inferShape(Adaptor, const ShapeRule &rule) {
  FailureOr<Shape> factors = getSquares(rule);
  if (failed(factors))
    return failure();
  Shape order = dropLastAxis(*factors);
  order.elementType = IntegerType::get(rule.getType(0).getContext(), 32);
  factors->further = {order};
  return factors;
}

FailureOr<Shape> QrOp::inferShape(Adaptor, const ShapeRule &rule) {
  FailureOr<Shape> q = getMatrices(rule, 0);
  if (failed(q))
    return failure();
  Shape r = *q;
  if (r.hasRank) {
    Formula &rows = r.extents.end()[-2], columns = r.extents.back();
    if (failed(rule.isAtMost(columns, rows,
                             "has {} columns, but its rows are only {right}")))
      return rule.fail("takes no more columns than rows, but has ",
                       rule.getType(0));
    rows = columns;
  }
  q->further = {r};
  return q;
}

FailureOr<Shape> EighOp::inferShape(Adaptor, const ShapeRule &rule) {
  FailureOr<Shape> vectors = getSquares(rule);
  if (failed(vectors))
    return failure();
  Shape values = dropLastAxis(*vectors);
  values.further = {*vectors};
  return values;
}

static FailureOr<Shape> getSolution(const ShapeRule &rule) {
  FailureOr<Shape> matrix = getSquares(rule), rhs = failure();
  if (failed(matrix) || failed(rhs = getMatrices(rule, 1)) ||
      failed(rule.checkSameElementType(0, 1)))
    return failure();
  if (!matrix->hasRank || !rhs->hasRank)
    return rhs;
  matrix->extents.back() = rhs->extents.back();
  if (failed(rule.meet(*rhs, *matrix)))
    return rule.fail("the batch axes and the rows of ", rule.getType(0),
                     " and ", rule.getType(1), " differ");
  return rhs;
}

FailureOr<Shape> SolveLowerOp::inferShape(Adaptor, const ShapeRule &rule) {
  return getSolution(rule);
}

FailureOr<Shape> SolveOp::inferShape(Adaptor, const ShapeRule &rule) {
  return getSolution(rule);
}
