//===- ElementwiseOps.cpp - Ops on each element apart ---------------------===//

#include "Dialect/IR/ShapeRule.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

FailureOr<Shape> CompareOp::inferShape(Adaptor, const ShapeRule &rule) {
  FailureOr<Shape> shape = rule.getSharedShape(0, 1);
  if (succeeded(shape))
    shape->elementType = IntegerType::get(rule.getType(0).getContext(), 1);
  return shape;
}

FailureOr<Shape> WhereOp::inferShape(Adaptor, const ShapeRule &rule) {
  FailureOr<Shape> shape = rule.getSharedShape(1, 2);
  if (succeeded(shape) && failed(rule.meet(*shape, rule.getShape(0))))
    return rule.fail("the mask's shape differs: ", rule.getType(0), " and ",
                     rule.getType(1));
  return shape;
}

FailureOr<Shape> ConvertOp::inferShape(Adaptor op, const ShapeRule &rule) {
  Shape shape = rule.getShape(0);
  shape.elementType = op.getElementType();
  return shape;
}

/// Only -0 is neutral in a sum of floats, since -0 + +0 is +0.
static bool isNeutralInSum(Attribute value) {
  return matchPattern(value, m_NegZeroFloat()) || matchPattern(value, m_Zero());
}

static bool isOne(Attribute value) {
  return matchPattern(value, m_OneFloat()) || matchPattern(value, m_One());
}

OpFoldResult AddOp::fold(FoldAdaptor constants) {
  if (isNeutralInSum(constants.getRhs()))
    return forward(*this, getLhs());
  return {};
}

OpFoldResult SubOp::fold(FoldAdaptor constants) {
  if (matchPattern(constants.getRhs(), m_PosZeroFloat()) ||
      matchPattern(constants.getRhs(), m_Zero()))
    return forward(*this, getLhs());
  return {};
}

OpFoldResult MulOp::fold(FoldAdaptor constants) {
  if (isOne(constants.getRhs()))
    return forward(*this, getLhs());
  return {};
}

OpFoldResult DivOp::fold(FoldAdaptor constants) {
  if (isOne(constants.getRhs()))
    return forward(*this, getLhs());
  return {};
}

OpFoldResult NegOp::fold(FoldAdaptor) {
  if (auto inner = getInput().getDefiningOp<NegOp>())
    return forward(*this, inner.getInput());
  return {};
}

OpFoldResult WhereOp::fold(FoldAdaptor constants) {
  Attribute mask = constants.getMask();
  if (matchPattern(mask, m_AnyZeroFloat()) || matchPattern(mask, m_Zero()))
    return forward(*this, getOnFalse());
  if (isa_and_present<SplatElementsAttr>(mask) || getOnTrue() == getOnFalse())
    return forward(*this, getOnTrue());
  return {};
}

OpFoldResult ConvertOp::fold(FoldAdaptor) { return forward(*this, getInput()); }

OpFoldResult DetachOp::fold(FoldAdaptor constants) {
  // Any other operand may yet be differentiated.
  if (constants.getInput() || getInput().getDefiningOp<DetachOp>())
    return forward(*this, getInput());
  return {};
}
