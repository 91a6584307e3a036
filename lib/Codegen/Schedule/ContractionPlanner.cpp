//===- ContractionPlanner.cpp - How to tile a contraction -----------------===//

#include "Codegen/Schedule/Planners.h"

#include "Codegen/CostModel.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

#include <numeric>

using namespace mlir;
using namespace topos;
using namespace topos::kernel;
using namespace topos::kernel::cost;

static int64_t countBytes(ArrayRef<LoadOp> loads) {
  int64_t bytes = 0;
  for (LoadOp load : loads)
    bytes += countBytes(load.getTensor());
  return bytes;
}

namespace {
/// Plans a contraction for one choice of column loop.
class Planner {
public:
  Planner(const PlanContext &context, NestOp nest, const Variance &variance,
          const ContractionSchedule &start, bool keepsTile)
      : context(context), target(context.target), nest(nest),
        variance(variance), extents(estimate(nest.getExtents())), plan(start),
        keepsTile(keepsTile), loadsOfA(findLoads(nest, plan.a)),
        loadsOfB(findLoads(nest, plan.b)),
        hasVectorsOfA(variance.of(plan.a) & loopBit(plan.columnLoop)) {
    plan.usesFma = context.numerics == Numerics::Fast && target.hasFma;
    if (!keepsTile) {
      // A narrower register needs no mask, which is slow in a store.
      plan.width = context.getVectorWidth(nest);
      while (plan.width >= 2 * std::max(extents[plan.columnLoop], kMinLanes))
        plan.width /= 2;
      chooseRowLoop();
    }
    orderDepthLoops();
    plan.usesSquares = suitsSquares();
    plan.usesMatrices = suitsMatrices();
    chooseTile();
    choosePackingOfB();
    if (choosePackingOfA())
      chooseTile();
    // A band of whole cache lines is whole vectors too.
    plan.band = plan.packsAlongRows()
                    ? std::lcm(plan.rows, kBufferAlignment /
                                              getStorageBytes(plan.a.getType()))
                    : plan.rows;
    tileCycles =
        estimateTileCycles(estimateStep(plan.rows, plan.vectors, kLoadCycles));
    cycles = tileCycles + estimatePackingCycles();
  }

  double getCycles(PackedAhead isPackedAhead) const {
    return isPackedAhead && isPackedAhead(plan) ? tileCycles : cycles;
  }

  /// Whether this is a set of dot products along B's rows, with nothing to
  /// reuse.
  bool isDotProduct() const {
    return plan.rowLoops.empty() && !isContiguous(loadsOfB, plan.columnLoop);
  }

  bool hasShortColumns() const {
    return extents[plan.columnLoop] < context.getVectorWidth(nest);
  }

  /// Whether every row would gather its vectors of A.
  bool gathersA() const {
    return hasVectorsOfA && !isContiguous(loadsOfA, plan.columnLoop);
  }

  ContractionSchedule finish() {
    if (plan.packsB)
      choosePanels();
    if (plan.packsB && !isUpdate(nest)) {
      bool hasVectors = llvm::is_contained(
          {plan.transposedLoop, plan.packedLoopOfA}, plan.depthLoops.back());
      plan.chunks.limit(plan.depthLoops, getPanelDepth(),
                        hasVectors ? plan.width : plan.getStepsAtOnce());
    }
    if (!plan.packsB && hasVectorsOfA)
      chunkVectorsOfA();
    // A chunk that is cut across the transposed loop must hold whole tiles.
    if (plan.transposedLoop && plan.transposedLoop != plan.depthLoops.back() &&
        plan.chunks.isCut(*plan.transposedLoop))
      plan.transposedLoop = std::nullopt;
    int64_t epilogue = 0;
    for (Operation &op : *nest.getBody())
      if (!variance.isInner(&op) && op.getNumResults() != 0 &&
          variance.of(op.getResult(0)))
        epilogue += countInstructions(&op);
    plan.loopsEpilogue = plan.usesMatrices || epilogue > kMaxUnrolledEpilogue;
    cutTasks(context.countTasks(nest, cycles));
    return std::move(plan);
  }

private:
  bool isContiguous(ArrayRef<LoadOp> loads, unsigned loop,
                    bool eitherWay = false) const {
    return llvm::all_of(loads, [&](LoadOp load) {
      Size stride = load.getStrides()[loop];
      return (stride == 0 || stride == 1 || (eitherWay && stride == -1)) &&
             !(variance.of(load.getOffset()) & loopBit(loop));
    });
  }

