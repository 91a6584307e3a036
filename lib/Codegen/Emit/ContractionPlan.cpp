//===- ContractionPlan.cpp - How to tile a contraction --------------------===//

#include "Codegen/Emit/ContractionPlan.h"

#include "Codegen/Emit/Emitters.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

#include <numeric>

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Two FMA units, with a latency of up to five cycles.
constexpr double kFmasPerCycle = 2;
constexpr double kFmaLatency = 5;
/// Loads that are whole pages apart compete for one set of L1.
constexpr int64_t kPageBytes = 4096;
constexpr double kConflictCycles = 11;
/// Each row of a tile is a stream of loads to keep track of.
constexpr int64_t kMaxRows = 14;
/// Rows that repay copying a panel of B, and that make its cost small.
constexpr int64_t kRowsToPack = 32;
constexpr int64_t kRowsToAmortize = 256;
/// The same for A, in vectors of columns.
constexpr int64_t kVectorsToPack = 8;
constexpr int64_t kVectorsToAmortize = 32;

/// The loads that `value` is computed from.
static SmallVector<LoadOp> findLoads(NestOp nest, Value value) {
  SetVector<Operation *> slice;
  SmallVector<LoadOp> loads;
  slice.insert(value.getDefiningOp());
  for (size_t next = 0; next < slice.size(); ++next) {
    if (auto load = dyn_cast<LoadOp>(slice[next]))
      loads.push_back(load);
    for (Value operand : slice[next]->getOperands())
      if (operand.getParentBlock() == nest.getBody())
        slice.insert(operand.getDefiningOp());
  }
  return loads;
}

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
  Planner(const Target &target, Numerics numerics, NestOp nest,
          const Variance &variance, ReduceOp reduce, Value a, Value b,
          unsigned columnLoop)
      : target(target), numerics(numerics), nest(nest), variance(variance),
        extents(nest.getExtents()), loadsOfA(findLoads(nest, a)),
        loadsOfB(findLoads(nest, b)), plan(extents) {
    plan.reduce = reduce;
    plan.a = a;
    plan.b = b;
    plan.columnLoop = columnLoop;
    plan.width = getVectorWidth(nest, target);
    classifyLoops();
    double perStep = chooseTile();
    choosePackingOfB();
    if (choosePackingOfA())
      perStep = chooseTile();
    // A band of whole cache lines is whole vectors too.
    plan.band = plan.packsAlongRows()
                    ? std::lcm(plan.rows,
                               kBufferAlignment / getStorageBytes(a.getType()))
                    : plan.rows;
    tileCycles = estimateTileCycles(perStep);
    plan.cycles = tileCycles + estimatePackingCycles();
  }

  double getCycles(PackedAhead isPackedAhead) const {
    return isPackedAhead && isPackedAhead(plan) ? tileCycles : plan.cycles;
  }

  /// Whether this is a set of dot products along B's rows, with nothing to
  /// reuse.
  bool isDotProduct() const {
    return plan.rowLoops.empty() && !isContiguous(loadsOfB, plan.columnLoop);
  }

  ContractionPlan finish() {
    if (plan.packsB) {
      choosePanels();
      bool hasVectors = llvm::is_contained(
          {plan.transposedLoop, plan.packedLoopOfA}, plan.depthLoops.back());
      plan.chunks.limit(plan.depthLoops, getPanelDepth(),
                        hasVectors ? plan.width : 1);
    }
    // A chunk that is cut across the transposed loop must hold whole tiles.
    if (plan.transposedLoop && plan.transposedLoop != plan.depthLoops.back() &&
        plan.chunks.getSize(*plan.transposedLoop) !=
            extents[*plan.transposedLoop])
      plan.transposedLoop = std::nullopt;
    chooseTaskRows();
    return std::move(plan);
  }

