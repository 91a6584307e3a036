//===- Extents.cpp - Where an extent comes from ---------------------------===//

#include "Simplify/Extents.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;

/// Tracing each op of a long chain to its start would take quadratic time.
constexpr unsigned kMaxSteps = 64;

/// The operand that gives the size of a dynamic `axis`, if one does.
static Value findSizeOperand(OpResult shaped, int64_t axis) {
  unsigned position =
      cast<ShapedType>(shaped.getType()).getDynamicDimIndex(axis);
  auto pick = [&](ValueRange sizes) {
    size_t count = cast<ShapedType>(shaped.getType()).getNumDynamicDims();
    return sizes.size() == count ? sizes[position] : Value();
  };
  return TypeSwitch<Operation *, Value>(shaped.getOwner())
      .Case<tensor::EmptyOp, tensor::SplatOp, memref::AllocOp,
            memref::AllocaOp>(
          [&](auto op) { return pick(op.getDynamicSizes()); })
      .Case([&](tensor::GenerateOp op) { return pick(op.getDynamicExtents()); })
      // Rank reduction drops only axes whose size is the literal 1.
      .Case<tensor::ExtractSliceOp, memref::SubViewOp>(
          [&](auto op) { return pick(op.getSizes()); })
      .Default(Value());
}

/// A ranked operand that has the shape of `shaped`, if there is one.
static Value findSameShape(OpResult shaped) {
  Operation *op = shaped.getOwner();
  Value same;
  if (auto update = dyn_cast<DestinationStyleOpInterface>(op))
    same = update.getTiedOpOperand(shaped)->get();
  else if (isa<tensor::CastOp, memref::CastOp>(op))
    same = op->getOperand(0);
  else if (op->hasTrait<OpTrait::Elementwise>() && op->getNumOperands() != 0)
    same = op->getOperands().back();
  return same && isa<RankedTensorType, MemRefType>(same.getType()) ? same
                                                                   : Value();
}

static Extent trace(Extent extent) {
  for (unsigned step = 0; step < kMaxSteps; ++step) {
    if (extent.size) {
      auto index = dyn_cast<Value>(extent.size);
      if (!index)
        break;
      auto dim = index.getDefiningOp<ShapedDimOpInterface>();
      if (!dim)
        return {getAsOpFoldResult(index)};
      std::optional<int64_t> axis = getConstantIntValue(dim.getDimension());
      auto type = cast<ShapedType>(dim.getShapedValue().getType());
      if (!axis || !type.hasRank() || *axis < 0 || *axis >= type.getRank())
        break;
      extent = {nullptr, dim.getShapedValue(), *axis};
    }
    auto type = cast<ShapedType>(extent.shaped.getType());
    if (!type.isDynamicDim(extent.axis))
      return {getAsIndexOpFoldResult(type.getContext(),
                                     type.getDimSize(extent.axis))};
    auto result = dyn_cast<OpResult>(extent.shaped);
    if (!result)
      break;
    if (Value size = findSizeOperand(result, extent.axis))
      extent = {size};
    else if (Value same = findSameShape(result))
      extent.shaped = same;
    else
      break;
  }
  return extent;
}

Extent Extent::of(Value shaped, int64_t axis) {
  return trace({nullptr, shaped, axis});
}

Extent Extent::of(OpFoldResult index) { return trace({index}); }

OpFoldResult Extent::materialize(OpBuilder &builder, Location loc) const {
  if (size)
    return size;
  if (isa<TensorType>(shaped.getType()))
    return tensor::DimOp::create(builder, loc, shaped, axis).getResult();
  return memref::DimOp::create(builder, loc, shaped, axis).getResult();
}

SmallVector<OpFoldResult> topos::getLoopExtents(OpBuilder &builder,
                                                IndexingMapOpInterface op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<OpFoldResult> extents(maps.empty() ? 0 : maps[0].getNumDims());
  for (auto [operand, map] : llvm::zip(op->getOperands(), maps))
    for (auto [axis, index] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && !extents[loop.getPosition()])
        extents[loop.getPosition()] =
            Extent::of(operand, static_cast<int64_t>(axis))
                .materialize(builder, op.getLoc());
  return extents;
}