  int64_t getVectorBytes() {
    return plan.width * getStorageBytes(plan.b.getType());
  }

  int64_t countColumnVectors() const {
    return llvm::divideCeilSigned(extents[plan.columnLoop], plan.width);
  }

  /// The largest power of two, up to a page, that divides the bytes from one
  /// step of A to the next. A can use one in so many bytes of a cache.
  int64_t getAlignmentOfSteps() const {
    if (plan.packedLoopOfA)
      return 0;
    int64_t alignment = 0;
    for (LoadOp load : loadsOfA) {
      Size step = load.getStrides()[plan.depthLoops.back()];
      // Extents are often powers of two.
      int64_t stride =
          step.isStatic() ? std::abs(step.getStatic()) : kPageBytes;
      alignment = std::max(alignment, (stride & -stride) *
                                          getStorageBytes(load.getType()));
    }
    return std::min(kPageBytes, alignment);
  }

  /// The least cycles that a step takes to read A.
  double estimateConflictCycles() const {
    return kConflictCycles * static_cast<double>(getAlignmentOfSteps()) /
           kPageBytes;
  }

  /// The steps in depth of the panels that leave room in L2 for A and C.
  int64_t getPanelDepth() {
    int64_t bytesOfB =
        std::max<int64_t>(plan.panels, 2) * plan.vectors * getVectorBytes();
    if (isNarrow() && !isContiguous(loadsOfA, plan.depthLoops.back()))
      return kNarrowChunkDepth;
    return getCacheRoom(target) / std::max(bytesOfB, getAlignmentOfSteps());
  }

  /// The steps of `loop` that one tile or one vector may take together.
  int64_t countTileable(unsigned loop) const {
    return (getRangedLoops(nest) & loopBit(loop)) ? 1 : extents[loop];
  }

  /// Tiles the innermost row loop that can fill a tile, or else the longest.
  void chooseRowLoop() {
    if (plan.rowLoops.empty())
      return;
    unsigned *tiled = plan.rowLoops.begin();
    for (unsigned &loop : plan.rowLoops)
      if (countTileable(loop) >= std::min(countTileable(*tiled), kMaxRows))
        tiled = &loop;
    std::rotate(tiled, tiled + 1, plan.rowLoops.end());
  }

  /// Walks the depth in the order in which the larger operand lies in memory. A
  /// B that is packed from whole rows suits any order.
  void orderDepthLoops() {
    SmallVector<LoadOp> loads = loadsOfA;
    if (plan.tasks.getNumPoints(plan.rowLoops) < kRowsToPack ||
        !isContiguous(loadsOfB, plan.columnLoop) ||
        llvm::none_of(plan.depthLoops, [&](unsigned loop) {
          return isContiguous(loadsOfA, loop);
        }))
      llvm::append_range(loads, loadsOfB);
    if (context.numerics == Numerics::Fast && !loads.empty()) {
      SmallVector<int64_t> strides = estimate(
          llvm::max_element(loads, [](LoadOp x, LoadOp y) {
            return countBytes(x.getTensor()) < countBytes(y.getTensor());
          })->getStrides());
      llvm::stable_sort(plan.depthLoops, [&](unsigned x, unsigned y) {
        return std::abs(strides[x]) > std::abs(strides[y]);
      });
    }
  }

  /// Whether whole runs of `steps` dots could be taken for several rows.
  bool hasRunsOfDots(int64_t steps) {
    return plan.a.getType().isInteger() && isStatic(nest) && !hasVectorsOfA &&
           !findRange(nest) && !plan.rowLoops.empty() &&
           extents[plan.depthLoops.back()] % steps == 0;
  }

