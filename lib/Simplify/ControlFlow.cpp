//===- ControlFlow.cpp - Branches and loops whose course is known ---------===//

#include "Simplify/Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace topos;

/// Replaces `op` with one run of `block`.
static LogicalResult replaceWithBlock(PatternRewriter &rewriter, Operation *op,
                                      Block &block, ValueRange arguments = {}) {
  Operation *yield = block.getTerminator();
  rewriter.inlineBlockBefore(&block, op, arguments);
  rewriter.replaceOp(op, llvm::to_vector(yield->getOperands()));
  rewriter.eraseOp(yield);
  return success();
}

static LogicalResult inlineRegion(scf::ExecuteRegionOp op,
                                  PatternRewriter &rewriter) {
  Region &region = op.getRegion();
  if (op.getNoInline() || !region.hasOneBlock() ||
      !isa<scf::YieldOp>(region.front().getTerminator()))
    return rewriter.notifyMatchFailure(op, "it is no_inline, or has branches");
  return replaceWithBlock(rewriter, op, region.front());
}

static LogicalResult callDirectly(func::CallIndirectOp op,
                                  PatternRewriter &rewriter) {
  auto callee = op.getCallee().getDefiningOp<func::ConstantOp>();
  if (!callee)
    return rewriter.notifyMatchFailure(op, "its callee is not constant");
  rewriter.replaceOpWithNewOp<func::CallOp>(
      op, callee.getValueAttr(), op.getResultTypes(), op.getArgOperands());
  return success();
}

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

static LogicalResult takeBranch(scf::IfOp op, PatternRewriter &rewriter) {
  std::optional<int64_t> condition = getConstantIntValue(op.getCondition());
  if (!condition)
    return rewriter.notifyMatchFailure(op, "its condition is not constant");
  if (Block *taken = *condition ? op.thenBlock() : op.elseBlock())
    return replaceWithBlock(rewriter, op, *taken);
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult takeCase(scf::IndexSwitchOp op,
                              PatternRewriter &rewriter) {
  std::optional<int64_t> key = getConstantIntValue(op.getArg());
  if (!key)
    return rewriter.notifyMatchFailure(op, "its key is not constant");
  for (auto [value, region] : llvm::zip(op.getCases(), op.getCaseRegions()))
    if (value == *key)
      return replaceWithBlock(rewriter, op, region.front());
  return replaceWithBlock(rewriter, op, op.getDefaultBlock());
}

/// Takes out of a branch each result that it only passes on.
static LogicalResult selectResults(scf::IfOp op, PatternRewriter &rewriter) {
  bool changed = false;
  for (OpResult result : op.getResults()) {
    Value onTrue = op.thenYield().getOperand(result.getResultNumber());
    Value onFalse = op.elseYield().getOperand(result.getResultNumber());
    if (result.use_empty() || onTrue.getParentBlock() == op.thenBlock() ||
        onFalse.getParentBlock() == op.elseBlock() ||
        (onTrue != onFalse && !result.getType().isSignlessIntOrIndexOrFloat()))
      continue;
    rewriter.replaceAllUsesWith(
        result, onTrue == onFalse ? onTrue
                                  : arith::SelectOp::create(
                                        rewriter, op.getLoc(),
                                        op.getCondition(), onTrue, onFalse));
    changed = true;
  }
  return changed ? success()
                 : rewriter.notifyMatchFailure(op, "it computes its results");
}

template <typename Op>
static LogicalResult dropUnusedResults(Op op, PatternRewriter &rewriter) {
  BitVector unused(op.getNumResults());
  for (OpResult result : op.getResults())
    unused[result.getResultNumber()] = result.use_empty();
  if (unused.none())
    return rewriter.notifyMatchFailure(op, "all results are used");
  for (Region &region : op->getRegions()) {
    Operation *yield = region.front().getTerminator();
    rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperands(unused); });
  }
  rewriter.eraseOpResults(op, unused);
  return success();
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

