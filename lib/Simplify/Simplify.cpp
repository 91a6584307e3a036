//===- Simplify.cpp - The drivers, and the passes -------------------------===//

#include "topos/Simplify/Simplify.h"

#include "Simplify/Patterns.h"
#include "topos/Simplify/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

namespace topos {
#define GEN_PASS_DEF_SIMPLIFYPASS
#define GEN_PASS_DEF_MERGEEQUALOPSPASS
#include "topos/Simplify/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;

void topos::populateSimplifyPatterns(RewritePatternSet &patterns) {
  simplify::populateFoldingPatterns(patterns);
  simplify::populateCastPatterns(patterns);
  simplify::populateShapedPatterns(patterns);
  simplify::populateControlFlowPatterns(patterns);
  simplify::populateCheckPatterns(patterns);
}

/// These flags only permit, so an op without them does all that it promised.
static void dropFlags(Operation *op) {
  MLIRContext *context = op->getContext();
  if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op))
    if (arith::FastMathFlagsAttr flags = flagged.getFastMathFlagsAttr();
        flags && flags.getValue() != arith::FastMathFlags::none)
      op->setAttr(flagged.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(context, {}));
  if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    if (flagged.hasNoSignedWrap() || flagged.hasNoUnsignedWrap())
      op->setAttr(flagged.getIntegerOverflowAttrName(),
                  arith::IntegerOverflowFlagsAttr::get(context, {}));
  TypeSwitch<Operation *>(op)
      .Case<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
          [](auto flagged) { flagged.setIsExact(false); })
      .Case<memref::LoadOp, memref::StoreOp, vector::CompressStoreOp,
            vector::ExpandLoadOp, vector::GatherOp, vector::LoadOp,
            vector::MaskedLoadOp, vector::MaskedStoreOp, vector::ScatterOp,
            vector::StoreOp>([](auto access) { access.removeAlignmentAttr(); });
}

void topos::applyOnly(Operation *root,
                      const FrozenRewritePatternSet &patterns) {
  root->walk(dropFlags);
  GreedyRewriteConfig config;
  config.enableFolding(false);
  config.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // A check then settles before the ops that it guards are touched.
  config.setUseTopDownTraversal();
  // The IR is valid after each rewrite, so not converging is no error.
  (void)applyPatternsGreedily(root, patterns, config);
}

LogicalResult topos::convertOnly(Operation *root,
                                 const ConversionTarget &target,
                                 const FrozenRewritePatternSet &patterns) {
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(root, target, patterns, config);
}

namespace {
struct SimplifyPass : topos::impl::SimplifyPassBase<SimplifyPass> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    populateSimplifyPatterns(set);
    simplify::populateDialectFoldingPatterns(set, dialects);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override { applyOnly(getOperation(), patterns); }

  FrozenRewritePatternSet patterns;
};

struct MergeEqualOpsPass
    : topos::impl::MergeEqualOpsPassBase<MergeEqualOpsPass> {
  void runOnOperation() override {
    // `linalg.index` claims to be pure, though its value depends on its parent.
    // Marking each with its depth keeps the inner from merging with the outer.
    constexpr StringLiteral kDepthAttr = "simplify.depth";
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](linalg::IndexOp index) {
      int64_t depth = 0;
      for (Operation *op = index; op; op = op->getParentOp())
        depth += isa<linalg::LinalgOp>(op);
      index->setDiscardableAttr(kDepthAttr, rewriter.getIndexAttr(depth));
    });
    eliminateCommonSubExpressions(rewriter, getAnalysis<DominanceInfo>(),
                                  getOperation());
    getOperation()->walk([&](linalg::IndexOp index) {
      index->removeDiscardableAttr(kDepthAttr);
    });
  }
};
} // namespace