  /// Whether one load can fetch the two steps of a row that a square needs.
  bool suitsSquares() {
    return target.hasSquareDots && hasRunsOfDots(2) &&
           plan.width == kMinLanes &&
           isContiguous(loadsOfA, plan.depthLoops.back());
  }

  bool suitsMatrices() {
    return target.hasMatrixDots && hasRunsOfDots(kMatrixSide) &&
           plan.width == kMatrixSide &&
           extents[plan.rowLoops.back()] >= kMinMatrixRows &&
           plan.vectors <= kMatricesPerSide && !plan.stacksRows() &&
           findLoopOfA();
  }

  /// No height of a tile divides such rows better than another.
  bool hasDynamicRows() const {
    return !plan.chunks.isBounded(ArrayRef(plan.rowLoops).take_back());
  }

  /// The cycles of one step in depth, for all tiles of one row loop.
  double estimateStep(int64_t rows, int64_t vectors, double loadCycles) const {
    auto forTile = [&](int64_t r, int64_t v) {
      if (r == 0 || v == 0)
        return 0.0;
      if (plan.usesMatrices)
        return kMatrixStepCycles *
               static_cast<double>(llvm::divideCeilSigned(r, kMatrixSide) * v);
      auto fmas = static_cast<double>(r * v),
           loads = static_cast<double>((hasVectorsOfA ? r * v : r) + v);
      return std::max({std::max(fmas, loads) * kInstructionCycles, kFmaLatency,
                       kStreamedLoadCycles * static_cast<double>(v),
                       estimateConflictCycles()}) +
             (loadCycles * loads);
    };
    int64_t length = plan.rowLoops.empty() ? 1 : extents[plan.rowLoops.back()];
    // A tile of two row loops takes several runs of the last.
    int64_t allRows =
        plan.rowLoops.size() > 1 ? std::max(length, rows) : length;
    if (hasDynamicRows())
      allRows = static_cast<int64_t>(llvm::alignTo(allRows, rows));
    int64_t allVectors = countColumnVectors();
    auto forPanel = [&](int64_t v) {
      int64_t fullTiles = allRows / rows;
      return (static_cast<double>(fullTiles) * forTile(rows, v)) +
             forTile(allRows % rows, v);
    };
    int64_t fullPanels = allVectors / vectors;
    return ((static_cast<double>(fullPanels) * forPanel(vectors)) +
            forPanel(allVectors % vectors)) *
           (static_cast<double>(length) / static_cast<double>(allRows));
  }

  /// The heights that a tile may have. It takes two short row loops whole, if
  /// one has too few accumulators to keep both vector units busy, or if only
  /// more rows save loads.
  SmallVector<int64_t> listHeights(int64_t allRows, int64_t side) {
    SmallVector<int64_t> heights;
    for (int64_t rows = side; rows <= std::min(allRows, kMaxRows); rows += side)
      heights.push_back(rows);
    int64_t stacked =
        plan.tasks.getNumPoints(ArrayRef(plan.rowLoops).take_back(2));
    auto accumulators = static_cast<double>(allRows * countColumnVectors());
    if (plan.rowLoops.size() > 1 && stacked <= kMaxRows && side == 1 &&
        !findRange(nest) &&
        (hasVectorsOfA || kInstructionCycles * accumulators < kFmaLatency))
      heights.push_back(stacked);
    return heights;
  }

