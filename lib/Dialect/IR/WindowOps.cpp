//===- WindowOps.cpp - Ops on windows of an axis --------------------------===//

#include "Dialect/IR/ShapeRule.h"

#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

/// Checks a window as far as its length and the axis's extent are known.
static LogicalResult checkWindow(const ShapeRule &rule, Formula start,
                                 Formula length, Formula extent) {
  if (start.isStatic() && start.size < 0)
    return rule.fail("start must not be negative, but is ", start.size);
  Formula room =
      start.isStatic() && extent.isStatic()
          ? Formula(extent.size - start.size)
          : Formula(rule.getFormula(extent) - rule.getFormula(start));
  if (failed(rule.isAtMost(length, room,
                           "a window of {} does not fit: from its start, the "
                           "entries left are {right}")))
    return rule.fail("a window of ", length.size, " from ", start.size,
                     " does not fit in an extent of ", extent.size);
  return success();
}

static LogicalResult checkStart(const ShapeRule &rule, unsigned operand) {
  if (rule.getShape(operand).getRank() != 0)
    return rule.fail("start must have rank 0, but is ", rule.getType(operand));
  return success();
}

static FailureOr<Shape> narrowShape(const ShapeRule &rule, int64_t axis,
                                    int64_t start, int64_t length,
                                    ValueRange sizes) {
  auto window = rule.resolve({start, length}, sizes);
  if (failed(window) || failed(rule.checkAxis(axis)) ||
      failed(rule.checkPositive("len", window->back())))
    return failure();
  Shape shape = rule.getShape(0);
  if (shape.hasRank &&
      failed(checkWindow(rule, window->front(), window->back(),
                         std::exchange(shape.extents[axis], window->back()))))
    return failure();
  return shape;
}

FailureOr<Shape> NarrowOp::inferShape(Adaptor op, const ShapeRule &rule) {
  return narrowShape(rule, op.getAxis(), op.getStart(), op.getLen(),
                     op.getSizes());
}

FailureOr<Shape> NarrowAtOp::inferShape(Adaptor op, const ShapeRule &rule) {
  if (failed(checkStart(rule, 1)))
    return failure();
  return narrowShape(rule, op.getAxis(), /*start=*/0, op.getLen(),
                     op.getSizes());
}

FailureOr<Shape> PadOp::inferShape(Adaptor op, const ShapeRule &rule) {
  auto place = rule.resolve({op.getStart(), op.getFullExtent()}, op.getSizes());
  if (failed(place) || failed(rule.checkAxis(op.getAxis())) ||
      failed(rule.checkPositive("full_extent", place->back())))
    return failure();
  Formula full = place->back();
  Shape shape = rule.getShape(0);
  if (shape.hasRank &&
      failed(checkWindow(rule, place->front(),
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
  Formula length = std::exchange(update.extents[axis], shape.extents[axis]);
  if (failed(rule.meet(shape, update)))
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

static FailureOr<Formula> countWindows(const ShapeRule &rule, Formula extent,
                                       int64_t span, int64_t step) {
  if (failed(rule.isAtMost(
          span, extent,
          "a window that spans {} does not fit in an extent of {right}")))
    return rule.fail("a window that spans ", span,
                     " does not fit in an extent of ", extent.size);
  if (!extent.isStatic())
    return Formula((extent.formula - span).floorDiv(step) + 1);
  return Formula((extent.size - span) / step + 1);
}

FailureOr<Shape> UnfoldOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<int64_t> span = getSpan(op, rule);
  if (failed(span))
    return failure();
  Shape shape = rule.getShape(0);
  if (!shape.hasRank)
    return shape;
  Formula *axis = &shape.extents[op.getAxis()];
  FailureOr<Formula> count = countWindows(rule, *axis, *span, op.getStep());
  if (failed(count))
    return failure();
  *axis = op.getSize();
  shape.extents.insert(axis, *count);
  return shape;
}

FailureOr<Shape> FoldOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<int64_t> span = getSpan(op, rule);
  if (failed(span))
    return failure();
  auto extent = rule.resolveExtents("extent", op.getExtent(), op.getSizes());
  if (failed(extent))
    return failure();
  FailureOr<Formula> count =
      countWindows(rule, extent->front(), *span, op.getStep());
  if (failed(count))
    return failure();
  Shape shape = rule.getShape(0);
  if (!shape.hasRank)
    return shape;
  Formula *axis = &shape.extents[op.getAxis()];
  if (op.getAxis() + 1 == shape.getRank() ||
      failed(rule.meet(axis[0], *count)) ||
      failed(rule.meet(axis[1], op.getSize())))
    return rule.fail("expected ",
                     count->isStatic() ? std::to_string(count->size) + " " : "",
                     "windows of ", op.getSize(), " at axis ", op.getAxis(),
                     " of ", rule.getType(0));
  *shape.extents.erase(axis) = extent->front();
  return shape;
}

OpFoldResult NarrowOp::fold(FoldAdaptor) {
  if (OpFoldResult input = forward(*this, getInput()))
    return input;
  auto pad = getInput().getDefiningOp<PadOp>();
  if (pad && hasStaticTypes(pad) && pad.getAxis() == getAxis() &&
      pad.getStart() == getStart())
    return forward(*this, pad.getInput());
  auto inner = getInput().getDefiningOp<NarrowOp>();
  if (!inner || inner.getAxis() != getAxis() || !hasStaticTypes(inner) ||
      !hasStaticTypes(*this))
    return {};
  setStart(inner.getStart() + getStart());
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult PadOp::fold(FoldAdaptor) { return forward(*this, getInput()); }
