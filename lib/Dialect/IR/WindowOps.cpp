//===- WindowOps.cpp - Ops on windows of an axis --------------------------===//

#include "Dialect/IR/ShapeRule.h"

#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

/// Checks a window as far as its length and the axis's extent are known.
static LogicalResult checkWindow(const ShapeRule &rule, int64_t start,
                                 Extent length, Extent extent) {
  if (start < 0)
    return rule.fail("start must not be negative, but is ", start);
  if (length.isStatic() && extent.isStatic() &&
      length.size > extent.size - start)
    return rule.fail("a window of ", length.size, " from ", start,
                     " does not fit in an extent of ", extent.size);
  return success();
}

static LogicalResult checkStart(const ShapeRule &rule, unsigned operand) {
  if (rule.getShape(operand).getRank() != 0)
    return rule.fail("start must have rank 0, but is ", rule.getType(operand));
  return success();
}

static FailureOr<Shape> narrowShape(const ShapeRule &rule, int64_t axis,
                                    int64_t start, int64_t length) {
  if (failed(rule.checkAxis(axis)) || failed(rule.checkPositive("len", length)))
    return failure();
  Shape shape = rule.getShape(0);
  if (shape.hasRank &&
      failed(checkWindow(rule, start, length,
                         std::exchange(shape.extents[axis], length))))
    return failure();
  return shape;
}

FailureOr<Shape> NarrowOp::inferShape(Adaptor op, const ShapeRule &rule) {
  return narrowShape(rule, op.getAxis(), op.getStart(), op.getLen());
}

FailureOr<Shape> NarrowAtOp::inferShape(Adaptor op, const ShapeRule &rule) {
  if (failed(checkStart(rule, 1)))
    return failure();
  return narrowShape(rule, op.getAxis(), /*start=*/0, op.getLen());
}

FailureOr<Shape> PadOp::inferShape(Adaptor op, const ShapeRule &rule) {
  int64_t full = op.getFullExtent();
  if (failed(rule.checkAxis(op.getAxis())) ||
      failed(rule.checkPositive("full_extent", full)))
    return failure();
  Shape shape = rule.getShape(0);
  if (shape.hasRank &&
      failed(checkWindow(rule, op.getStart(),
                         std::exchange(shape.extents[op.getAxis()], full),
                         full)))
    return failure();
  return shape;
}

FailureOr<Shape> UpdateAtOp::inferShape(Adaptor op, const ShapeRule &rule) {
  int64_t axis = op.getAxis();
  if (failed(rule.checkSameElementType(0, 1)) ||
      failed(rule.checkAxis(axis, 0)) || failed(rule.checkAxis(axis, 1)) ||
      failed(checkStart(rule, 2)))
    return failure();
  Shape shape = rule.getShape(0);
  Shape update = rule.getShape(1);
  if (!shape.hasRank || !update.hasRank)
    return shape;
  Extent length = std::exchange(update.extents[axis], shape.extents[axis]);
  if (failed(shape.meet(update)))
    return rule.fail("operands differ outside axis ", axis, ": ",
                     rule.getType(0), " and ", rule.getType(1));
  if (failed(checkWindow(rule, /*start=*/0, length, shape.extents[axis])))
    return failure();
  return shape;
}

/// The number of entries from the first of a sliding window to its last.
template <typename Adaptor>
static FailureOr<int64_t> getSpan(Adaptor op, const ShapeRule &rule) {
  if (failed(rule.checkAxis(op.getAxis())) ||
      failed(rule.checkPositive("size", op.getSize())) ||
      failed(rule.checkPositive("step", op.getStep())) ||
      failed(rule.checkPositive("dilation", op.getDilation())))
    return failure();
  int64_t span = 0;
  if (llvm::MulOverflow(op.getDilation(), op.getSize() - 1, span) ||
      llvm::AddOverflow(span, int64_t{1}, span))
    return rule.fail("the span of a window overflows 64 bits");
  return span;
}

static FailureOr<Extent> countWindows(const ShapeRule &rule, Extent extent,
                                      int64_t span, int64_t step) {
  if (!extent.isStatic())
    return Extent((extent.formula - span).floorDiv(step) + 1);
  if (span > extent.size)
    return rule.fail("a window that spans ", span,
                     " does not fit in an extent of ", extent.size);
  return Extent((extent.size - span) / step + 1);
}

FailureOr<Shape> UnfoldOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<int64_t> span = getSpan(op, rule);
  if (failed(span))
    return failure();
  Shape shape = rule.getShape(0);
  if (!shape.hasRank)
    return shape;
  Extent *axis = &shape.extents[op.getAxis()];
  FailureOr<Extent> count = countWindows(rule, *axis, *span, op.getStep());
  if (failed(count))
    return failure();
  *axis = op.getSize();
  shape.extents.insert(axis, *count);
  return shape;
}

FailureOr<Shape> FoldOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<int64_t> span = getSpan(op, rule);
  if (failed(span) || failed(rule.checkPositive("extent", op.getExtent())))
    return failure();
  FailureOr<Extent> count =
      countWindows(rule, op.getExtent(), *span, op.getStep());
  if (failed(count))
    return failure();
  Shape shape = rule.getShape(0);
  if (!shape.hasRank)
    return shape;
  Extent *axis = &shape.extents[op.getAxis()];
  if (op.getAxis() + 1 == shape.getRank() || failed(axis[0].meet(*count)) ||
      failed(axis[1].meet(op.getSize())))
    return rule.fail("expected ", count->size, " windows of ", op.getSize(),
                     " at axis ", op.getAxis(), " of ", rule.getType(0));
  *shape.extents.erase(axis) = op.getExtent();
  return shape;
}

OpFoldResult NarrowOp::fold(FoldAdaptor) {
  if (OpFoldResult input = forward(*this, getInput()))
    return input;
  auto pad = getInput().getDefiningOp<PadOp>();
  if (pad && pad.getAxis() == getAxis() && pad.getStart() == getStart())
    return forward(*this, pad.getInput());
  auto inner = getInput().getDefiningOp<NarrowOp>();
  if (!inner || inner.getAxis() != getAxis() ||
      !isStaticType(inner.getInput().getType()) ||
      !isStaticType(getInput().getType()))
    return {};
  setStart(inner.getStart() + getStart());
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult PadOp::fold(FoldAdaptor) { return forward(*this, getInput()); }
