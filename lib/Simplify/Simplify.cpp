//===- Simplify.cpp - The drivers, and the passes -------------------------===//

#include "Simplify/Simplify.h"

#include "Simplify/Patterns.h"
#include "topos/Simplify/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/DebugLog.h"

namespace topos {
#define GEN_PASS_DEF_SIMPLIFYPASS
#define GEN_PASS_DEF_MERGEEQUALOPSPASS
#include "topos/Simplify/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;

void topos::populateSimplifyPatterns(RewritePatternSet &patterns,
                                     ArrayRef<std::string> dialects) {
  simplify::populateFoldingPatterns(patterns, dialects);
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

namespace {
/// Stands in for another pattern, and logs what that does. A listener on the
/// driver would not do: a released dialect conversion tells it no reasons.
struct LoggedPattern : RewritePattern {
  using RewritePattern::MatchAnyOpTypeTag;

  template <typename Root>
  LoggedPattern(Root root, const RewritePattern &pattern, const char *debugType)
      : RewritePattern(
            root, pattern.getBenefit(), pattern.getContext(),
            llvm::map_to_vector(pattern.getGeneratedOps(),
                                std::mem_fn(&OperationName::getStringRef))),
        pattern(pattern), debugType(debugType) {
    setHasBoundedRewriteRecursion(pattern.hasBoundedRewriteRecursion());
  }

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    struct Listener : RewriterBase::ForwardingListener {
      using ForwardingListener::ForwardingListener;
      void
      notifyMatchFailure(Location loc,
                         function_ref<void(Diagnostic &)> describe) override {
        describe(reason.emplace(loc, DiagnosticSeverity::Remark));
      }
      std::optional<Diagnostic> reason;
    };
    std::string site = describeLocation(op->getLoc()) + "'" +
                       op->getName().getStringRef().str() + "' ";
    StringRef name =
        pattern.getDebugName().empty() ? "a pattern" : pattern.getDebugName();
    OpBuilder::Listener *driver = rewriter.getListener();
    Listener listener(driver);
    rewriter.setListener(&listener);
    LogicalResult result = pattern.matchAndRewrite(op, rewriter);
    rewriter.setListener(driver);
    if (succeeded(result))
      LDBG(debugType, 1) << site << "is rewritten by " << name;
    else if (listener.reason)
      LDBG(debugType, 1) << site << "is left by " << name << ": "
                         << *listener.reason;
    return result;
  }

  const RewritePattern &pattern;
  const char *debugType;
};
} // namespace

static FrozenRewritePatternSet
logIfAsked(MLIRContext *context, const FrozenRewritePatternSet &patterns,
           const char *debugType) {
  if (!llvm::DebugFlag || patterns.getPDLByteCode())
    return patterns;
  RewritePatternSet logged(context);
  for (const auto &[root, list] : patterns.getOpSpecificNativePatterns())
    for (const RewritePattern *pattern : list)
      logged.add<LoggedPattern>(root.getStringRef(), *pattern, debugType);
  for (const RewritePattern &pattern : patterns.getMatchAnyOpNativePatterns())
    logged.add<LoggedPattern>(LoggedPattern::MatchAnyOpTypeTag(), pattern,
                              debugType);
  return logged;
}

void topos::applyOnly(Operation *root, const FrozenRewritePatternSet &patterns,
                      const char *debugType) {
  root->walk(dropFlags);
  GreedyRewriteConfig config;
  config.enableFolding(false);
  config.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // A check then settles before the ops that it guards are touched.
  config.setUseTopDownTraversal();
  // The IR is valid after each rewrite, so not converging is no error.
  (void)applyPatternsGreedily(
      root, logIfAsked(root->getContext(), patterns, debugType), config);
}

LogicalResult topos::convertOnly(Operation *root,
                                 const ConversionTarget &target,
                                 const FrozenRewritePatternSet &patterns,
                                 const char *debugType) {
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(
      root, target, logIfAsked(root->getContext(), patterns, debugType),
      config);
}

#define DEBUG_TYPE "topos-merge-equal-ops"
ALWAYS_ENABLED_STATISTIC(numMerged, "Ops merged with an equal one");

namespace {
struct SimplifyPass : topos::impl::SimplifyPassBase<SimplifyPass> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    populateSimplifyPatterns(set, dialects);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    applyOnly(getOperation(), patterns, "topos-simplify");
  }

  FrozenRewritePatternSet patterns;
};

struct MergeEqualOpsPass
    : topos::impl::MergeEqualOpsPassBase<MergeEqualOpsPass> {
  struct Listener : RewriterBase::Listener {
    void notifyOperationReplaced(Operation *op, ValueRange) override {
      LDBG() << describeLocation(op->getLoc()) << "'" << op->getName()
             << "' equals an earlier op";
      ++numMerged;
    }
  };

  void runOnOperation() override {
    // `linalg.index` claims to be pure, though its value depends on its parent.
    // Marking each with its depth keeps the inner from merging with the outer.
    constexpr StringLiteral kDepthAttr = "simplify.depth";
    Listener listener;
    IRRewriter rewriter(&getContext(), &listener);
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
    eraseRepeatedChecks();
  }

  /// Upstream merges no op that has an effect.
  void eraseRepeatedChecks() {
    const auto &dominance = getAnalysis<DominanceInfo>();
    DenseMap<Value, SmallVector<Operation *, 1>> kept;
    getOperation()->walk([&](cf::AssertOp check) {
      SmallVector<Operation *, 1> &earlier = kept[check.getArg()];
      auto comesFirst = [&](Operation *other) {
        return dominance.properlyDominates(other, check);
      };
      if (llvm::none_of(earlier, comesFirst))
        return earlier.push_back(check);
      check.erase();
      ++numMerged;
    });
  }
};
} // namespace
