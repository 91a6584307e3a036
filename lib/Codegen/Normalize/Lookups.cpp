//===- Lookups.cpp - Ops that look each element up ------------------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "Support/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace topos;

/// A slice that may repeat an element must not be a view, which a later op
/// could update in place.
static LogicalResult decomposeRepeatingSlice(tensor::ExtractSliceOp op,
                                             PatternRewriter &rewriter) {
  auto dropped =
      computeRankReductionMask(op.getStaticSizes(), op.getType().getShape());
  if (!dropped || llvm::all_of(op.getMixedStrides(), [](OpFoldResult stride) {
        return getConstantIntValue(stride).value_or(0) != 0;
      }))
    return failure();
  auto buildElement = [&](OpBuilder &builder, Location loc, ValueRange point) {
    SmallVector<Value> source =
        getValueOrCreateConstantIndexOp(builder, loc, op.getMixedOffsets());
    for (auto [axis, stride] : llvm::enumerate(op.getMixedStrides())) {
      if (dropped->contains(axis))
        continue;
      Value distance = arith::MulIOp::create(
          builder, loc, point.front(),
          getValueOrCreateConstantIndexOp(builder, loc, stride));
      source[axis] =
          arith::AddIOp::create(builder, loc, source[axis], distance);
      point = point.drop_front();
    }
    tensor::YieldOp::create(
        builder, loc,
        tensor::ExtractOp::create(builder, loc, op.getSource(), source));
  };
  rewriter.replaceOpWithNewOp<tensor::GenerateOp>(op, op.getType(),
                                                  op.getSizes(), buildElement);
  return success();
}

static LogicalResult decomposeGather(tensor::GatherOp op,
                                     PatternRewriter &rewriter) {
  Location loc = op.getLoc();
  RankedTensorType type = op.getResultType();
  int64_t batchRank = op.getIndicesType().getRank() - 1;
  int64_t sourceRank = op.getSourceType().getRank();
  ArrayRef<int64_t> gathered = op.getGatherDims();
  bool keepsGathered = type.getRank() == batchRank + sourceRank;

  // The source axis behind each result axis that follows the batch.
  SmallVector<int64_t> sourceAxes;
  for (int64_t axis : llvm::seq(sourceRank))
    if (keepsGathered || !llvm::is_contained(gathered, axis))
      sourceAxes.push_back(axis);
  SmallVector<Value> dynamicExtents;
  for (int64_t axis : llvm::seq(type.getRank()))
    if (type.isDynamicDim(axis))
      dynamicExtents.push_back(
          axis < batchRank
              ? tensor::DimOp::create(rewriter, loc, op.getIndices(), axis)
              : tensor::DimOp::create(rewriter, loc, op.getSource(),
                                      sourceAxes[axis - batchRank]));

  auto buildElement = [&](OpBuilder &builder, Location, ValueRange position) {
    SmallVector<Value> source(sourceRank);
    for (auto [axis, index] :
         llvm::zip_equal(sourceAxes, position.drop_front(batchRank)))
      source[axis] = index;
    for (auto [column, axis] : llvm::enumerate(gathered)) {
      SmallVector<Value> entry(position.take_front(batchRank));
      entry.push_back(arith::ConstantIndexOp::create(builder, loc, column));
      source[axis] = getValueOrCreateCastToIndexLike(
          builder, loc, builder.getIndexType(),
          tensor::ExtractOp::create(builder, loc, op.getIndices(), entry));
    }
    tensor::YieldOp::create(
        builder, loc,
        tensor::ExtractOp::create(builder, loc, op.getSource(), source));
  };
  rewriter.replaceOpWithNewOp<tensor::GenerateOp>(op, type, dynamicExtents,
                                                  buildElement);
  return success();
}

static Value getExtent(ImplicitLocOpBuilder &builder, Value tensor,
                       int64_t axis) {
  return getValueOrCreateConstantIndexOp(
      builder, builder.getLoc(),
      Extent::of(tensor, axis).materialize(builder, builder.getLoc()));
}

/// Replaces `op` with a tensor like its destination, of `getElement` of each
/// position.
template <typename Op>
static LogicalResult replaceWithLookup(
    Op op, PatternRewriter &rewriter,
    function_ref<Value(ImplicitLocOpBuilder &, ValueRange)> getElement) {
  auto type = dyn_cast<RankedTensorType>(op.getDest().getType());
  if (!type)
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  SmallVector<Value> sizes;
  for (int64_t axis : llvm::seq(type.getRank()))
    if (type.isDynamicDim(axis))
      sizes.push_back(getExtent(builder, op.getDest(), axis));
  rewriter.replaceOp(
      op,
      tensor::GenerateOp::create(
          builder, type, sizes, [&](OpBuilder &, Location, ValueRange point) {
            tensor::YieldOp::create(builder, getElement(builder, point));
          }));
  return success();
}

static LogicalResult decomposePack(linalg::PackOp op,
                                   PatternRewriter &rewriter) {
  return replaceWithLookup(
      op, rewriter, [&](ImplicitLocOpBuilder &b, ValueRange point) -> Value {
        size_t rank = op.getSourceRank();
        SmallVector<Value> source(point.take_front(rank));
        if (!op.getOuterDimsPerm().empty())
          applyPermutationToVector(
              source, invertPermutationVector(op.getOuterDimsPerm()));
        Value isInside = arith::ConstantOp::create(b, b.getBoolAttr(true));
        for (auto [number, axis] : llvm::enumerate(op.getInnerDimsPos())) {
          Value tile =
              getExtent(b, op.getDest(), static_cast<int64_t>(rank + number));
          Value start = arith::MulIOp::create(b, source[axis], tile);
          Value index = arith::AddIOp::create(b, start, point[rank + number]);
          Value fits =
              arith::CmpIOp::create(b, arith::CmpIPredicate::ult, index,
                                    getExtent(b, op.getSource(), axis));
          // The start of a tile is never padding.
          source[axis] = arith::SelectOp::create(b, fits, index, start);
          isInside = arith::AndIOp::create(b, isInside, fits);
        }
        Value element = tensor::ExtractOp::create(b, op.getSource(), source);
        if (Value padding = op.getPaddingValue())
          return arith::SelectOp::create(b, isInside, element, padding);
        return element;
      });
}

static LogicalResult decomposeUnPack(linalg::UnPackOp op,
                                     PatternRewriter &rewriter) {
  return replaceWithLookup(
      op, rewriter, [&](ImplicitLocOpBuilder &b, ValueRange point) -> Value {
        SmallVector<Value> source(point), inner;
        for (int64_t axis : op.getInnerDimsPos()) {
          Value tile =
              getExtent(b, op.getSource(),
                        static_cast<int64_t>(point.size() + inner.size()));
          source[axis] = arith::DivUIOp::create(b, point[axis], tile);
          inner.push_back(arith::RemUIOp::create(b, point[axis], tile));
        }
        if (!op.getOuterDimsPerm().empty())
          applyPermutationToVector(source, op.getOuterDimsPerm());
        llvm::append_range(source, inner);
        return tensor::ExtractOp::create(b, op.getSource(), source);
      });
}

void kernel::populateLookupPatterns(RewritePatternSet &patterns) {
  patterns.add(decomposeRepeatingSlice)
      .add(decomposeGather)
      .add(decomposePack)
      .add(decomposeUnPack);
}
