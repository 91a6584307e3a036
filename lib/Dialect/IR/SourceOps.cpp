//===- SourceOps.cpp - Constants and random numbers -----------------------===//

#include "Dialect/IR/ShapeRule.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

FailureOr<Shape> LeafOp::inferShape(Adaptor op, const ShapeRule &rule) {
  ShapedType type = op.getValue().getShapedType();
  if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(
          op.getValue()) ||
      !isa<RankedTensorType>(type) || !type.hasStaticShape())
    return rule.fail("value must be a dense tensor with a static shape");
  if (failed(rule.checkLimits(type)))
    return failure();
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  const AsmResourceBlob *blob =
      resource ? resource.getRawHandle().getBlob() : nullptr;
  if (blob && getByteSize(type) != static_cast<int64_t>(blob->getData().size()))
    return rule.fail("a resource of ", blob->getData().size(),
                     " bytes cannot be a ", type);
  return Shape::get(type.getElementType(), type.getShape());
}

OpFoldResult LeafOp::fold(FoldAdaptor) { return getValue(); }

FailureOr<Shape> IotaOp::inferShape(Adaptor op, const ShapeRule &rule) {
  auto extents = rule.resolveExtents("extent", op.getExtent(), op.getSizes());
  if (failed(extents) ||
      failed(rule.checkIndexType(op.getElementType(), extents->front())))
    return failure();
  return Shape{op.getElementType(), /*hasRank=*/true, *extents};
}

FailureOr<Shape> RandomOp::inferShape(Adaptor op, const ShapeRule &rule) {
  Shape key = rule.getShape(0);
  if (!key.elementType.isInteger(32) ||
      failed(rule.meet(key, Shape::get({}, {2}))))
    return rule.fail("key must hold two 32-bit integers, but is ",
                     rule.getType(0));
  Type element = op.getElementType();
  if (!element.isFloat() && !element.isInteger(32) && !element.isInteger(64))
    return rule.fail("gives floats, or integers of 32 or 64 bits, not ",
                     element);
  auto extents = rule.resolveExtents("extent", op.getShape(), op.getSizes());
  if (failed(extents))
    return failure();
  return Shape{element, /*hasRank=*/true, *extents};
}