private:
  bool isContiguous(ArrayRef<LoadOp> loads, unsigned loop) const {
    return llvm::all_of(loads, [&](LoadOp load) {
      return estimateLoadCycles(load.getStrides()[loop], plan.width) == 1 &&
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
      int64_t stride = std::abs(load.getStrides()[plan.depthLoops.back()]);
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
    return target.l2CacheBytes / 2 / std::max(bytesOfB, getAlignmentOfSteps());
  }

  void classifyLoops() {
    for (unsigned loop : llvm::seq(nest.getNumLoops())) {
      if (loop >= nest.getNumParallel())
        plan.depthLoops.push_back(loop);
      else if (!(variance.of(plan.b) & loopBit(loop)))
        plan.rowLoops.push_back(loop);
      else if (loop != plan.columnLoop)
        plan.batchLoops.push_back(loop);
    }
    // Tile the innermost row loop that can fill a tile, or else the longest.
    if (!plan.rowLoops.empty()) {
      unsigned *tiled = plan.rowLoops.begin();
      for (unsigned &loop : plan.rowLoops)
        if (extents[loop] >= std::min(extents[*tiled], kMaxRows))
          tiled = &loop;
      std::rotate(tiled, tiled + 1, plan.rowLoops.end());
    }
    // Walk the depth in the order in which the larger operand lies in memory.
    auto loads = llvm::to_vector(llvm::concat<LoadOp>(loadsOfA, loadsOfB));
    if (numerics == Numerics::Fast && !loads.empty()) {
      ArrayRef<int64_t> strides =
          llvm::max_element(loads, [](LoadOp x, LoadOp y) {
            return countBytes(x.getTensor()) < countBytes(y.getTensor());
          })->getStrides();
      llvm::stable_sort(plan.depthLoops, [&](unsigned x, unsigned y) {
        return std::abs(strides[x]) > std::abs(strides[y]);
      });
    }
  }

  /// The cycles of one step in depth, for all tiles of one row loop.
  double estimateStep(int64_t rows, int64_t vectors) const {
    // A load is cheap, unless the caches are busy with a large operand.
    double loadCycles = hasLargeA() ? 0.3 : 0.05;
    auto forTile = [&](int64_t r, int64_t v) {
      if (r == 0 || v == 0)
        return 0.0;
      auto fmas = static_cast<double>(r * v),
           loads = static_cast<double>(r + v);
      // B streams from L2, at a vector every other cycle.
      return std::max({fmas / kFmasPerCycle, loads / 2, kFmaLatency,
                       2.0 * static_cast<double>(v),
                       estimateConflictCycles()}) +
             (loadCycles * loads);
    };
    int64_t allRows = plan.rowLoops.empty() ? 1 : extents[plan.rowLoops.back()];
    int64_t allVectors = countColumnVectors();
    auto forPanel = [&](int64_t v) {
      int64_t fullTiles = allRows / rows;
      return (static_cast<double>(fullTiles) * forTile(rows, v)) +
             forTile(allRows % rows, v);
    };
    int64_t fullPanels = allVectors / vectors;
    return (static_cast<double>(fullPanels) * forPanel(vectors)) +
           forPanel(allVectors % vectors);
  }

  double chooseTile() {
    int64_t allRows = plan.rowLoops.empty() ? 1 : extents[plan.rowLoops.back()];
    int64_t allVectors = countColumnVectors();
    // One register holds A, and without FMA another holds the product.
    bool fuses = numerics == Numerics::Fast && target.hasFma;
    int64_t registers = target.vectorRegisters - (fuses ? 1 : 2);
    double best = std::numeric_limits<double>::infinity();
    for (int64_t rows = 1; rows <= std::min(allRows, kMaxRows); ++rows) {
      for (int64_t vectors = 1;
           vectors <= allVectors && (rows + 1) * vectors <= registers;
           ++vectors) {
        // Every remainder is another loop nest to compile.
        double cycles = estimateStep(rows, vectors) *
                        (allRows % rows == 0 ? 1 : 1.01) *
                        (allVectors % vectors == 0 ? 1 : 1.02);
        if (cycles < best) {
          best = cycles;
          plan.rows = rows;
          plan.vectors = vectors;
        }
      }
    }
    return best;
  }

  void choosePackingOfB() {
    int64_t reuse = plan.tasks.getNumPoints(plan.rowLoops);
    if (!isContiguous(loadsOfB, plan.columnLoop)) {
      plan.packsB = true;
      for (unsigned loop : plan.depthLoops)
        if (isContiguous(loadsOfB, loop) && 2 * extents[loop] >= plan.width)
          plan.transposedLoop = loop;
      return;
    }
    // A panel that is dense already, or that fits L1 as it lies, stays there.
    auto load = plan.b.getDefiningOp<LoadOp>();
    bool isDense =
        load && plan.getColumns() >= extents[plan.columnLoop] &&
        load.getStrides()[plan.depthLoops.back()] <= plan.getColumns() &&
        plan.tasks.getNumPoints(plan.depthLoops) <= getPanelDepth();
    plan.packsB = !isDense && reuse >= (load ? kRowsToPack : 2 * plan.rows);
  }

  /// Packs A if a step would wait for it, and there are columns to repay that.
  bool choosePackingOfA() {
    bool waits = estimateConflictCycles() * kFmasPerCycle >
                 static_cast<double>(plan.rows * plan.vectors);
    if (!plan.packsB || plan.rowLoops.empty() ||
        countColumnVectors() < kVectorsToPack ||
        (!waits && isa<LoadOp>(plan.a.getDefiningOp())))
      return false;
    for (unsigned loop : {plan.depthLoops.back(), plan.rowLoops.back()})
      if (isContiguous(loadsOfA, loop) && extents[loop] >= plan.width)
        plan.packedLoopOfA = loop;
    return plan.packedLoopOfA.has_value();
  }

  /// Whether A is too large to wait in the threads' caches for the next panel.
  bool hasLargeA() const {
    int64_t elements = plan.tasks.getNumPoints(plan.rowLoops) *
                       plan.tasks.getNumPoints(plan.depthLoops);
    return std::min(countBytes(loadsOfA),
                    elements * getStorageBytes(plan.a.getType())) >
           2 * target.l2CacheBytes;
  }

  /// Takes several panels at once if A is costly to pass over again. An A that
  /// streams through L2 leaves them only a quarter of it.
  void choosePanels() {
    int64_t vectors = 0;
    if (plan.packedLoopOfA)
      vectors = kVectorsToAmortize;
    else if (hasLargeA())
      vectors = std::min(kVectorsToPack,
                         target.l2CacheBytes / 4 / getVectorBytes() /
                             plan.tasks.getNumPoints(plan.depthLoops));
    if (vectors < 2 * plan.vectors)
      return;
    // A power of two of equal groups shares evenly among threads.
    int64_t all = llvm::divideCeilSigned(countColumnVectors(), plan.vectors);
    auto groups = static_cast<int64_t>(llvm::PowerOf2Ceil(
        llvm::divideCeilSigned(all, vectors / plan.vectors)));
    plan.panels = llvm::divideCeilSigned(all, groups);
  }

  /// Each task of some rows packs or fetches its columns of B anew, unless a
  /// loop keeps all of B in every thread's cache.
  void chooseTaskRows() {
    if (plan.packsB) {
      plan.taskRows = kRowsToAmortize * (hasLargeA() ? 2 : 1);
    } else if (nest->getParentOfType<LoopLikeOpInterface>() &&
               2 * countBytes(loadsOfB) <= target.l2CacheBytes) {
      plan.taskRows = plan.rows;
      plan.lateLoops = ~variance.of(plan.a);
    } else {
      plan.taskRows = kRowsToPack;
    }
  }

  double count(ArrayRef<unsigned> loops) const {
    return static_cast<double>(plan.tasks.getNumPoints(loops));
  }

  double estimatePackingCycles() const {
    if (!plan.packsB)
      return 0;
    double each = 0;
    for (LoadOp load : loadsOfB)
      each += plan.transposedLoop
                  ? kTransposedLoadCycles
                  : estimateLoadCycles(load.getStrides()[plan.columnLoop],
                                       plan.width);
    return each * count(plan.batchLoops) * count(plan.depthLoops) *
           static_cast<double>(countColumnVectors());
  }

  double estimateTileCycles(double perStep) {
    double rows = count(plan.rowLoops);
    auto vectors = static_cast<double>(countColumnVectors());
    double total = perStep * count(plan.depthLoops) * rows /
                   count(ArrayRef(plan.rowLoops).take_back());
    for (Operation &op : *nest.getBody()) {
      if (variance.isInner(&op))
        continue;
      double each = 0.5 * static_cast<double>(estimateInstructions(&op));
      if (auto store = dyn_cast<StoreOp>(op))
        each = estimateStoreCycles(store.getStrides()[plan.columnLoop],
                                   plan.width);
      else if (auto load = dyn_cast<LoadOp>(op))
        each =
            estimateLoadCycles(load.getStrides()[plan.columnLoop], plan.width);
      total += each * rows * vectors;
    }
    return total * count(plan.batchLoops);
  }

  const Target &target;
  Numerics numerics;
  NestOp nest;
  const Variance &variance;
  ArrayRef<int64_t> extents;
  SmallVector<LoadOp> loadsOfA, loadsOfB;
  ContractionPlan plan;
  double tileCycles = 0;
};
} // namespace

