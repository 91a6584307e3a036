//===- Decompose.cpp - Reduces tensor code to generics and slices ---------===//

#include "topos/Codegen/Passes.h"

#include "Normalize/JoinPads.h"
#include "Normalize/Softmax.h"
#include "topos/Simplify/Simplify.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"

namespace topos {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;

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

template <typename Cast>
static LogicalResult replaceCast(Operation *op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<Cast>(op, op->getResult(0).getType(),
                                    op->getOperand(0));
  return success();
}

/// Upstream builds this op's body with signed casts, whatever `cast` says.
static LogicalResult honourCast(linalg::BatchReduceMatmulOp op,
                                PatternRewriter &rewriter) {
  if (op.getCast() != linalg::TypeFn::cast_unsigned)
    return failure();
  for (Operation &cast : *op.getBlock()) {
    rewriter.setInsertionPoint(&cast);
    if (auto signedCast = dyn_cast<arith::ExtSIOp>(cast))
      return replaceCast<arith::ExtUIOp>(signedCast, rewriter);
    if (auto signedCast = dyn_cast<arith::SIToFPOp>(cast))
      return replaceCast<arith::UIToFPOp>(signedCast, rewriter);
    if (auto signedCast = dyn_cast<arith::FPToSIOp>(cast))
      return replaceCast<arith::FPToUIOp>(signedCast, rewriter);
  }
  return failure();
}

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

static LogicalResult decomposeComplex(func::FuncOp function) {
  RewritePatternSet patterns(function.getContext());
  populateComplexToStandardConversionPatterns(patterns);
  ConversionTarget target(*function.getContext());
  target.addLegalDialect<arith::ArithDialect, math::MathDialect>();
  target.addLegalOp<complex::CreateOp, complex::ImOp, complex::ReOp>();
  return convertOnly(function, target, std::move(patterns));
}

namespace {
struct DecomposePass : topos::impl::DecomposePassBase<DecomposePass> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    set.add(useDestinationPassing<tensor::GenerateOp>);
    set.add(decomposePad).add(kernel::decomposeSoftmax).add(decomposeSplat);
    set.add(decomposePack).add(decomposeUnPack).add(decomposeGather);
    set.add(decomposeRepeatingSlice).add(honourCast, /*benefit=*/2);
    populateSimplifyPatterns(set);
    linalg::populateElementwiseToLinalgConversionPatterns(set);
    linalg::populateLinalgNamedOpsGeneralizationPatterns(set);
    tensor::populateDecomposeTensorConcatPatterns(set);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    applyOnly(getOperation(), patterns);
    if (kernel::joinPads(getOperation()))
      applyOnly(getOperation(), patterns);
    if (getContext().getLoadedDialect<complex::ComplexDialect>() &&
        failed(decomposeComplex(getOperation())))
      signalPassFailure();
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
