//===- MapPlanner.cpp - How to vectorize maps, reductions and updates -----===//

#include "Codegen/Schedule/Planners.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Guards.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
class MapPlanner {
public:
  MapPlanner(NestOp nest, const PlanContext &context)
      : nest(nest), context(context), variance(nest),
        extents(nest.getExtents()), width(context.getVectorWidth(nest)),
        numReductions(llvm::range_size(nest.getOps<ReduceOp>())) {}

  void run() {
    for (LoadOp load : nest.getOps<LoadOp>())
      load.setTransposed(false);
    nest.setUnguarded(maySumUnguarded(nest, variance));
    double cycles = chooseVectorLoop();
    if (vectorLoop)
      chooseTile(*vectorLoop);
    else
      width = 1;
    nest.setTileAttr(TileAttr::get(nest.getContext(), vectorLoop, width,
                                   vectors, rowLoop, rowLoop ? width : 1));

    Grid tasks(extents);
    int64_t wanted = context.countTasks(cycles);
    if (vectorLoop && !isOrdered(*vectorLoop) && nest.getOrdered() != 0) {
      if (isScatter(nest, variance))
        chooseOwners(std::exchange(wanted, 1), cycles);
      else
        chooseChunks();
    }
    for (unsigned loop : llvm::seq(nest.getNumParallel()))
      if (loop != vectorLoop && loop != rowLoop)
        tasks.cutTowards(loop, wanted);
    if (rowLoop)
      tasks.cutTowards(*rowLoop, wanted, width);
    // Chunks are there to read whole rows.
    if (nest.getChunks())
      wanted = std::min(wanted, cost::kTasksPerCore * context.target.cores);
    if (vectorLoop && !isOrdered(*vectorLoop))
      tasks.cutTowards(*vectorLoop, wanted, width * vectors);
    nest.setTasksAttr(tasks.getAttr(nest.getContext()));
  }

  double estimate() { return chooseVectorLoop(); }

private:
  bool isOrdered(unsigned loop) { return loop >= nest.getNumParallel(); }

  /// The parallel loop along which `load` could be read and then transposed, to
  /// give vectors along `loop`.
  std::optional<unsigned> findTransposeLoop(LoadOp load, unsigned loop) {
    if (nest.getOrdered() != 0 || variance.of(load.getOffset()) ||
        std::abs(load.getStrides()[loop]) <= cost::kMaxShuffledStride)
      return std::nullopt;
    for (auto [other, stride] : llvm::enumerate(load.getStrides()))
      if (std::abs(stride) == 1 && !(getRangedLoops(nest) & loopBit(other)) &&
          cost::repaysTransposing(extents[other], width))
        return other;
    return std::nullopt;
  }

  double estimateLoad(LoadOp load, unsigned loop) {
    if (findTransposeLoop(load, loop))
      return cost::kTransposedLoadCycles;
    if (variance.of(load.getOffset()) & loopBit(loop))
      return cost::kGatherCycles * static_cast<double>(width);
    return cost::estimateLoad(load.getStrides()[loop], width);
  }

  double estimateCycles(unsigned loop) {
    auto countVectors = [&](LoopSet loops) {
      return static_cast<double>(countPoints(extents, loops & ~loopBit(loop))) *
             static_cast<double>(
                 (loops & loopBit(loop))
                     ? llvm::divideCeilSigned(extents[loop], width)
                     : 1);
    };
    double inner = countVectors(~LoopSet{});
    double outer = countVectors(getParallelLoops(nest));
    double cycles = 0;
    for (Operation &op : *nest.getBody()) {
      double each = cost::kInstructionCycles *
                    static_cast<double>(cost::countInstructions(&op));
      if (isOrdered(loop) && !variance.isInner(&op))
        each /= static_cast<double>(width);
      else if (auto store = dyn_cast<StoreOp>(op))
        each = cost::estimateStore(store.getStrides()[loop], width);
      else if (auto load = dyn_cast<LoadOp>(op))
        each = estimateLoad(load, loop);
      cycles += each * (variance.isInner(&op) ? inner : outer);
    }
    if (isOrdered(loop))
      cycles += cost::kLaneReductionCycles * outer *
                static_cast<double>(numReductions);
    return cycles;
  }

  int64_t countInstructions() {
    SetVector<Operation *> needed;
    if (nest.getUnguarded())
      needed = findUnguarded(nest);
    int64_t instructions = 0;
    for (Operation &op : *nest.getBody())
      if (needed.empty() || (needed.contains(&op) && !getGuardedProduct(&op)))
        instructions += cost::countInstructions(&op);
    return instructions;
  }

