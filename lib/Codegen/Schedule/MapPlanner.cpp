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
      : nest(nest), context(context), variance(nest), space(nest.getExtents()),
        extents(kernel::estimate(space)), width(context.getVectorWidth(nest)),
        numReductions(llvm::range_size(nest.getOps<ReduceOp>())) {}

  void run() {
    for (auto op : nest.getOps<MemoryOpInterface>())
      op.setTransposed(false);
    nest.setUnguarded(maySumUnguarded(nest, variance));
    double cycles = chooseVectorLoop();
    int64_t wanted = context.countTasks(nest, cycles);
    if (vectorLoop && nest.getOrdered() == 0)
      chooseTransposes(*vectorLoop, wanted);
    else if (vectorLoop)
      chooseTile(*vectorLoop);
    else
      width = 1;
    nest.setTileAttr(TileAttr::get(nest.getContext(), vectorLoop, width,
                                   vectors, rowLoop, rows, /*column_loop=*/{}));

    Grid tasks(space);
    if (vectorLoop && !isOrdered(*vectorLoop) && nest.getOrdered() != 0) {
      if (isScatter(nest, variance))
        chooseOwners(std::exchange(wanted, 1), cycles);
      else if (!chooseWholeRows())
        chooseChunks();
    }
    for (unsigned loop : llvm::seq(nest.getNumParallel()))
      if (loop != vectorLoop && loop != rowLoop)
        tasks.cutTowards(loop, wanted);
    if (rowLoop)
      tasks.cutTowards(*rowLoop, wanted, rows);
    // Chunks are there to read whole rows.
    if (nest.getChunks())
      wanted = std::min(wanted, cost::kTasksPerCore * context.target.cores);
    if (vectorLoop && !isOrdered(*vectorLoop))
      tasks.cutTowards(*vectorLoop, wanted, width * vectors);
    // The sums of a task wait in scratch, which must not follow an estimate.
    if (nest.getChunks() && !space[*vectorLoop].isStatic())
      tasks.limit(*vectorLoop, cost::kMaxDynamicColumns, width * vectors);
    if (!nest.getOwners())
      cost::boundTasks(nest, tasks, cycles, [&](unsigned loop) {
        if (loop == vectorLoop)
          return width * vectors;
        return loop == rowLoop ? rows : 1;
      });
    nest.setTasksAttr(tasks.getAttr(nest.getContext()));
  }

  double estimate() { return chooseVectorLoop(); }

