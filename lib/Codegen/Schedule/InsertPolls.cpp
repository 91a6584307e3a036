//===- InsertPolls.cpp - Lets the host interrupt a long call --------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Buffers/SharedLoop.h"
#include "Codegen/CostModel.h"
#include "Codegen/IR/KernelOps.h"

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"

#define DEBUG_TYPE "topos-insert-polls"

ALWAYS_ENABLED_STATISTIC(numPolls,
                         "Places that may ask the host whether to stop");

namespace topos {
#define GEN_PASS_DEF_INSERTPOLLSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// The first op of `function` that may write to what the caller gave it to
/// read, or else the last op.
static Operation *findFirstOverwrite(func::FuncOp function) {
  Block &body = function.front();
  Operation *first = body.getTerminator();
  BufferViewFlowAnalysis views(function);
  for (BlockArgument argument : body.getArguments()) {
    if (function.getArgAttr(argument.getArgNumber(), kResultAttr) ||
        function.getArgAttr(argument.getArgNumber(), kWorkspaceAttr))
      continue;
    for (Value view : views.resolve(argument)) {
      for (Operation *user : view.getUsers()) {
        Operation *outer = body.findAncestorOpInBlock(*user);
        if (outer->isBeforeInBlock(first) &&
            hasEffect<MemoryEffects::Write>(user, view))
          first = outer;
      }
    }
  }
  return first;
}

namespace {
class InsertPollsPass
    : public topos::impl::InsertPollsPassBase<InsertPollsPass> {
  void runOnOperation() override {
    spendFunction = nullptr;
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (function.isPublic() && function.getBody().hasOneBlock())
        pollUpTo(findFirstOverwrite(function));
  }

  void spendBefore(Operation *op, uint64_t cycles) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    if (!spendFunction) {
      spendFunction = func::FuncOp::create(
          op->getLoc(), kSpendFunction,
          builder.getFunctionType(builder.getI64Type(), {}));
      spendFunction.setPrivate();
      getOperation().push_back(spendFunction);
    }
    Value amount = arith::ConstantIntOp::create(
        builder, static_cast<int64_t>(std::min(cycles, cost::kCyclesPerPoll)),
        64);
    func::CallOp::create(builder, spendFunction, amount);
    LOG_AT(op) << "polls, after about " << cycles << " cycles";
    ++numPolls;
  }

  /// Polls among the ops before `end`. Returns the cycles since the last poll.
  uint64_t pollUpTo(Operation *end) {
    uint64_t unspent = 0;
    for (Operation &op :
         llvm::make_range(end->getBlock()->begin(), end->getIterator())) {
      if (unspent >= cost::kCyclesPerPoll)
        spendBefore(&op, std::exchange(unspent, 0));
      unspent += std::min(pollWithin(&op), cost::kCyclesPerPoll);
    }
    return unspent;
  }

  /// Returns the cycles of `op` that no poll within it accounts for.
  uint64_t pollWithin(Operation *op) {
    std::optional<SharedLoop> shared = SharedLoop::match(op);
    uint64_t cycles =
        shared && !shared->isStatic() ? UINT64_MAX : cost::boundCycles(op);
    bool isKernel = isa<LaunchOp>(op) || shared;
    if (isKernel && cycles >= cost::kNoticedCycles)
      op->setAttr(kInterruptibleAttr, UnitAttr::get(&getContext()));
    if (cycles < cost::kCyclesPerPoll || isKernel || !op->getNumRegions())
      return cycles;

    uint64_t unspent = 0;
    for (Region &region : op->getRegions())
      for (Block &block : region)
        unspent += pollUpTo(&block.back());
    if (!isa<LoopLikeOpInterface, linalg::LinalgOp>(op))
      return unspent;
    spendBefore(&op->getRegion(0).front().front(), unspent + 1);
    return 1;
  }

  func::FuncOp spendFunction;
};
} // namespace