  void chooseTile() {
    if (keepsTile)
      return;
    double loadCycles = hasLargeA() ? kBusyLoadCycles : kLoadCycles;
    int64_t allRows =
        plan.rowLoops.empty() ? 1 : countTileable(plan.rowLoops.back());
    int64_t allVectors = countColumnVectors();
    if (plan.usesMatrices) {
      plan.rows = std::min(allRows, kMatricesPerSide * kMatrixSide);
      plan.vectors = std::min(allVectors, kMatricesPerSide);
      return;
    }
    // One register holds A, and without FMA another holds the product.
    int64_t registers = target.vectorRegisters - (plan.usesFma ? 1 : 2);
    double best = std::numeric_limits<double>::infinity();
    // A square has two rows, and two steps of B.
    int64_t side = plan.usesSquares ? 2 : 1;
    for (int64_t rows : listHeights(allRows, side)) {
      for (int64_t vectors = 1;
           vectors <= allVectors && (rows + side) * vectors <= registers;
           ++vectors) {
        double step =
            estimateStep(rows, vectors, loadCycles) *
            (allRows % rows == 0 || hasDynamicRows() ? 1 : kRowRemainder) *
            (allVectors % vectors == 0 ? 1 : kColumnRemainder);
        if (step < best) {
          best = step;
          plan.rows = rows;
          plan.vectors = vectors;
        }
      }
    }
  }

  void choosePackingOfB() {
    // An update has no chunks, and a panel of all its depth would fit no
    // scratch.
    if (isUpdate(nest) && !plan.chunks.isBounded(plan.depthLoops))
      return;
    int64_t reuse = plan.tasks.getNumPoints(plan.rowLoops);
    if (!isContiguous(loadsOfB, plan.columnLoop)) {
      plan.packsB = true;
      for (unsigned loop : plan.depthLoops)
        if (isContiguous(loadsOfB, loop, /*eitherWay=*/true) &&
            countTileable(loop) > 1 &&
            repaysTransposing(extents[loop], plan.width))
          plan.transposedLoop = loop;
      return;
    }
    // A panel that is dense already, or that fits L1 as it lies, stays there.
    auto load = plan.b.getDefiningOp<LoadOp>();
    bool isDense = load && plan.getColumns() >= extents[plan.columnLoop] &&
                   load.getStrides()[plan.depthLoops.back()].estimate() <=
                       plan.getColumns() &&
                   plan.tasks.getNumPoints(plan.depthLoops) <= getPanelDepth();
    // Chunks keep it there with A, where both are read along a long depth.
    bool waitsForChunks = load && hasVectorsOfA && !isUpdate(nest) &&
                          plan.tasks.getNumPoints(plan.depthLoops) > 2 * reuse;
    plan.packsB = plan.usesMatrices ||
                  (!isDense && !waitsForChunks &&
                   reuse >= (load ? kRowsToPack : kTilesToPack * plan.rows));
  }

  /// The loop along which A could be read in vectors, to be packed.
  std::optional<unsigned> findLoopOfA() const {
    for (unsigned loop : {plan.rowLoops.back(), plan.depthLoops.back()})
      if (isContiguous(loadsOfA, loop) && countTileable(loop) >= plan.width)
        return loop;
    return std::nullopt;
  }

  /// Packs A if a step would wait for it, and there are columns to repay that.
  bool choosePackingOfA() {
    bool waits =
        estimateConflictCycles() >
        kInstructionCycles * static_cast<double>(plan.rows * plan.vectors);
    bool repays = plan.packsB && !plan.rowLoops.empty() && !hasVectorsOfA &&
                  !plan.usesSquares && !plan.stacksRows() &&
                  countColumnVectors() >= kVectorsToPack &&
                  (waits || !isa<LoadOp>(plan.a.getDefiningOp()));
    if (repays || plan.usesMatrices)
      plan.packedLoopOfA = findLoopOfA();
    return plan.packedLoopOfA.has_value();
  }

  /// Whether A is too large to wait in cache for the next panel.
  bool hasLargeA() const {
    int64_t elements = plan.tasks.getNumPoints(plan.rowLoops) *
                       plan.tasks.getNumPoints(plan.depthLoops);
    return streams(target,
                   std::min(countBytes(loadsOfA),
                            elements * getStorageBytes(plan.a.getType())));
  }

  /// Whether all the columns are worth one pass over A, in short chunks.
  bool isNarrow() const {
    return countColumnVectors() <= kVectorsToPack &&
           !staysInCache(target, countBytes(loadsOfA));
  }

