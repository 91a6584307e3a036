//===- Decompose.cpp - Reduces tensor code to generics and slices ---------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Normalize/Rewrites.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"

#define DEBUG_TYPE "topos-decompose"

ALWAYS_ENABLED_STATISTIC(numJoined, "Functions in which pads were joined");

namespace topos {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "Codegen/Passes.h.inc"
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
    return rewriter.notifyMatchFailure(op, "its casts are signed");
  for (Operation &cast : *op.getBlock()) {
    rewriter.setInsertionPoint(&cast);
    if (auto signedCast = dyn_cast<arith::ExtSIOp>(cast))
      return replaceCast<arith::ExtUIOp>(signedCast, rewriter);
    if (auto signedCast = dyn_cast<arith::SIToFPOp>(cast))
      return replaceCast<arith::UIToFPOp>(signedCast, rewriter);
    if (auto signedCast = dyn_cast<arith::FPToSIOp>(cast))
      return replaceCast<arith::FPToUIOp>(signedCast, rewriter);
  }
  return rewriter.notifyMatchFailure(op, "it has no signed cast left");
}

/// Upstream's decompositions of tiles hold only for these.
static bool isStatic(Operation *op) {
  return llvm::all_of(op->getOperandTypes(), [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped ? isa<TensorType>(shaped) && shaped.hasStaticShape() &&
                        shaped.getNumElements() != 0
                  : !type.isIndex();
  });
}

static LogicalResult decomposePack(linalg::PackOp op,
                                   PatternRewriter &rewriter) {
  if (!isStatic(op))
    return rewriter.notifyMatchFailure(op, "it has a dynamic or empty extent");
  return linalg::lowerPack(rewriter, op,
                           /*lowerPadLikeWithInsertSlice=*/false);
}

static LogicalResult decomposeUnPack(linalg::UnPackOp op,
                                     PatternRewriter &rewriter) {
  if (!isStatic(op))
    return rewriter.notifyMatchFailure(op, "it has a dynamic or empty extent");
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

static LogicalResult decomposeComplex(func::FuncOp function) {
  RewritePatternSet patterns(function.getContext());
  populateComplexToStandardConversionPatterns(patterns);
  ConversionTarget target(*function.getContext());
  target.addLegalDialect<arith::ArithDialect, math::MathDialect>();
  target.addLegalOp<complex::CreateOp, complex::ImOp, complex::ReOp>();
  return convertOnly(function, target, std::move(patterns), DEBUG_TYPE);
}

namespace {
struct DecomposePass : topos::impl::DecomposePassBase<DecomposePass> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    set.add(useDestinationPassing<tensor::GenerateOp>);
    set.add(decomposePad).add(kernel::decomposeSoftmax).add(decomposeSplat);
    set.add(decomposePack, /*benefit=*/2).add(decomposeUnPack, /*benefit=*/2);
    set.add(honourCast, /*benefit=*/2);
    kernel::populateLookupPatterns(set);
    populateSimplifyPatterns(set);
    linalg::populateElementwiseToLinalgConversionPatterns(set);
    linalg::populateLinalgNamedOpsGeneralizationPatterns(set);
    tensor::populateDecomposeTensorConcatPatterns(set);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    applyOnly(getOperation(), patterns, DEBUG_TYPE);
    if (kernel::joinPads(getOperation())) {
      ++numJoined;
      applyOnly(getOperation(), patterns, DEBUG_TYPE);
    }
    if (getContext().getLoadedDialect<complex::ComplexDialect>() &&
        failed(decomposeComplex(getOperation())))
      signalPassFailure();
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
