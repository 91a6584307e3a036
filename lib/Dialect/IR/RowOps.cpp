//===- RowOps.cpp - Ops that select rows ----------------------------------===//

#include "Dialect/IR/ShapeRule.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

FailureOr<Shape> SelectionOp::inferShape(Adaptor op, const ShapeRule &rule) {
  Shape indices = rule.getShape(0);
  if (indices.hasRank && indices.getRank() != 1)
    return rule.fail("indices must have rank 1, but are ", rule.getType(0));
  auto vocab = rule.resolveExtents("vocab", op.getVocab(), op.getSizes());
  if (failed(vocab))
    return failure();
  Formula count =
      indices.hasRank ? indices.extents[0] : rule.getDynamicExtent(0, 0);
  return Shape{IntegerType::get(rule.getType(0).getContext(), 1),
               /*hasRank=*/true,
               {count, vocab->front()},
               /*isSelection=*/true};
}

static FailureOr<Shape> getSelectionShape(const ShapeRule &rule,
                                          unsigned operand) {
  if (!isa<SelectionType>(rule.getType(operand)))
    return rule.fail("expected a selection, but got ", rule.getType(operand));
  return rule.getShape(operand);
}

FailureOr<Shape> OneHotOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<Shape> shape = getSelectionShape(rule, 0);
  if (succeeded(shape))
    shape->elementType = op.getElementType();
  return shape;
}

/// The shape of the first operand, whose rows lie along axis `from` of the
/// selection, with its rows along the other axis instead.
static FailureOr<Shape> exchangeRows(const ShapeRule &rule, int64_t from) {
  FailureOr<Shape> selection = getSelectionShape(rule, 1);
  if (failed(selection))
    return failure();
  Shape shape = rule.getShape(0);
  if (!shape.hasRank)
    return shape;
  if (shape.getRank() == 0 ||
      failed(rule.meet(shape.extents[0], selection->extents[from])))
    return rule.fail("the first extent of ", rule.getType(0), " must be the ",
                     from == 0 ? "count" : "vocab", " of ", rule.getType(1));
  shape.extents[0] = selection->extents[1 - from];
  return shape;
}

FailureOr<Shape> GatherOp::inferShape(Adaptor, const ShapeRule &rule) {
  return exchangeRows(rule, /*from=*/1);
}

FailureOr<Shape> ScatterOp::inferShape(Adaptor, const ShapeRule &rule) {
  return exchangeRows(rule, /*from=*/0);
}

/// The shape of a table, which rows of the second operand are to go into.
static FailureOr<Shape> getUpdatedTable(const ShapeRule &rule) {
  FailureOr<Shape> selection = getSelectionShape(rule, 2);
  if (failed(selection) || failed(rule.checkSameElementType(0, 1)))
    return failure();
  Shape table = rule.getShape(0), rows = rule.getShape(1);
  auto fits = [&](Shape &shape, Formula first) {
    return !shape.hasRank || (shape.getRank() != 0 &&
                              succeeded(rule.meet(shape.extents[0], first)));
  };
  if (fits(table, selection->extents[1]) && fits(rows, selection->extents[0])) {
    if (rows.hasRank)
      rows.extents[0] = selection->extents[1];
    if (succeeded(rule.meet(table, rows)))
      return table;
  }
  return rule.fail("rows of ", rule.getType(1), " and ", rule.getType(2),
                   " do not fit a table of ", rule.getType(0));
}

FailureOr<Shape> PutOp::inferShape(Adaptor, const ShapeRule &rule) {
  return getUpdatedTable(rule);
}

FailureOr<Shape> ScatterMaxOp::inferShape(Adaptor, const ShapeRule &rule) {
  return getUpdatedTable(rule);
}
