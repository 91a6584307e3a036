//===- Structure.cpp - Control flow in the scf dialect --------------------===//

#include "Autodiff/Core/Preparation.h"
#include "Autodiff/Core/Rewrites.h"
#include "Support/EarlyTensors.h"
#include "topos/Autodiff/Models.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace topos;

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

/// Ends a block that never finishes.
static Operation *yieldPoison(OpBuilder &builder, Location loc,
                              Region &region) {
  return scf::YieldOp::create(
      builder, loc,
      llvm::map_to_vector(region.getParentOp()->getResultTypes(),
                          [&](Type type) -> Value {
                            return ub::PoisonOp::create(builder, loc, type);
                          }));
}

namespace {
/// Upstream's works only on the body of a function.
struct RegionLifting : ControlFlowToSCFTransformation {
  FailureOr<Operation *> createUnreachableTerminator(Location loc,
                                                     OpBuilder &builder,
                                                     Region &region) override {
    return yieldPoison(builder, loc, region);
  }
};
} // namespace

/// Returns the one value that `argument` always is, if any.
static Value findOnlyValue(BlockArgument argument) {
  Value only;
  SetVector<Value> seen;
  seen.insert(argument);
  for (size_t done = 0; done < seen.size(); ++done) {
    auto merged = dyn_cast<BlockArgument>(seen[done]);
    if (!merged || merged.getParentRegion() != argument.getParentRegion()) {
      if (std::exchange(only, seen[done]))
        return nullptr;
      continue;
    }
    for (BlockOperand &edge : merged.getOwner()->getUses())
      seen.insert(cast<BranchOpInterface>(edge.getOwner())
                      .getSuccessorOperands(
                          edge.getOperandNumber())[merged.getArgNumber()]);
  }
  return only;
}

/// Lifting would hide, among its own flags and poison, that these are no
/// aliases.
static void bypassUnchangedBuffers(Block &block) {
  for (unsigned position : llvm::reverse(llvm::seq(block.getNumArguments()))) {
    BlockArgument argument = block.getArgument(position);
    Value only =
        isa<MemRefType>(argument.getType()) ? findOnlyValue(argument) : nullptr;
    if (!only)
      continue;
    argument.replaceAllUsesWith(only);
    block.eraseArgument(position);
    for (BlockOperand &edge : block.getUses())
      cast<BranchOpInterface>(edge.getOwner())
          .getSuccessorOperands(edge.getOperandNumber())
          .erase(position);
  }
}

/// Leaves a region with other terminators to its rule, which names them.
static LogicalResult liftRegion(scf::ExecuteRegionOp op) {
  Region &region = op.getRegion();
  IRRewriter rewriter(op);
  (void)eraseUnreachableBlocks(rewriter, region);
  for (Block &block : region) {
    Operation *exit = block.getTerminator();
    rewriter.setInsertionPoint(exit);
    if (isa<LLVM::UnreachableOp, ub::UnreachableOp>(exit)) {
      yieldPoison(rewriter, exit->getLoc(), region);
      rewriter.eraseOp(exit);
    } else if (auto branch = dyn_cast<LLVM::BrOp>(exit)) {
      rewriter.replaceOpWithNewOp<cf::BranchOp>(branch, branch.getDest(),
                                                branch.getDestOperands());
    } else if (auto branch = dyn_cast<LLVM::CondBrOp>(exit)) {
      rewriter.replaceOpWithNewOp<cf::CondBranchOp>(
          branch, branch.getCondition(), branch.getTrueDest(),
          branch.getTrueDestOperands(), branch.getFalseDest(),
          branch.getFalseDestOperands());
    }
  }
  if (findForeignExit(region))
    return success();
  llvm::for_each(region, bypassUnchangedBuffers);
  RegionLifting lifting;
  DominanceInfo dominance(op);
  return transformCFGToSCF(region, lifting, dominance);
}

LogicalResult topos::liftBranches(Block &block) {
  WalkResult lifted = block.walk([](scf::ExecuteRegionOp op) -> WalkResult {
    if (op.getRegion().hasOneBlock() &&
        isa<scf::YieldOp>(op.getRegion().front().back()))
      return success();
    if (failed(liftRegion(op)))
      return failure();
    if (op.getRegion().hasOneBlock() && op->getDiscardableAttrs().empty())
      inlineRegionOp(op);
    return success();
  });
  return failure(lifted.wasInterrupted());
}

Operation *topos::findForeignExit(Region &region) {
  for (Block &block : region) {
    Operation *exit = block.getTerminator();
    // A key becomes an index.
    if (isa<cf::SwitchOp>(exit)
            ? exit->getOperand(0).getType().getIntOrFloatBitWidth() > 64
            : !isa<cf::BranchOp, cf::CondBranchOp, scf::YieldOp>(exit))
      return exit;
  }
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Affine ops
//===----------------------------------------------------------------------===//

namespace {
/// Keeps `topos.checkpoint` and the like, which upstream's patterns drop.
struct MarkKeepingRewriter : PatternRewriter {
  using PatternRewriter::PatternRewriter;

  void replaceOp(Operation *op, ValueRange values) override {
    if (op->getNumRegions() != 0)
      keepMarks(op, op->getPrevNode());
    PatternRewriter::replaceOp(op, values);
  }
  void replaceOp(Operation *op, Operation *replacement) override {
    keepMarks(op, replacement);
    PatternRewriter::replaceOp(op, replacement);
  }

private:
  static void keepMarks(Operation *from, Operation *to) {
    for (StringRef name : {attr::kCheckpoint, attr::kDetached})
      if (Attribute mark = from->getAttr(name))
        to->setAttr(name, mark);
  }
};
} // namespace

/// Applies each of upstream's patterns once, and no folder.
static void lowerAffine(Block &block) {
  SmallVector<Operation *> ops;
  bool hasStructure = false;
  block.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa_and_present<affine::AffineDialect>(op->getDialect()) ||
        isa<affine::AffineYieldOp>(op))
      return;
    ops.push_back(op);
    hasStructure |=
        op->getNumRegions() != 0 || isa<affine::AffineMapAccessInterface>(op);
  });
  // Arithmetic on indices is not in the way by itself.
  if (!hasStructure)
    return;

  MLIRContext *context = ops.front()->getContext();
  RewritePatternSet set(context);
  populateAffineToStdConversionPatterns(set);
  populateAffineToVectorConversionPatterns(set);
  FrozenRewritePatternSet patterns(std::move(set));
  PatternApplicator applicator(patterns);
  applicator.applyDefaultCostModel();
  MarkKeepingRewriter rewriter(context);
  auto lower = [&](Operation *op) {
    (void)applicator.matchAndRewrite(op, rewriter);
  };
  llvm::for_each(ops, lower);
  // Only now, since a parallel loop's pattern takes its reductions from there.
  block.walk([&](affine::AffineYieldOp yield) {
    if (isa<scf::SCFDialect>(yield->getParentOp()->getDialect()))
      lower(yield);
  });
}

LogicalResult topos::structure(Block &block,
                               SymbolTableCollection &symbolTables) {
  if (failed(inlineCalls(block, symbolTables)))
    return failure();
  lowerAffine(block);
  block.walk(sinkIfEarly);
  // A sweep may need the tensor for longer.
  block.walk([](bufferization::DeallocTensorOp op) { op.erase(); });
  // The others go when their buffers are promoted.
  block.walk([](memref::AllocaScopeOp op) {
    if (!usesMemory(op) && op->getDiscardableAttrs().empty())
      inlineRegionOp(op);
  });
  return liftBranches(block);
}