  /// Returns the estimated cycles of the whole nest.
  double chooseVectorLoop() {
    // Scalar code wins only where vectors would be nearly empty, or all
    // gathers.
    double best = static_cast<double>(countPoints(extents)) *
                  static_cast<double>(countInstructions());
    for (unsigned loop : llvm::seq(nest.getNumLoops())) {
      if (width == 1 || !canVectorize(nest, variance, loop, context.numerics))
        continue;
      if (double cycles = estimateCycles(loop); cycles <= best) {
        best = cycles;
        vectorLoop = loop;
      }
    }
    return best;
  }

  /// Every owner looks at the offset of every row, which bounds their number.
  void chooseOwners(int64_t wanted, double cycles) {
    double perRow = cycles / static_cast<double>(extents.back());
    int64_t cheap =
        std::max(static_cast<int64_t>(perRow / cost::kRowCyclesPerOwner),
                 std::min(context.target.cores,
                          static_cast<int64_t>(perRow / cost::kLookCycles)));
    nest.setOwners(llvm::bit_floor(
        static_cast<uint64_t>(std::clamp<int64_t>(cheap, 1, wanted))));
    // The hardware cannot foresee rows that an index or an owner picks.
    for (auto op : nest.getOps<MemoryOpInterface>())
      op.setPrefetched(
          !(variance.of(op.getOffset()) & getParallelLoops(nest)) &&
          (variance.of(op->getResult(0)) & getOrderedLoops(nest)) &&
          op.getAccess().strides[*vectorLoop] == 1 &&
          !cost::staysInCache(context.target, countBytes(op.getTensor())));
  }

  /// Without chunks, each tile would walk down all the rows of a large tensor,
  /// and take a few cache lines from each.
  void chooseChunks() {
    int64_t rowBytes = 0;
    for (LoadOp load : nest.getOps<LoadOp>())
      if (variance.isInner(load) && load.getStrides()[*vectorLoop] == 1 &&
          !cost::staysInCache(context.target, countBytes(load.getTensor())))
        rowBytes = std::max(rowBytes, extents[*vectorLoop] *
                                          getStorageBytes(load.getType()));
    if (rowBytes == 0 || extents[*vectorLoop] <= width * vectors ||
        findRange(nest))
      return;
    Grid chunks(extents);
    int64_t steps = std::max(cost::kMinChunkRows, cost::kChunkBytes / rowBytes);
    // The steps of a window come back to the same rows.
    if (isUpdate(nest))
      steps = std::max(steps, countPoints(extents, getOrderedLoops(nest)) /
                                  extents[nest.getNumParallel()]);
    chunks.limit(
        llvm::to_vector(llvm::seq(nest.getNumParallel(), nest.getNumLoops())),
        steps);
    if (chunks.getNumPieces() > 1)
      nest.setChunksAttr(chunks.getAttr(nest.getContext()));
  }

  void chooseTile(unsigned loop) {
    if (nest.getOrdered() != 0 && !isScatter(nest, variance) &&
        countInstructions() <= cost::kMaxUnrolledInstructions)
      vectors = std::min(cost::kAccumulators,
                         llvm::divideCeilSigned(extents[loop], width));
    if (isOrdered(loop)) {
      if (numReductions != 0 && nest.getNumParallel() != 0 &&
          !(getRangedLoops(nest) & loopBit(nest.getNumParallel() - 1)) &&
          cost::kLanesPerCollapsedRow * extents[nest.getNumParallel() - 1] >=
              width)
        rowLoop = nest.getNumParallel() - 1;
      return;
    }
    for (LoadOp load : nest.getOps<LoadOp>()) {
      std::optional<unsigned> along = findTransposeLoop(load, loop);
      if (along && rowLoop.value_or(*along) == *along) {
        rowLoop = along;
        load.setTransposed(true);
      }
    }
  }

  NestOp nest;
  const PlanContext &context;
  Variance variance;
  ArrayRef<int64_t> extents;
  int64_t width;
  size_t numReductions;
  std::optional<unsigned> vectorLoop, rowLoop;
  int64_t vectors = 1;
};
} // namespace

double kernel::estimateAsMap(NestOp nest, const PlanContext &context) {
  return MapPlanner(nest, context).estimate();
}

void kernel::scheduleMap(NestOp nest, const PlanContext &context) {
  MapPlanner(nest, context).run();
}