private:
  bool isOrdered(unsigned loop) { return loop >= nest.getNumParallel(); }

  /// Whether `op` gains from going to memory along `across`, with its vectors
  /// along `loop` transposed.
  bool shouldTranspose(MemoryOpInterface op, unsigned loop, unsigned across) {
    if (variance.of(op.getOffset()))
      return false;
    if (isInterleaved(op, loop, across, width))
      return true;
    Access access = op.getAccess();
    int64_t apart = std::abs(access.strides[loop].estimate());
    return cost::repaysTransposing(extents[across], width) &&
           (isa<LoadOp>(op) ? access.strides[across].getMagnitude() == 1 &&
                                  apart > cost::kMaxShuffledStride
                            : access.strides[across] == 1 && apart > 1);
  }

  /// The loop whose transposition with `loop` saves a map the most, if any.
  std::optional<unsigned> findTransposeLoop(unsigned loop) {
    std::optional<unsigned> best;
    double most = 0;
    for (unsigned across : llvm::seq(nest.getNumLoops())) {
      if (nest.getOrdered() != 0 || across == loop ||
          (getRangedLoops(nest) & loopBit(across)))
        continue;
      double saved = 0;
      for (auto op : nest.getOps<MemoryOpInterface>())
        saved += estimateAccess(op, loop, std::nullopt) -
                 estimateAccess(op, loop, across);
      if (saved > most) {
        most = saved;
        best = across;
      }
    }
    return best;
  }

  double estimateAccess(MemoryOpInterface op, unsigned loop,
                        std::optional<unsigned> across) {
    if (across && shouldTranspose(op, loop, *across)) {
      if (isInterleaved(op, loop, *across, width))
        return cost::kInterleaveCycles;
      // A square takes as long however few rows it has.
      int64_t extent = extents[*across];
      return cost::kTransposeCycles *
             static_cast<double>(llvm::alignTo(extent, width)) /
             static_cast<double>(extent);
    }
    if (auto store = dyn_cast<StoreOp>(*op))
      return cost::estimateStore(store, loop, width);
    if (variance.of(op.getOffset()) & loopBit(loop))
      return cost::kGatherCycles * static_cast<double>(width);
    return cost::estimateLoad(op.getAccess().strides[loop], width);
  }

  double estimateCycles(unsigned loop) {
    auto countVectors = [&](LoopSet loops) {
      return static_cast<double>(countPoints(space, loops & ~loopBit(loop))) *
             static_cast<double>(
                 (loops & loopBit(loop))
                     ? llvm::divideCeilSigned(extents[loop], width)
                     : 1);
    };
    double inner = countVectors(~LoopSet{});
    double outer = countVectors(getParallelLoops(nest));
    std::optional<unsigned> across = findTransposeLoop(loop);
    double cycles = 0;
    for (Operation &op : *nest.getBody()) {
      double each = cost::kInstructionCycles *
                    static_cast<double>(cost::countInstructions(&op));
      if (isOrdered(loop) && !variance.isInner(&op))
        each /= static_cast<double>(width);
      else if (auto access = dyn_cast<MemoryOpInterface>(op))
        each = estimateAccess(access, loop, across);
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
    double best = static_cast<double>(countPoints(space)) *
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
    // Owners take turns by pages.
    cheap = std::min(cheap, countBytes(nest.getResult(0)) / cost::kPageBytes);
    auto mayBeLarge = [&](Value tensor) {
      return !hasStaticShape(tensor) ||
             !cost::staysInCache(context.target, countBytes(tensor));
    };
    // The number of owners is fixed, so it has to suit many rows too.
    if (!space.back().isStatic() && mayBeLarge(nest.getResult(0)))
      wanted = std::max(wanted, context.target.cores);
    nest.setOwners(llvm::bit_floor(
        static_cast<uint64_t>(std::clamp<int64_t>(cheap, 1, wanted))));
    // The hardware cannot foresee rows that an index or an owner picks.
    for (auto op : nest.getOps<MemoryOpInterface>())
      op.setPrefetched(
          !(variance.of(op.getOffset()) & getParallelLoops(nest)) &&
          (variance.of(op->getResult(0)) & getOrderedLoops(nest)) &&
          op.getAccess().strides[*vectorLoop] == 1 &&
          mayBeLarge(op.getTensor()));
  }

  /// An update of rows that an index picks takes each step for a whole row. The
  /// next step may pick the same row, and would wait for the store of this one.
  bool chooseWholeRows() {
    LoopSet steps = getOrderedLoops(nest);
    auto isPicked = [&](StoreOp store) {
      LoopSet loops = variance.of(store.getOffset());
      return (loops & steps) && !(loops & loopBit(*vectorLoop));
    };
    if (numReductions != 0 || extents[*vectorLoop] <= width * vectors ||
        findRange(nest) || llvm::none_of(nest.getStores(), isPicked))
      return false;
    Grid chunks(space);
    chunks.limit(
        llvm::to_vector(llvm::seq(nest.getNumParallel(), nest.getNumLoops())),
        1);
    nest.setChunksAttr(chunks.getAttr(nest.getContext()));
    return true;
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
    Grid chunks(space);
    int64_t steps = std::max(cost::kMinChunkRows, cost::kChunkBytes / rowBytes);
    // The steps of a window come back to the same rows.
    if (isUpdate(nest))
      steps = std::max(steps, countPoints(space, getOrderedLoops(nest)) /
                                  extents[nest.getNumParallel()]);
    chunks.limit(
        llvm::to_vector(llvm::seq(nest.getNumParallel(), nest.getNumLoops())),
        steps);
    if (chunks.isCut())
      nest.setChunksAttr(chunks.getAttr(nest.getContext()));
  }

  void chooseTile(unsigned loop) {
    if (!isScatter(nest, variance) &&
        countInstructions() <= cost::kMaxUnrolledInstructions)
      vectors = std::min(cost::kAccumulators,
                         llvm::divideCeilSigned(extents[loop], width));
    unsigned last = nest.getNumParallel() - 1;
    if (!isOrdered(loop) || nest.getNumParallel() == 0 ||
        (getRangedLoops(nest) & loopBit(last)))
      return;
    if (numReductions != 0 && !isUpdate(nest) &&
        cost::kLanesPerCollapsedRow * extents[last] >= width) {
      rowLoop = last;
      rows = width;
    } else if (numReductions == 0 && isUpdate(nest) && nest.getOrdered() > 1) {
      rowLoop = last;
      rows = std::min(cost::kUpdatedRows, extents[last]);
    }
  }

  /// Marks what a map transposes, and leaves it tiles for `wanted` tasks.
  void chooseTransposes(unsigned loop, int64_t wanted) {
    rowLoop = findTransposeLoop(loop);
    if (!rowLoop)
      return;
    for (auto op : nest.getOps<MemoryOpInterface>())
      op.setTransposed(shouldTranspose(op, loop, *rowLoop));
    // A power of two of equal tiles shares evenly among threads.
    auto countVectors = [&](int64_t extent, int64_t most) {
      auto tiles = static_cast<int64_t>(
          llvm::PowerOf2Ceil(llvm::divideCeilSigned(extent, most)));
      return llvm::divideCeilSigned(extent, tiles * width);
    };
    int64_t squares = countVectors(extents[*rowLoop], cost::kTransposedRows);
    vectors = countVectors(extents[loop], cost::kTransposedColumns);
    auto countTiles = [&] {
      return countPoints(space, ~loopBit(loop) & ~loopBit(*rowLoop)) *
             llvm::divideCeilSigned(extents[*rowLoop], squares * width) *
             llvm::divideCeilSigned(extents[loop], vectors * width);
    };
    while (countTiles() < wanted && squares * vectors > 1) {
      int64_t &longer = squares >= vectors ? squares : vectors;
      longer = llvm::divideCeilSigned(longer, 2);
    }
    rows = squares * width;
  }

  NestOp nest;
  const PlanContext &context;
  Variance variance;
  Sizes space;
  /// The estimates of those.
  SmallVector<int64_t> extents;
  int64_t width;
  size_t numReductions;
  std::optional<unsigned> vectorLoop, rowLoop;
  int64_t vectors = 1, rows = 1;
};
} // namespace

double kernel::estimateAsMap(NestOp nest, const PlanContext &context) {
  return MapPlanner(nest, context).estimate();
}

void kernel::scheduleMap(NestOp nest, const PlanContext &context) {
  MapPlanner(nest, context).run();
}
