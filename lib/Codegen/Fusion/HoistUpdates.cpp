//===- HoistUpdates.cpp - Updates a weight as soon as it may change -------===//
//
// An optimizer's step comes after the whole reverse sweep, which keeps every
// gradient in memory until then. Right behind its gradient, an update finds
// that in cache, or becomes its epilogue.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Nest.h"

#define DEBUG_TYPE "topos-hoist-updates"

ALWAYS_ENABLED_STATISTIC(numHoisted, "Updates of donated arguments moved up");

namespace topos {
#define GEN_PASS_DEF_HOISTUPDATESPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Whether `op` gives results that take no memory, such as a learning rate.
static bool isWeightless(Operation *op) {
  auto nest = dyn_cast<NestOp>(op);
  return isa<tensor::EmptyOp>(op) || (nest && nest.getNumLoops() == 0) ||
         (op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
          llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>));
}

/// The maps that replace donated arguments, and the ops that only they need, if
/// those take no memory or are elementwise steps on the way.
static DenseSet<Operation *> findUpdates(Block &body) {
  DenseSet<Operation *> updates;
  auto isInUpdate = [&](Operation *user) {
    return updates.contains(body.findAncestorOpInBlock(*user));
  };
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    auto nest = dyn_cast<NestOp>(op);
    bool isMap = nest && isPointwise(nest);
    if ((isMap && !getReplacedTensors(nest).empty()) ||
        (isWeightless(&op) && llvm::any_of(op.getUsers(), isInUpdate)) ||
        (isMap && llvm::all_of(op.getUsers(), isInUpdate)))
      updates.insert(&op);
  }
  return updates;
}

/// The ops of a block, each with a time. An op that stays has one of its own.
using Timeline = SmallVector<std::pair<size_t, Operation *>>;

/// Gives each update the latest time of the ops that it must follow.
static Timeline placeEarly(Block &body, const DenseSet<Operation *> &updates) {
  Timeline timeline;
  DenseMap<Value, size_t> defined, lastUsed;
  size_t lastEffect = 0;
  for (Operation &op : body) {
    SetVector<Value> used = getUsedValues(&op);
    size_t time = timeline.size() + 1;
    if (updates.contains(&op)) {
      time = lastEffect;
      for (Value value : used)
        time = std::max(time, defined.lookup(value));
      if (auto nest = dyn_cast<NestOp>(op))
        for (Value replaced : getReplacedTensors(nest))
          time = std::max(time, lastUsed.lookup(replaced));
    } else if (!isMemoryEffectFree(&op) ||
               (!isa<NestOp>(op) && cost::isWorthInterrupting(&op))) {
      // A call that fails or is interrupted leaves its arguments as they were.
      lastEffect = time;
    }
    for (Value value : used)
      lastUsed[value] = std::max(lastUsed.lookup(value), time);
    for (Value result : op.getResults())
      defined[result] = time;
    timeline.emplace_back(time, &op);
  }
  return timeline;
}

namespace {
struct HoistUpdatesPass : topos::impl::HoistUpdatesPassBase<HoistUpdatesPass> {
  void runOnOperation() override {
    if (!getOperation().getBody().hasOneBlock())
      return;
    Block &body = getOperation().front();
    DenseSet<Operation *> updates = findUpdates(body);
    numHoisted += llvm::count_if(updates, std::not_fn(isWeightless));
    Timeline timeline = placeEarly(body, updates);
    llvm::stable_sort(timeline, llvm::less_first());
    for (auto [time, op] : timeline)
      op->moveBefore(&body, body.end());
  }
};
} // namespace
