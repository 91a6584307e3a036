//===- ViewOps.cpp - Ops that rearrange elements --------------------------===//

#include "Dialect/IR/ShapeRule.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

static std::string formatShape(ArrayRef<int64_t> shape) {
  auto format = [](int64_t entry) {
    return ShapedType::isDynamic(entry) ? "?" : std::to_string(entry);
  };
  return llvm::join(llvm::map_range(shape, format), ", ");
}

/// The shape that `op` names, with the elements of its input.
template <typename Adaptor>
static FailureOr<Shape> getNamedShape(Adaptor op, const ShapeRule &rule) {
  auto extents = rule.resolveExtents("extent", op.getShape(), op.getSizes());
  if (failed(extents))
    return failure();
  return Shape{rule.getShape(0).elementType, /*hasRank=*/true, *extents};
}

FailureOr<Shape> BroadcastOp::inferShape(Adaptor op, const ShapeRule &rule) {
  Shape input = rule.getShape(0);
  for (Formula extent : input.extents)
    if (failed(rule.meet(extent, 1)))
      return rule.fail("operand must hold one element, but is ",
                       rule.getType(0));
  return getNamedShape(op, rule);
}

FailureOr<Shape> BroadcastAlongOp::inferShape(Adaptor op,
                                              const ShapeRule &rule) {
  Shape shape = rule.getShape(0);
  int64_t axis = op.getAxis();
  if (axis < 0 || axis > (shape.hasRank ? shape.getRank() : kMaxRank))
    return rule.fail("cannot insert axis ", axis, " into ", rule.getType(0));
  auto extent = rule.resolveExtents("extent", op.getExtent(), op.getSizes());
  if (failed(extent))
    return failure();
  if (shape.hasRank)
    shape.extents.insert(shape.extents.begin() + axis, extent->front());
  return shape;
}

FailureOr<Shape> ReshapeOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<Shape> shape = getNamedShape(op, rule);
  if (failed(shape))
    return failure();
  int64_t volume = 1;
  for (Formula extent : shape->extents)
    if (extent.isStatic() && llvm::MulOverflow(volume, extent.size, volume))
      return rule.fail("the volume of [", formatShape(op.getShape()),
                       "] overflows 64 bits");

  int64_t knownVolume = 1;
  for (Formula extent : rule.getShape(0).extents)
    knownVolume *= extent.isStatic() ? extent.size : 1;
  // What is known of an open volume has to divide a closed one.
  if ((isStaticType(rule.getType(0)) && knownVolume % volume != 0) ||
      (op.getSizes().empty() && volume % knownVolume != 0))
    return rule.fail("cannot reshape ", rule.getType(0), " to [",
                     formatShape(op.getShape()), "]: the volumes differ");
  return shape;
}

FailureOr<Shape> ExpectOp::inferShape(Adaptor op, const ShapeRule &rule) {
  FailureOr<Shape> shape = getNamedShape(op, rule);
  if (succeeded(shape) && failed(rule.meet(*shape, rule.getShape(0))))
    return rule.fail("expected the shape [", formatShape(op.getShape()),
                     "], but got ", rule.getType(0));
  return shape;
}

FailureOr<Shape> PermuteOp::inferShape(Adaptor op, const ShapeRule &rule) {
  Shape shape = rule.getShape(0);
  ArrayRef<int64_t> order = op.getOrder();
  SmallVector<int64_t> sorted(order);
  llvm::sort(sorted);
  int64_t rank = shape.hasRank ? shape.getRank() : int64_t(order.size());
  if (!llvm::equal(sorted, llvm::seq(rank)))
    return rule.fail("order [", order, "] must name each axis of ",
                     rule.getType(0), " once");
  if (shape.hasRank)
    shape.extents = llvm::map_to_vector<4>(
        order, [&](int64_t axis) { return shape.extents[axis]; });
  return shape;
}

FailureOr<Shape> ConcatOp::inferShape(Adaptor op, const ShapeRule &rule) {
  unsigned numInputs = op.getInputs().size();
  if (numInputs == 0)
    return rule.fail("needs at least one operand");
  int64_t axis = op.getAxis();
  Shape shape = rule.getShape(0);
  if (failed(rule.checkAxis(axis)))
    return failure();

  for (unsigned operand = 1; operand < numInputs; ++operand) {
    if (failed(rule.checkSameElementType(0, operand)) ||
        failed(rule.checkAxis(axis, operand)))
      return failure();
    Shape next = rule.getShape(operand);
    if (!shape.hasRank || !next.hasRank) {
      shape = shape.hasRank ? next : shape;
      continue;
    }
    Formula held = shape.extents[axis];
    Formula added = std::exchange(next.extents[axis], held);
    if (failed(rule.meet(shape, next)))
      return rule.fail("operands differ outside axis ", axis, ": ",
                       rule.getType(0), " and ", rule.getType(operand));
    Formula &sum = shape.extents[axis];
    if (!held.isStatic() || !added.isStatic()) {
      sum = rule.getFormula(held) + rule.getFormula(added);
      (void)rule.isAtMost(0, sum, "the joined extent overflows 64 bits");
    } else if (llvm::AddOverflow(held.size, added.size, sum.size)) {
      return rule.fail("the joined extent overflows 64 bits");
    }
  }
  return shape;
}

OpFoldResult topos::detail::resizeSplat(Operation *view, Attribute input) {
  auto splat = dyn_cast_if_present<SplatElementsAttr>(input);
  auto type = cast<TensorType>(view->getResult(0).getType());
  if (splat && hasStaticTypes(view))
    return splat.resizeSplat(type);
  return {};
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  return forward(*this, getInput());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor constants) {
  if (OpFoldResult input = forward(*this, getInput()))
    return input;
  auto dense = dyn_cast_if_present<DenseElementsAttr>(constants.getInput());
  if (dense && hasStaticTypes(*this))
    return dense.reshape(getType());
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner || !isStaticType(getInput().getType()))
    return {};
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult ExpectOp::fold(FoldAdaptor) { return forward(*this, getInput()); }

OpFoldResult PermuteOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getOrder()))
    return forward(*this, getInput());
  auto inner = getInput().getDefiningOp<PermuteOp>();
  if (!inner || !isStaticType(inner.getInput().getType()) ||
      !isStaticType(getInput().getType()))
    return {};
  setOrder(applyPermutation(inner.getOrder(), getOrder()));
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  if (getInputs().size() == 1)
    return forward(*this, getInputs().front());
  return {};
}
