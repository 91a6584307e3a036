//===- Decompose.cpp - Reduces tensor code to generics and slices ---------===//

#include "topos/Codegen/Passes.h"

#include "Normalize/JoinPads.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace topos {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;

template <typename Op>
static LogicalResult useDestinationPassing(Op op, PatternRewriter &rewriter) {
  return linalg::rewriteInDestinationPassingStyle(rewriter, op);
}

/// Upstream's decomposition copies a pad that adds nothing with an op of its
/// own.
static LogicalResult decomposePad(tensor::PadOp op, PatternRewriter &rewriter) {
  op.setNofold(false);
  return useDestinationPassing(op, rewriter);
}

static LogicalResult decomposeSoftmax(linalg::SoftmaxOp op,
                                      PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics())
    return failure();
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (failed(results))
    return failure();
  rewriter.replaceOp(op, *results);
  return success();
}

static LogicalResult decomposePack(linalg::PackOp op,
                                   PatternRewriter &rewriter) {
  return linalg::lowerPack(rewriter, op,
                           /*lowerPadLikeWithInsertSlice=*/false);
}

static LogicalResult decomposeUnPack(linalg::UnPackOp op,
                                     PatternRewriter &rewriter) {
  return linalg::lowerUnPack(rewriter, op,
                             /*lowerUnpadLikeWithExtractSlice=*/false);
}

static LogicalResult decomposeSplat(tensor::SplatOp op,
                                    PatternRewriter &rewriter) {
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), op.getType(),
                                        op.getDynamicSizes());
  rewriter.replaceOpWithNewOp<linalg::FillOp>(op, op.getInput(), empty);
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

namespace {
struct DecomposePass : topos::impl::DecomposePassBase<DecomposePass> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    set.add(useDestinationPassing<tensor::GenerateOp>);
    set.add(decomposePad).add(decomposeSoftmax).add(decomposeSplat);
    set.add(decomposePack).add(decomposeUnPack).add(decomposeGather);
    linalg::populateElementwiseToLinalgConversionPatterns(set);
    linalg::populateLinalgNamedOpsGeneralizationPatterns(set);
    tensor::populateDecomposeTensorConcatPatterns(set);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    // Whatever is left takes the untuned path, so not converging is no error.
    (void)applyPatternsGreedily(getOperation(), patterns);
    if (topos::kernel::joinPads(getOperation()))
      (void)applyPatternsGreedily(getOperation(), patterns);
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
