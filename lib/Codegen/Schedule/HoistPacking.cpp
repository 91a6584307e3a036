//===- HoistPacking.cpp - Packs a shared operand only once ----------------===//

#include "Codegen/PassDetail.h"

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
  Location loc = nest.getLoc();
  Value empty =
      tensor::EmptyOp::create(builder, loc, copyLoops.extents, load.getType());
  Access packed = Access::rowMajor(copyLoops.extents);
  NestOp copy = startNest(builder, loc, copyLoops.extents, 0);
  Value element =
      createLoad(builder, loc, source, copyLoops.apply(load.getAccess()));
  Value panels =
      finishNest(copy, createStore(builder, loc, element, empty, packed))
          .getResult(0);

  if (auto launch = dyn_cast<LaunchOp>(nest->getParentOp())) {
    launch.getInputsMutable().append(panels);
    panels = launch.getBody()->insertArgument(launch.getInputs().size(),
                                              panels.getType(), loc);
  }
  Access access = Access::zero(nest.getNumLoops());
  for (auto [loop, stride] : llvm::zip_equal(order, packed.strides))
    access.strides[loop] = stride;
  load.getTensorMutable().assign(panels);
  load.setAccess(access);
}

namespace {
struct HoistPackingPass : topos::impl::HoistPackingPassBase<HoistPackingPass> {
  using HoistPackingPassBase::HoistPackingPassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    for (NestOp nest : collectNests(getOperation())) {
      if (nest->getParentOp() == getOperation() || nest.isScheduled())
        continue;
      auto isPackedAhead = [&](const ContractionSchedule &plan) {
        return findRepetition(nest, plan.b) && fillsPanels(nest, plan);
      };
      std::optional<ContractionSchedule> plan =
          planContraction(nest, {*target, numerics}, isPackedAhead);
      if (plan && plan->packsB)
        hoistPacking(nest, *plan);
    }
  }
};
} // namespace
