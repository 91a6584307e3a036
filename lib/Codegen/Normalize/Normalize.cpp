//===- Normalize.cpp - Builds nests, and makes views free -----------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Nest.h"
#include "Codegen/Normalize/Rewrites.h"

#define DEBUG_TYPE "topos-normalize"

ALWAYS_ENABLED_STATISTIC(numNests, "Nests built");
ALWAYS_ENABLED_STATISTIC(numComposed, "Views composed into a reader");
ALWAYS_ENABLED_STATISTIC(numInPlace, "Tensors built where they are inserted");
ALWAYS_ENABLED_STATISTIC(numRolled, "Loops that became one nest");
ALWAYS_ENABLED_STATISTIC(numUnfit, "Ops left to plain loops");

namespace topos {
#define GEN_PASS_DEF_NORMALIZEPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// Moves scalar constants into the body, so that a kernel sees their values.
static void sinkConstants(NestOp nest) {
  auto builder = OpBuilder::atBlockBegin(nest.getBody());
  for (Operation &op : *nest.getBody())
    for (OpOperand &operand : op.getOpOperands())
      if (auto constant = operand.get().getDefiningOp<arith::ConstantOp>();
          constant && constant->getBlock() != nest.getBody() &&
          !isa<ShapedType>(constant.getType()))
        operand.set(builder.clone(*constant)->getResult(0));
}

/// Folds arithmetic on constants, so that such a nest becomes a constant too.
static void foldConstants(NestOp nest) {
  for (Operation &op : *nest.getBody()) {
    if (TypedAttr value = topos::evaluateConstant(&op)) {
      OpBuilder builder(&op);
      op.replaceAllUsesWith(
          arith::ConstantOp::create(builder, op.getLoc(), value));
    }
  }
}

/// Turns into loops each generic of which `predicate` holds.
static void expandIf(func::FuncOp function,
                     bool (*predicate)(linalg::GenericOp), StringRef reason) {
  SmallVector<linalg::GenericOp> ops;
  function.walk([&](linalg::GenericOp op) {
    if (predicate(op))
      ops.push_back(op);
  });
  for (linalg::GenericOp op : ops)
    expandToLoops(op, reason);
}

/// Composes the view `nest` into every nest that reads it.
static void composeIntoReaders(NestOp nest) {
  for (LoadOp load : getDistinctLoads(nest.getResult(0))) {
    if (canInline(nest, load)) {
      inlineProducer(nest, load);
      ++numComposed;
    } else {
      DECLINE(nest, "a reader cannot follow this view by strides, or runs "
                    "after its source is updated");
    }
  }
}

/// Gives each op that updates the constant `nest` a fill of its own, which is
/// cheaper than the copy that sharing one would need.
static void refillForUpdaters(NestOp nest) {
  for (OpOperand &use : llvm::make_early_inc_range(nest->getUses())) {
    Operation *user = use.getOwner();
    if (isa<StoreOp>(user))
      user = user->getParentOp();
    else if (!isa<LoopLikeOpInterface, DestinationStyleOpInterface>(user))
      continue;
    Value fill = OpBuilder(user).clone(*nest)->getResult(0);
    use.set(fill);
  }
}

namespace {
struct NormalizePass : topos::impl::NormalizePassBase<NormalizePass> {
  void runOnOperation() override {
    expandIf(getOperation(), computesTensors, "its body computes tensors");
    buildNests(getOperation());
    expandIf(getOperation(), keepsUnreadOutput,
             "it overwrites only a part of its output");
    keepSliceRanks(getOperation());
    getOperation().walk([](Operation *op) {
      if (auto reason = op->getAttrOfType<StringAttr>(kUnfitAttr)) {
        DECLINE(op, reason.getValue());
        ++numUnfit;
      }
    });
    for (NestOp nest : collectNests(getOperation())) {
      ++numNests;
      sinkConstants(nest);
      foldConstants(nest);
      simplify(nest);
      if (!isView(nest) || !isPointwise(nest))
        continue;
      composeIntoReaders(nest);
      if (nest.getOps<LoadOp>().empty())
        refillForUpdaters(nest);
    }
    removeDeadResults(getOperation());
    for (NestOp nest : collectNests(getOperation()))
      numInPlace += buildInPlace(nest);
    getOperation().walk([](scf::ForOp loop) {
      if (loop.getNumResults() == 0)
        return;
      if (StringRef reason = rollIntoNest(loop); !reason.empty())
        return DECLINE(loop, reason);
      ++numRolled;
    });
  }
};
} // namespace
