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

static void hoistPacking(NestOp nest, ContractionSchedule plan,
                         const Target &target) {
  std::optional<Repetition> repetition = findRepetition(nest, plan.b);
  if (!repetition)
    return DECLINE(nest, "what it packs changes from one run to the next");
  auto [load, repeater, source] = *repetition;
  if (cost::streams(target, countBytes(source)) &&
      plan.chunks.getNumPoints(plan.rowLoops) >= cost::kRowsToAmortize)
    return DECLINE(nest, "its rows repay packing, and the copy would be large");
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

namespace {
/// Copies the factors that lie badly for a contraction, ahead of it.
class FactorCopier {
public:
  explicit FactorCopier(const Target &target) : target(target) {}

  /// Takes the columns to be the loop that `nest` stores along.
  void visit(NestOp nest) {
    ArrayRef<int64_t> strides = nest.getStore(0).getStrides();
    std::optional<ContractionSchedule> plan;
    if (const int64_t *unit = llvm::find(strides, 1); unit != strides.end())
      plan = ContractionSchedule::get(nest, Variance(nest),
                                      unit - strides.begin());
    if (!plan || nest.getExtents()[plan->columnLoop] < cost::kMinVectorLoop)
      return;
    if (auto a = plan->a.getDefiningOp<LoadOp>(); isCopyable(a))
      transposeA(a, *plan);
    if (auto b = plan->b.getDefiningOp<LoadOp>(); isCopyable(b))
      transposeB(b, *plan);
  }

private:
  /// Overlapping windows would grow by being copied.
  static bool isCopyable(LoadOp load) {
    return load && !load.getOffset() &&
           countReadBytes(load) <= countBytes(load.getTensor());
  }

  static int64_t countReadBytes(LoadOp load) {
    return countPoints(getNest(load).getExtents(),
                       load.getAccess().getLoops()) *
           getStorageBytes(load.getType());
  }

  static int64_t countReads(LoadOp load) {
    return countPoints(getNest(load).getExtents(),
                       ~load.getAccess().getLoops());
  }

  /// In a weight's gradient A lies along the rows. Each step in depth would
  /// fetch a cache line for a few elements, in every panel.
  void transposeA(LoadOp load, const ContractionSchedule &plan) {
    ArrayRef<int64_t> strides = load.getStrides();
    if (strides[plan.columnLoop] != 0 ||
        llvm::none_of(plan.rowLoops,
                      [&](unsigned loop) { return strides[loop] == 1; }))
      return;
    int64_t vectors = countReads(load) /
                      (target.vectorBytes / getStorageBytes(load.getType()));
    if (!cost::repaysTransposingA(target, countReadBytes(load), vectors))
      return DECLINE(load, "too few columns would read the transposed A");
    auto order = llvm::to_vector(llvm::concat<const unsigned>(
        plan.batchLoops, plan.rowLoops, plan.depthLoops));
    llvm::erase_if(order, [&](unsigned loop) { return strides[loop] == 0; });
    copy(load, order);
  }

  /// The filters of a convolution lie along its window, which is too short to
  /// be transposed while packing. Each task would gather them.
  void transposeB(LoadOp load, const ContractionSchedule &plan) {
    auto order =
        llvm::to_vector(llvm::reverse(load.getAccess().getLoopsByStride()));
    if (order.back() == plan.columnLoop ||
        getNest(load).getExtents()[order.back()] >= cost::kMinVectorLoop ||
        countReads(load) < cost::kRowsToPack ||
        cost::staysInCache(target, countReadBytes(load)))
      return;
    llvm::erase(order, plan.columnLoop);
    order.push_back(plan.columnLoop);
    copy(load, order);
  }

  void copy(LoadOp load, ArrayRef<unsigned> order) {
    auto describe = [](NestOp nest) {
      StoreOp store = nest.getStore(0);
      return std::tuple(nest->getBlock(), nest.getExtents(), store.getAccess(),
                        store.getValue().getDefiningOp<LoadOp>().getAccess());
    };
    std::optional<Repetition> repetition = findRepetition(getNest(load), load);
    OpBuilder builder(repetition ? repetition->repeater : getNest(load));
    Value source = load.getTensor();
    auto copy =
        readFromCopy(builder, load, source, order).getDefiningOp<NestOp>();
    // The queries, keys and values of attention all come from one input.
    NestOp &earlier = copies[source];
    if (earlier && describe(earlier) == describe(copy)) {
      load.getTensorMutable().assign(earlier.getResult(0));
      return eraseNest(copy);
    }
    earlier = copy;
    ++numTransposed;
  }

  const Target &target;
  DenseMap<Value, NestOp> copies;
};

struct HoistPackingPass : topos::impl::HoistPackingPassBase<HoistPackingPass> {
  using HoistPackingPassBase::HoistPackingPassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    FactorCopier copier(*target);
    for (NestOp nest : collectNests(getOperation())) {
      if (nest.isScheduled() || nest.getOrdered() == 0)
        continue;
      if (!isa<LaunchOp>(nest->getParentOp()))
        copier.visit(nest);
      if (nest->getParentOp() == getOperation())
        continue;
      auto isPackedAhead = [&](const ContractionSchedule &plan) {
        return findRepetition(nest, plan.b) && fillsPanels(nest, plan);
      };
      std::optional<ContractionSchedule> plan =
          planContraction(nest, {*target, numerics}, isPackedAhead);
      if (plan && plan->packsB)
        hoistPacking(nest, *plan, *target);
    }
  }
};
} // namespace