  /// Whether a tile is done so soon that its loads and stores of C count, and
  /// there are rows to cut tasks from. The steps of a loop find C in cache.
  bool isShallow() const {
    return plan.tasks.getNumPoints(plan.depthLoops) <= kMaxShallowDepth &&
           plan.tasks.getNumPoints(plan.rowLoops) >= kMaxTaskRows &&
           !nest->getParentOfType<LoopLikeOpInterface>();
  }

  /// Takes several panels at once if A is costly to pass over again, or to walk
  /// C along its rows. What streams through L2 leaves them only half of the
  /// room.
  void choosePanels() {
    int64_t vectors = 0;
    if (plan.packedLoopOfA || hasVectorsOfA)
      vectors = kVectorsToAmortize;
    else if (isNarrow())
      vectors = countColumnVectors() + plan.vectors;
    else if (hasLargeA() || isShallow())
      vectors = std::min(isShallow() ? kVectorsToAmortize : kVectorsToPack,
                         getCacheRoom(target) / 2 / getVectorBytes() /
                             plan.tasks.getNumPoints(plan.depthLoops));
    if (vectors < 2 * plan.vectors)
      return;
    // A power of two of equal groups shares evenly among threads.
    int64_t all = llvm::divideCeilSigned(countColumnVectors(), plan.vectors);
    auto groups = static_cast<int64_t>(llvm::PowerOf2Ceil(
        llvm::divideCeilSigned(all, vectors / plan.vectors)));
    plan.panels = llvm::divideCeilSigned(all, groups);
  }

  /// Where both factors are loaded as vectors, L2 cannot keep up with the
  /// loads. All tiles then take a few steps of the depth while those are in L1.
  void chunkVectorsOfA() {
    int64_t rowBytes =
        std::min(countColumnVectors(), kVectorsToAmortize) * getVectorBytes();
    // The sums that wait between two chunks should not outweigh one.
    int64_t allRows = plan.tasks.getNumPoints(plan.rowLoops);
    int64_t steps = std::max({kMinChunkRows, kChunkBytes / rowBytes, allRows});
    bool hasSeveralTiles =
        allRows > plan.rows ||
        (plan.stacksRows() && countColumnVectors() > plan.vectors);
    if (isUpdate(nest) || findRange(nest) || !hasSeveralTiles ||
        plan.tasks.getNumPoints(plan.depthLoops) <= 2 * steps)
      return;
    choosePanels();
    plan.chunks.limit(plan.depthLoops, steps);
  }

  /// Cuts the result into about `wanted` tasks.
  void cutTasks(int64_t wanted) {
    // Each task of some rows packs or fetches its columns of B anew, unless a
    // loop keeps all of B in every core's cache.
    int64_t leastRows = kRowsToPack;
    LoopSet cutAfterRows = 0;
    if (plan.packsB) {
      leastRows = hasLargeA() ? kMaxTaskRows : kRowsToAmortize;
    } else if (nest->getParentOfType<LoopLikeOpInterface>() &&
               staysInCache(target, countBytes(loadsOfB))) {
      leastRows = plan.rows;
      cutAfterRows = ~variance.of(plan.a);
    }
    Grid &tasks = plan.tasks;
    LoopSet parallel = getParallelLoops(nest);
    auto cutRows = [&](int64_t pieces) {
      for (unsigned loop :
           ArrayRef(plan.rowLoops).drop_back(plan.stacksRows() ? 2 : 0))
        if (parallel & loopBit(loop))
          tasks.cutTowards(loop, std::min(pieces, wanted),
                           loop == plan.rowLoops.back() ? plan.band : 1);
    };
    auto cutBatch = [&](LoopSet loops) {
      for (unsigned loop : plan.batchLoops)
        if (loops & parallel & loopBit(loop))
          tasks.cutTowards(loop, wanted);
    };

    cutBatch(~cutAfterRows);
    // Rows go first, as in the kernels around this one, so that a core finds
    // them in its own cache.
    auto rowPieces = static_cast<int64_t>(llvm::bit_floor(static_cast<uint64_t>(
        std::max<int64_t>(1, tasks.getNumPoints(plan.rowLoops) / leastRows))));
    cutRows(tasks.getNumPieces() * rowPieces);
    if (plan.isChunked())
      tasks.limit(plan.rowLoops, kMaxTaskRows, plan.band);
    cutBatch(cutAfterRows);
    tasks.cutTowards(plan.columnLoop, wanted, plan.panels * plan.getColumns());
    // However few the rows, the cores get about equal shares.
    cutRows(target.cores * (tasks.getNumPieces() % target.cores == 0 ? 1 : 2));
    boundTasks(nest, tasks, cycles, [&](unsigned loop) {
      if (loop == plan.columnLoop)
        return plan.panels * plan.getColumns();
      return llvm::is_contained(ArrayRef(plan.rowLoops).take_back(), loop)
                 ? plan.band
                 : 1;
    });
  }