std::optional<ContractionPlan>
ContractionPlan::choose(NestOp nest, const Variance &variance,
                        const Target &target, Numerics numerics,
                        PackedAhead isPackedAhead) {
  std::optional<Contraction> contraction = Contraction::match(nest, variance);
  if (!contraction || getVectorWidth(nest, target) == 1)
    return std::nullopt;
  std::optional<Planner> best;
  for (unsigned loop : llvm::seq(nest.getNumParallel())) {
    auto [a, b] = contraction->factors;
    if (variance.of(a) & loopBit(loop))
      std::swap(a, b);
    if ((variance.of(a) & loopBit(loop)) || !(variance.of(b) & loopBit(loop)))
      continue;
    Planner planner(target, numerics, nest, variance, contraction->reduce, a, b,
                    loop);
    if (!best ||
        planner.getCycles(isPackedAhead) <= best->getCycles(isPackedAhead))
      best.emplace(std::move(planner));
  }
  if (!best || (best->isDotProduct() && numerics == Numerics::Fast))
    return std::nullopt;
  return best->finish();
}

void ContractionPlan::cutTasks(int64_t wanted) {
  auto cutRows = [&](int64_t pieces) {
    for (unsigned loop : rowLoops)
      tasks.cutTowards(loop, pieces, loop == rowLoops.back() ? band : 1);
  };
  for (unsigned loop : batchLoops)
    if (!(lateLoops & loopBit(loop)))
      tasks.cutTowards(loop, wanted);

  // Rows go first, as in the kernels around this one, so that a thread finds
  // them in its own cache.
  auto rowPieces = static_cast<int64_t>(llvm::bit_floor(static_cast<uint64_t>(
      std::max<int64_t>(1, tasks.getNumPoints(rowLoops) / taskRows))));
  cutRows(std::min(wanted, tasks.getNumPieces() * rowPieces));
  if (chunks.getNumPieces() > 1)
    tasks.limit(rowLoops, 2 * kRowsToAmortize, band);
  for (unsigned loop : batchLoops)
    if (lateLoops & loopBit(loop))
      tasks.cutTowards(loop, wanted);
  tasks.cutTowards(columnLoop, wanted, panels * getColumns());
  // However few the rows, two threads get about equal shares.
  cutRows(std::min<int64_t>(wanted, tasks.getNumPieces() % 2 == 0 ? 2 : 4));
}