/// Replaces a loop of no trip or one.
static LogicalResult unrollShortLoop(scf::ForOp op, PatternRewriter &rewriter) {
  APInt lower, upper, step;
  if (!matchPattern(op.getLowerBound(), m_ConstantInt(&lower)) ||
      !matchPattern(op.getUpperBound(), m_ConstantInt(&upper)) ||
      !matchPattern(op.getStep(), m_ConstantInt(&step)))
    return rewriter.notifyMatchFailure(op, "its bounds are not constant");
  if (op.getUnsignedCmp() ? lower.uge(upper) : lower.sge(upper)) {
    rewriter.replaceOp(op, op.getInitArgs());
    return success();
  }
  // The span is positive, so it fits as an unsigned number.
  if ((upper - lower).ugt(step))
    return rewriter.notifyMatchFailure(op, "it has several trips");
  SmallVector<Value> arguments = {op.getLowerBound()};
  llvm::append_range(arguments, op.getInitArgs());
  return replaceWithBlock(rewriter, op, *op.getBody(), arguments);
}

/// Whether `carried` may reach an effect, or a result of `loop` that is used.
static bool matters(Value carried, scf::ForOp loop) {
  SetVector<Value> reached;
  reached.insert(carried);
  auto passOn = [&](Operation *op, unsigned position) {
    reached.insert(op->getResult(position));
    if (auto repeated = dyn_cast<scf::ForOp>(op))
      reached.insert(repeated.getRegionIterArg(position));
  };
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    for (OpOperand &use : value.getUses()) {
      if (value.getDefiningOp() == loop)
        return true;
      Operation *user = use.getOwner();
      bool ends = user->hasTrait<OpTrait::IsTerminator>();
      Operation *op = ends ? user->getParentOp() : user;
      auto inner = dyn_cast<scf::ForOp>(user);
      if (ends && isa<scf::ForOp, scf::IfOp, scf::IndexSwitchOp>(op))
        passOn(op, use.getOperandNumber());
      else if (OpResult result =
                   inner ? inner.getTiedLoopResult(&use) : nullptr)
        passOn(op, result.getResultNumber());
      else if (wouldOpBeTriviallyDead(op))
        reached.insert_range(op->getResults());
      else
        return true;
    }
  }
  return false;
}

/// Drops each carry that never changes, or that does not matter. A loop with a
/// check has to run, but need not add up a loss whose gradient alone is wanted.
static LogicalResult dropIdleCarries(scf::ForOp op, PatternRewriter &rewriter) {
  BitVector idle(op.getNumResults());
  for (auto [position, init, carried, next, result] :
       llvm::enumerate(op.getInitArgs(), op.getRegionIterArgs(),
                       op.getYieldedValues(), op.getResults())) {
    if (next == carried || next == init ||
        (result.use_empty() && !matters(carried, op))) {
      rewriter.replaceAllUsesWith(carried, init);
      rewriter.replaceAllUsesWith(result, init);
    }
    idle[position] = carried.use_empty() && result.use_empty();
  }
  if (idle.none())
    return rewriter.notifyMatchFailure(op, "it needs all its carries");

  Operation *yield = op.getBody()->getTerminator();
  rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperands(idle); });
  rewriter.modifyOpInPlace(op, [&] {
    for (unsigned position : llvm::reverse(llvm::seq(idle.size()))) {
      if (!idle[position])
        continue;
      op.getBody()->eraseArgument(op.getNumInductionVars() + position);
      op.getInitArgsMutable().erase(position);
    }
  });
  rewriter.eraseOpResults(op, idle);
  return success();
}

void simplify::populateControlFlowPatterns(RewritePatternSet &patterns) {
  add<inlineRegion, callDirectly, takeBranch, takeCase, selectResults,
      dropUnusedResults<scf::IfOp>, dropUnusedResults<scf::IndexSwitchOp>,
      unrollShortLoop, dropIdleCarries>(patterns);
}
