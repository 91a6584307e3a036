//===- ViewOps.cpp - Ops that rearrange elements --------------------------===//

#include "Dialect/IR/ShapeRule.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

FailureOr<Shape> BroadcastOp::inferShape(Adaptor op, const ShapeRule &rule) {
  Shape input = rule.getShape(0);
  for (Extent extent : input.extents)
    if (failed(extent.meet(1)))
      return rule.fail("operand must hold one element, but is ",
                       rule.getType(0));
  if (failed(rule.checkPositive("extent", op.getShape())))
    return failure();
  return Shape::get(input.elementType, op.getShape());
}

FailureOr<Shape> BroadcastAlongOp::inferShape(Adaptor op,
                                              const ShapeRule &rule) {
  Shape shape = rule.getShape(0);
  int64_t axis = op.getAxis();
  if (axis < 0 || axis > (shape.hasRank ? shape.getRank() : kMaxRank))
    return rule.fail("cannot insert axis ", axis, " into ", rule.getType(0));
  if (failed(rule.checkPositive("extent", op.getExtent())))
    return failure();
  if (shape.hasRank)
    shape.extents.insert(shape.extents.begin() + axis, op.getExtent());
  return shape;
}

FailureOr<Shape> ReshapeOp::inferShape(Adaptor op, const ShapeRule &rule) {
  if (failed(rule.checkPositive("extent", op.getShape())))
    return failure();
  int64_t volume = 1;
  for (int64_t size : op.getShape())
    if (llvm::MulOverflow(volume, size, volume))
      return rule.fail("the volume of [", op.getShape(), "] overflows 64 bits");

  Shape input = rule.getShape(0);
  int64_t knownVolume = 1;
  for (Extent extent : input.extents)
    knownVolume *= extent.isStatic() ? extent.size : 1;
  if (isStaticType(rule.getType(0)) ? volume != knownVolume
                                    : volume % knownVolume != 0)
    return rule.fail("cannot reshape ", rule.getType(0), " to [", op.getShape(),
                     "]: the volumes differ");
  return Shape::get(input.elementType, op.getShape());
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
    Extent held = shape.extents[axis];
    Extent added = std::exchange(next.extents[axis], held);
    if (failed(shape.meet(next)))
      return rule.fail("operands differ outside axis ", axis, ": ",
                       rule.getType(0), " and ", rule.getType(operand));
    if (!held.isStatic() || !added.isStatic())
      shape.extents[axis] = rule.getFormula(held) + rule.getFormula(added);
    else if (llvm::AddOverflow(held.size, added.size, shape.extents[axis].size))
      return rule.fail("the joined extent overflows 64 bits");
  }
  return shape;
}

OpFoldResult topos::detail::resizeSplat(Operation *view, Attribute input) {
  auto splat = dyn_cast_if_present<SplatElementsAttr>(input);
  auto type = cast<TensorType>(view->getResult(0).getType());
  if (splat && type.hasStaticShape())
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
  if (dense && getType().hasStaticShape())
    return dense.reshape(getType());
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner || !isStaticType(getInput().getType()))
    return {};
  getInputMutable().assign(inner.getInput());
  return getResult();
}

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
