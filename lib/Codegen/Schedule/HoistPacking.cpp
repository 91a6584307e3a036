//===- HoistPacking.cpp - Packs a shared operand only once ----------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/Schedule/Planners.h"

#define DEBUG_TYPE "topos-hoist-packing"

ALWAYS_ENABLED_STATISTIC(numHoisted, "Operands packed ahead of a loop");
ALWAYS_ENABLED_STATISTIC(numTransposed, "Operands transposed ahead of a nest");

namespace topos {
#define GEN_PASS_DEF_HOISTPACKINGPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
/// A load that reads the same elements each time that its nest runs.
struct Repetition {
  LoadOp load;
  /// The outermost loop or blocked launch that repeats it.
  Operation *repeater = nullptr;
  /// The name of its tensor out there.
  Value source;
};
} // namespace

static std::optional<Repetition> findRepetition(NestOp nest, Value factor) {
  auto load = factor.getDefiningOp<LoadOp>();
  if (!load || load.getOffset())
    return std::nullopt;
  Value tensor = load.getTensor();
  Operation *repeater = nullptr, *parent = nest->getParentOp();
  if (auto launch = dyn_cast<LaunchOp>(parent)) {
    auto argument = dyn_cast<BlockArgument>(tensor);
    if (!argument)
      return std::nullopt;
    tensor = launch->getOperand(argument.getArgNumber() - 1);
    repeater = launch;
    parent = launch->getParentOp();
  }
  for (; isa<scf::ForOp>(parent) &&
         cast<scf::ForOp>(parent).isDefinedOutsideOfLoop(tensor);
       parent = parent->getParentOp())
    repeater = parent;
  if (!repeater)
    return std::nullopt;
  return Repetition{load, repeater, tensor};
}

/// Whether no panel is left half full, to be packed again where it is used.
static bool fillsPanels(NestOp nest, const ContractionSchedule &plan) {
  int64_t columns = nest.getExtents()[plan.columnLoop];
  return columns < plan.getColumns() || columns % plan.getColumns() == 0;
}

static void hoistPacking(NestOp nest, ContractionSchedule plan) {
  std::optional<Repetition> repetition = findRepetition(nest, plan.b);
  if (!repetition)
    return DECLINE(nest, "what it packs changes from one run to the next");
  auto [load, repeater, source] = *repetition;
  bool hasPanels = fillsPanels(nest, plan) &&
                   nest.getExtents()[plan.columnLoop] > plan.getColumns();
  // Columns that are contiguous gain nothing if they are copied again anyway.
  if (load.getStrides()[plan.columnLoop] == 1 &&
      (!hasPanels || plan.isChunked()))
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
  if (auto launch = dyn_cast<LaunchOp>(nest->getParentOp())) {
    launch.getInputsMutable().append(panels);
    load.getTensorMutable().assign(launch.getBody()->insertArgument(
        launch.getInputs().size(), panels.getType(), nest.getLoc()));
  }
}

/// Transposes an A that lies along the rows, as in a weight's gradient. Each
/// step in depth would fetch a cache line for a few elements, in every panel.
static void transposeA(NestOp nest, const ContractionSchedule &plan,
                       const Target &target) {
  auto load = plan.a.getDefiningOp<LoadOp>();
  if (!load || load.getOffset() || plan.rowLoops.empty() ||
      load.getStrides()[plan.rowLoops.back()] != 1 ||
      load.getStrides()[plan.columnLoop] != 0)
    return;
  auto order = llvm::to_vector(llvm::concat<const unsigned>(
      plan.batchLoops, plan.rowLoops, plan.depthLoops));
  llvm::erase_if(order,
                 [&](unsigned loop) { return load.getStrides()[loop] == 0; });
  int64_t bytes = countPoints(nest.getExtents(), load.getAccess().getLoops()) *
                  getStorageBytes(load.getType());
  if (bytes > countBytes(load.getTensor()) ||
      !cost::repaysTransposingA(
          target, bytes, nest.getExtents()[plan.columnLoop] / plan.width))
    return DECLINE(nest, "too few columns would read the transposed A");
  OpBuilder builder(nest);
  readFromCopy(builder, load, load.getTensor(), order);
  ++numTransposed;
}

namespace {
struct HoistPackingPass : topos::impl::HoistPackingPassBase<HoistPackingPass> {
  using HoistPackingPassBase::HoistPackingPassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    for (NestOp nest : collectNests(getOperation())) {
      if (nest.isScheduled())
        continue;
      auto isPackedAhead = [&](const ContractionSchedule &plan) {
        return findRepetition(nest, plan.b) && fillsPanels(nest, plan);
      };
      std::optional<ContractionSchedule> plan =
          planContraction(nest, {*target, numerics}, isPackedAhead);
      if (plan && !isa<LaunchOp>(nest->getParentOp()))
        transposeA(nest, *plan, *target);
      if (plan && plan->packsB && nest->getParentOp() != getOperation())
        hoistPacking(nest, *plan);
    }
  }
};
} // namespace
