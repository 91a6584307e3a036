//===- HoistPacking.cpp - Packs a shared operand only once ----------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Copies.h"
#include "Codegen/Schedule/Planners.h"

#define DEBUG_TYPE "topos-hoist-packing"

ALWAYS_ENABLED_STATISTIC(numHoisted, "Operands packed ahead of a loop");

namespace topos {
#define GEN_PASS_DEF_HOISTPACKINGPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Whether no panel is left half full, to be packed again where it is used.
static bool fillsPanels(NestOp nest, const ContractionSchedule &plan) {
  Size columns = nest.getExtents()[plan.columnLoop];
  return isLess(columns, plan.getColumns()) ||
         columns.divide(plan.getColumns());
}

static void hoistPacking(NestOp nest, ContractionSchedule plan,
                         const Target &target) {
  std::optional<Repetition> repetition = Repetition::find(plan.b);
  if (!repetition)
    return DECLINE(nest, "what it packs changes from one run to the next");
  auto [load, repeater, source] = *repetition;
  if (!nest.getSymbols().empty() && !isCopyable(load))
    return DECLINE(nest, "a copy might read outside of its tensor");
  if (cost::streams(target, countBytes(source)) &&
      plan.chunks.getNumPoints(plan.rowLoops) >= cost::kRowsToAmortize)
    return DECLINE(nest, "its rows repay packing, and the copy would be large");
  // Each panel would be a pass of its own over the same lanes of A.
  if (load.getStrides()[plan.columnLoop] == 1 &&
      (Variance(nest).of(plan.a) & loopBit(plan.columnLoop)))
    return DECLINE(nest, "the other factor lies along all its columns too");
  bool hasPanels =
      fillsPanels(nest, plan) &&
      isLess(plan.getColumns(), nest.getExtents()[plan.columnLoop]);
  // Columns that are contiguous gain nothing if they are copied again anyway.
  if (load.getStrides()[plan.columnLoop] == 1 &&
      (!hasPanels || plan.isChunked() || plan.usesMatrices))
    return DECLINE(nest, "its columns are contiguous, and copied in any case");

  // Panel after panel, each with the columns of one step in depth together.
  SmallVector<unsigned> order = plan.batchLoops;
  llvm::append_range(order, plan.depthLoops);
  order.push_back(plan.columnLoop);
  if (hasPanels) {
    LoopMap split = LoopMap::identity(nest.getExtents());
    split.split(plan.columnLoop, plan.getColumns());
    reindex(nest, split);
    for (unsigned &loop : llvm::concat<unsigned>(order, plan.rowLoops))
      loop += loop >= plan.columnLoop;
    order.insert(order.begin(), plan.columnLoop++);
  }
  LoopMap copyLoops = LoopMap::select(nest.getExtents(), order);
  if (countPoints(copyLoops.extents) * getStorageBytes(load.getType()) >
      countBytes(source)) {
    simplify(nest);
    return DECLINE(nest, "overlapping windows would grow by being packed");
  }
  // The panels suit no other tile.
  nest.setTileAttr(plan.getTile());
  ++numHoisted;

  OpBuilder builder(repeater);
  Value panels = readFromCopy(builder, load, source, order);
  if (auto launch = dyn_cast<LaunchOp>(nest->getParentOp()))
    load.getTensorMutable().assign(launch.capture(panels));
}

namespace {
struct HoistPackingPass : topos::impl::HoistPackingPassBase<HoistPackingPass> {
  using HoistPackingPassBase::HoistPackingPassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    for (NestOp nest : collectNests(getOperation())) {
      if (nest.isScheduled() || nest.getOrdered() == 0 ||
          nest->getParentOp() == getOperation())
        continue;
      auto isPackedAhead = [&](const ContractionSchedule &plan) {
        return Repetition::find(plan.b) && fillsPanels(nest, plan);
      };
      std::optional<ContractionSchedule> plan =
          planContraction(nest, {*target, numerics}, isPackedAhead);
      if (plan && plan->packsB)
        hoistPacking(nest, *plan, *target);
    }
  }
};
} // namespace