  double count(ArrayRef<unsigned> loops) const {
    return static_cast<double>(plan.tasks.getNumPoints(loops));
  }

  double estimatePackingCycles() const {
    if (!plan.packsB)
      return 0;
    double each = 0;
    for (LoadOp load : loadsOfB)
      each +=
          plan.transposedLoop
              ? kTransposeCycles
              : estimateLoad(load.getStrides()[plan.columnLoop], plan.width);
    return each * count(plan.batchLoops) * count(plan.depthLoops) *
           static_cast<double>(countColumnVectors());
  }

  double estimateTileCycles(double perStep) {
    double rows = count(plan.rowLoops);
    auto vectors = static_cast<double>(countColumnVectors());
    double total = perStep * count(plan.depthLoops) * rows /
                   count(ArrayRef(plan.rowLoops).take_back());
    for (Operation &op : *nest.getBody()) {
      if (variance.isInner(&op) && !isa<StoreOp>(op))
        continue;
      double each =
          kInstructionCycles * static_cast<double>(countInstructions(&op));
      if (auto store = dyn_cast<StoreOp>(op))
        each = estimateStore(store, plan.columnLoop, plan.width);
      else if (auto load = dyn_cast<LoadOp>(op))
        each = estimateLoad(load.getStrides()[plan.columnLoop], plan.width);
      total += each * rows * vectors;
    }
    return total * count(plan.batchLoops);
  }

  const PlanContext &context;
  const Target &target;
  NestOp nest;
  const Variance &variance;
  /// Estimates, where they are dynamic.
  SmallVector<int64_t> extents;
  ContractionSchedule plan;
  bool keepsTile;
  SmallVector<LoadOp> loadsOfA, loadsOfB;
  bool hasVectorsOfA;
  /// Estimates for one core, without the packing of B and with it.
  double tileCycles = 0, cycles = 0;
};
} // namespace

std::optional<ContractionSchedule>
kernel::planContraction(NestOp nest, const PlanContext &context,
                        PackedAhead isPackedAhead) {
  if (nest.getOrdered() == 0 || context.getVectorWidth(nest) == 1 ||
      (isUpdate(nest) && context.numerics == Numerics::Exact))
    return std::nullopt;
  Variance variance(nest);
  if (auto pinned = ContractionSchedule::read(nest, variance))
    return Planner(context, nest, variance, *pinned, /*keepsTile=*/true)
        .finish();
  std::optional<Planner> best;
  for (unsigned loop : llvm::seq(nest.getNumParallel())) {
    auto start = ContractionSchedule::get(nest, variance, loop);
    if (!start)
      continue;
    Planner planner(context, nest, variance, *start, /*keepsTile=*/false);
    if (planner.gathersA())
      continue;
    if (!best ||
        planner.getCycles(isPackedAhead) <= best->getCycles(isPackedAhead))
      best.emplace(std::move(planner));
  }
  if (!best || (best->isDotProduct() && context.numerics == Numerics::Fast))
    return std::nullopt;
  if (best->hasShortColumns() &&
      std::min(estimateAsMap(nest, context),
               estimateAsInnerProducts(nest, context)) <
          best->getCycles(isPackedAhead))
    return std::nullopt;
  return best->finish();
}
