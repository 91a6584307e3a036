//===- ChooseLayouts.cpp - Picks each temporary's contiguous axis ---------===//
//
// Only nests see a temporary, so its elements may lie in any order. Keeping the
// axis that its writer reads contiguously spares a transposition; this is what
// leaves images channels-last from one convolution to the next.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/Fusion/Temporaries.h"
#include "Codegen/IR/Copies.h"
#include "Codegen/IR/Reduction.h"

#define DEBUG_TYPE "topos-choose-layouts"

ALWAYS_ENABLED_STATISTIC(numChanged,
                         "Temporaries with another contiguous axis");
ALWAYS_ENABLED_STATISTIC(numCropped, "Temporaries cut down to what is read");
ALWAYS_ENABLED_STATISTIC(numCopied, "Tensors copied into another order");

namespace topos {
#define GEN_PASS_DEF_CHOOSELAYOUTSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

namespace {
/// The positions `0, stride, …` below `stride · extent` of a tensor.
struct Axis {
  Size stride;
  Size extent;
};
} // namespace

/// Moves `axis` last but for the `inner` elements, if every access can follow.
static void makeContiguous(const Temporary &temporary, const Axis &axis,
                           const Size &inner = 1) {
  Size outerStride = axis.stride * axis.extent;
  std::optional<Size> outer = temporary.size.divide(outerStride);
  std::optional<Size> between = axis.stride.divide(inner);
  if (!outer || !between || between == 1)
    return;
  Axes before{{*outer, axis.extent, *between, inner},
              {{outerStride, axis.stride, inner, inner != 1}}};
  Access after{{outerStride, inner, axis.extent * inner, 1}};

  // Split loops for all accesses first, since several may share a nest.
  SmallVector<AccessOpInterface> accesses = temporary.getAccesses();
  std::optional<SmallVector<LoopMap, 0>> places;
  if (succeeded(before.splitLoops(accesses)))
    places = before.locate(accesses);
  if (!places)
    return DECLINE(temporary.stores.front(), "an access could not follow");
  for (auto [op, place] : llvm::zip_equal(accesses, *places))
    op.setAccess(place.apply(after));
  LOG_AT(temporary.stores.front())
      << "the axis of stride " << axis.stride << " becomes contiguous";
  ++numChanged;
}

/// The loop along which `nest` reads the most elements contiguously.
static std::optional<unsigned> findContiguousLoop(NestOp nest,
                                                  Value ignored = {}) {
  SmallVector<int64_t> votes(nest.getNumLoops());
  Variance variance(nest);
  for (LoadOp load : nest.getOps<LoadOp>()) {
    // A vector that is broadcast suits either order: it is a scalar in the
    // other.
    LoopSet loops = variance.of(load);
    if (load.getTensor() == ignored ||
        (llvm::has_single_bit(loops) && nest.getNumLoops() > 1))
      continue;
    for (auto [loop, stride] : llvm::enumerate(load.getStrides()))
      if (stride == 1 &&
          nest.getExtents()[loop].estimate() >= cost::kMinVectorLoop)
        votes[loop] += countPoints(nest.getExtents(), loops);
  }
  const int64_t *best = llvm::max_element(votes);
  if (best == votes.end() || *best == 0)
    return std::nullopt;
  return best - votes.begin();
}

/// The axis of the tensor that `loop` walks in `op`. That may be longer than
/// the loop, as in padding, so the tensor's shape has the last word.
static std::optional<Axis> findAxis(AccessOpInterface op, unsigned loop,
                                    ArrayRef<Size> shape) {
  Axis axis{op.getAccess().strides[loop], getNest(op).getExtents()[loop]};
  if (!isLess(0, axis.stride))
    return std::nullopt;
  for (auto [stride, extent] :
       llvm::zip_equal(Access::rowMajor(shape).strides, shape))
    if (stride == axis.stride && extent.estimate() > axis.extent.estimate() &&
        !extent.divide(axis.extent))
      axis.extent = extent;
  return axis;
}

/// The rows of what a contraction's `store` writes, if `load` would have to
/// transpose them, and their factor lies along them: it is then as good a B as
/// the other. `wanted` is the loop along which the reader reads the rest.
static std::optional<Axis> findRowsForReader(StoreOp store, LoadOp load,
                                             std::optional<unsigned> wanted) {
  NestOp writer = getNest(store), reader = getNest(load);
  SmallVector<unsigned> stored =
      reader.getStore(0).getAccess().getLoopsByStride();
  if (reader.getOrdered() != 0 || stored.empty())
    return std::nullopt;
  Size stride = load.getStrides()[wanted.value_or(stored.front())];
  for (LoadOp factor : writer.getOps<LoadOp>())
    for (unsigned loop : llvm::seq(writer.getNumParallel()))
      if (isLess(0, stride) && stride != 1 &&
          store.getStrides()[loop] == stride &&
          factor.getStrides()[loop] == 1 &&
          writer.getExtents()[loop].estimate() >= cost::kMinSwappedRows)
        return Axis{stride, writer.getExtents()[loop]};
  return std::nullopt;
}

/// The axis that suits `load`, of what a contraction's `store` writes. Packing
/// makes any order of its columns as good as another.
static std::optional<Axis> findAxisForReader(StoreOp store, LoadOp load) {
  NestOp writer = getNest(store);
  SmallVector<unsigned> loops = store.getAccess().getLoopsByStride();
  if (loops.empty())
    return std::nullopt;
  Size columns = writer.getExtents()[loops.front()];
  NestOp reader = getNest(load);
  if (isContraction(reader))
    return std::nullopt;

  auto isWithinColumns = [&](unsigned loop) {
    Size span = load.getStrides()[loop] * reader.getExtents()[loop];
    return isLess(0, span) && columns.divide(span);
  };
  std::optional<unsigned> wanted = findContiguousLoop(reader, load.getTensor());
  if (std::optional<Axis> rows = findRowsForReader(store, load, wanted))
    return rows;
  if (!wanted && !findContiguousLoop(reader))
    for (unsigned loop : llvm::seq(reader.getNumLoops()))
      if (isWithinColumns(loop) &&
          reader.getExtents()[loop].estimate() >=
              (wanted ? reader.getExtents()[*wanted].estimate()
                      : cost::kMinVectorLoop))
        wanted = loop;
  if (!wanted || !isWithinColumns(*wanted))
    return std::nullopt;
  return Axis{load.getStrides()[*wanted], reader.getExtents()[*wanted]};
}

static void chooseLayout(StoreOp store) {
  std::optional<Temporary> temporary = Temporary::find(store);
  if (!temporary)
    return;
  // Of several parts, the largest that is no fill decides.
  std::optional<Axis> axis;
  int64_t most = 0;
  for (StoreOp part : temporary->stores) {
    int64_t points = countPoints(getNest(part).getExtents());
    if (std::optional<unsigned> loop = findContiguousLoop(getNest(part));
        loop && points > most) {
      axis = findAxis(part, *loop, temporary->shape);
      most = points;
    }
  }
  if (axis)
    makeContiguous(*temporary, *axis);
}

/// Gives an updating contraction its innermost parallel axis as columns.
static void chooseColumns(const Temporary &temporary, StoreOp store) {
  ArrayRef<Size> shape = temporary.shape;
  for (unsigned loop : store.getAccess().getLoopsByStride()) {
    if (loop >= getNest(store).getNumParallel())
      continue;
    // The loop may be a part of its axis, as the channels of one group are.
    Axis axis{store.getStrides()[loop], getNest(store).getExtents()[loop]};
    for (auto [stride, extent] :
         llvm::zip_equal(Access::rowMajor(shape).strides, shape))
      if (stride == axis.stride && extent.divide(axis.extent))
        axis.extent = extent;
    if (isLess(0, axis.stride))
      makeContiguous(temporary, axis);
    return;
  }
}

/// Lays groups of few columns side by side, if the larger factor has its groups
/// so. Returns whether it has.
static bool interleaveGroups(const Temporary &temporary, StoreOp store) {
  NestOp nest = getNest(store);
  Variance variance(nest);
  auto [a, b] = Contraction::match(nest, variance)->factors;
  if (countPoints(nest.getExtents(), variance.of(a)) <
      countPoints(nest.getExtents(), variance.of(b)))
    std::swap(a, b);
  auto load = a.getDefiningOp<LoadOp>();
  SmallVector<unsigned> loops;
  if (load)
    loops = load.getAccess().getLoopsByStride();
  llvm::erase_if(loops,
                 [&](unsigned loop) { return loop >= nest.getNumParallel(); });
  if (loops.size() < 2 || !(variance.of(b) & loopBit(loops.front())))
    return false;
  Sizes strides = store.getStrides();
  Axis groups{strides[loops.front()], nest.getExtents()[loops.front()]};
  int64_t columns = groups.stride.estimate();
  for (unsigned row : llvm::drop_begin(loops))
    columns = std::min(columns, strides[row].estimate());
  if (columns < 1 || columns > cost::kMaxInterleavedColumns)
    return false;
  makeContiguous(temporary, groups, columns);
  return true;
}

/// Lays out the result of a contraction, unless that is left to its reader.
static bool chooseForContraction(NestOp nest) {
  std::optional<Temporary> temporary = Temporary::find(nest.getStore(0));
  if (temporary && isUpdate(nest))
    chooseColumns(*temporary, nest.getStore(0));
  return !temporary || isUpdate(nest) ||
         interleaveGroups(*temporary, nest.getStore(0));
}

/// Copies a small operand that vectors along `loop` would gather over and over.
static void copyIfGathered(LoadOp load, unsigned loop) {
  if (!isCopyable(load) || std::abs(load.getStrides()[loop].estimate()) <= 1 ||
      countReads(load) < cost::kReadsToCopy)
    return;
  OpBuilder builder(getNest(load));
  readFromCopy(builder, load, load.getTensor(),
               orderWithLast(load.getAccess(), loopBit(loop)));
  ++numCopied;
}

static void copyGatheredOperands(NestOp nest) {
  if (std::optional<unsigned> vectorLoop = findContiguousLoop(nest))
    for (LoadOp load : nest.getOps<LoadOp>())
      copyIfGathered(load, *vectorLoop);
}

/// Copies the tensors of a contraction that lie along its batch. Vectors across
/// its matrices would load each operand anew for every product.
static void separateMatrices(NestOp nest) {
  LoopSet batch = cost::findBatchOfMatrices(nest);
  for (auto op : nest.getOps<MemoryOpInterface>()) {
    SmallVector<unsigned> loops = op.getAccess().getLoopsByStride();
    auto load = dyn_cast<LoadOp>(*op);
    if (loops.empty() || !(batch & loopBit(loops.front())) ||
        !(load ? isCopyable(load) : isComplete(cast<StoreOp>(*op))))
      continue;
    SmallVector<unsigned> order = orderWithLast(op.getAccess(), ~batch);
    OpBuilder builder(nest);
    if (load)
      readFromCopy(builder, load, load.getTensor(), order);
    else
      writeThroughCopy(cast<StoreOp>(*op), order);
    ++numCopied;
  }
}

/// Lays a factor of very few columns along the depth, if the other factor lies
/// so. The lanes of a tile can then run along that.
static void copyFewColumns(NestOp nest) {
  Variance variance(nest);
  std::optional<Contraction> contraction = Contraction::match(nest, variance);
  if (!contraction || isUpdate(nest))
    return;
  auto [a, b] = contraction->factors;
  Sizes extents = nest.getExtents();
  if (countPoints(extents, variance.of(a)) <
      countPoints(extents, variance.of(b)))
    std::swap(a, b);
  int64_t columns = countPoints(extents, variance.of(b) & ~variance.of(a));
  std::optional<unsigned> lanes = findContiguousLoop(nest);
  if (columns < 2 || columns > cost::kMinLanes || !lanes ||
      *lanes < nest.getNumParallel())
    return;
  for (LoadOp load : findLoads(nest, b))
    copyIfGathered(load, *lanes);
}

/// Readers go first, since one that is cropped reads less.
static void cropTemporaries(Operation *root) {
  SmallVector<NestOp> nests = collectNests(root);
  for (NestOp nest : llvm::reverse(nests)) {
    for (StoreOp store : nest.getStores()) {
      std::optional<Temporary> temporary = Temporary::find(store);
      if (!temporary || !crop(*temporary))
        continue;
      LOG_AT(nest) << "only " << store.getType() << " of it is read";
      ++numCropped;
    }
  }
}

namespace {
struct ChooseLayoutsPass
    : topos::impl::ChooseLayoutsPassBase<ChooseLayoutsPass> {
  void runOnOperation() override {
    cropTemporaries(getOperation());
    SmallVector<NestOp> nests = collectNests(getOperation());
    DenseSet<Operation *> decided;
    for (NestOp nest : nests) {
      // A contraction's result waits for its first reader, whose other operands
      // have their layouts by then.
      for (LoadOp load : nest.getOps<LoadOp>()) {
        auto writer = load.getTensor().getDefiningOp<NestOp>();
        if (!writer || !isContraction(writer) || !decided.insert(writer).second)
          continue;
        if (std::optional<Temporary> temporary =
                Temporary::find(writer.getStore(0)))
          if (std::optional<Axis> axis =
                  findAxisForReader(writer.getStore(0), load))
            makeContiguous(*temporary, *axis);
      }
      // Its operands' new layouts may have joined two loops into one axis.
      simplify(nest);
      if (!isContraction(nest))
        for (StoreOp store : nest.getStores())
          chooseLayout(store);
      else if (chooseForContraction(nest))
        decided.insert(nest);
    }
    for (NestOp nest : nests) {
      simplify(nest);
      if (isContraction(nest)) {
        separateMatrices(nest);
        copyFewColumns(nest);
      } else {
        copyGatheredOperands(nest);
      }
    }
  }
};
} // namespace
