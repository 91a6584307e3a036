//===- MergeNests.cpp - Runs nests over one space in one loop -------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Reduction.h"

#include "mlir/Transforms/RegionUtils.h"

#define DEBUG_TYPE "topos-merge-nests"

ALWAYS_ENABLED_STATISTIC(numMerged, "Pairs of nests merged");

namespace topos {
#define GEN_PASS_DEF_MERGENESTSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

//===----------------------------------------------------------------------===//
// A common loop space
//===----------------------------------------------------------------------===//

namespace {
/// One nest, and its access to the tensor through which two nests are aligned.
struct Side {
  NestOp nest;
  Access access;
};

/// A loop of the merged nest, as a piece of one loop of each side.
struct CommonLoop {
  Size extent;
  unsigned loop[2];
  Size scale[2];
};

struct Alignment {
  /// `writer` maps the earlier nest's loops, and `reader` the later one's.
  Composition maps;
  unsigned numOrdered;
  /// Whether the later nest runs once the earlier one's reductions are done.
  bool isEpilogue;
};
} // namespace

/// Cuts both sides' loops into pieces of equal stride and extent.
static std::optional<SmallVector<CommonLoop, 4>> refine(Side (&sides)[2]) {
  SmallVector<unsigned> loops[2] = {sides[0].access.getLoopsByStride(),
                                    sides[1].access.getLoopsByStride()};
  size_t next[2] = {0, 0};
  Size scale[2] = {1, 1};
  SmallVector<CommonLoop, 4> common;
  while (next[0] < loops[0].size() && next[1] < loops[1].size()) {
    unsigned loop[2];
    Size stride[2], left[2];
    for (int side : {0, 1}) {
      loop[side] = loops[side][next[side]];
      stride[side] = sides[side].access.strides[loop[side]] * scale[side];
      left[side] =
          sides[side].nest.getExtents()[loop[side]].getQuotient(scale[side]);
    }
    bool isFirstLonger = left[0].divide(left[1]).has_value();
    const Size &extent = left[isFirstLonger];
    if (stride[0] != stride[1] || !(isFirstLonger || left[1].divide(left[0])))
      return std::nullopt;
    common.push_back({extent, {loop[0], loop[1]}, {scale[0], scale[1]}});
    for (int side : {0, 1}) {
      bool finished = left[side] == extent;
      scale[side] = finished ? 1 : scale[side] * extent;
      next[side] += finished;
    }
  }
  if (next[0] != loops[0].size() || next[1] != loops[1].size())
    return std::nullopt;
  return common;
}

static std::optional<Alignment> align(Side earlier, Side later) {
  LoopSet skipped =
      firstLoops(earlier.nest.getNumLoops()) & ~earlier.access.getLoops();
  bool isEpilogue = skipped != 0;
  if (earlier.access.start != later.access.start ||
      later.access.getLoops() != firstLoops(later.nest.getNumLoops()) ||
      (isEpilogue && (skipped != getOrderedLoops(earlier.nest) ||
                      later.nest.getOrdered() != 0)))
    return std::nullopt;
  Side sides[2] = {earlier, later};
  std::optional<SmallVector<CommonLoop, 4>> common = refine(sides);
  if (!common)
    return std::nullopt;

  // Each side that reduces needs the same ordered loops, last and in its order.
  auto isOrdered = [&](const CommonLoop &piece, int side) {
    return piece.loop[side] >= sides[side].nest.getNumParallel();
  };
  auto orderOf = [&](int side) {
    return [&, side](const CommonLoop &a, const CommonLoop &b) {
      return isOrdered(b, side) &&
             std::pair(a.loop[side], b.scale[side].estimate()) <
                 std::pair(b.loop[side], a.scale[side].estimate());
    };
  };
  int owner = later.nest.getOrdered() != 0;
  llvm::stable_sort(*common, orderOf(owner));
  if (owner == 1 && earlier.nest.getOrdered() != 0 &&
      (!llvm::is_sorted(*common, orderOf(0)) ||
       llvm::any_of(*common, [&](const CommonLoop &piece) {
         return isOrdered(piece, 0) != isOrdered(piece, 1);
       })))
    return std::nullopt;
  unsigned numOrdered = llvm::count_if(*common, [&](const CommonLoop &piece) {
    return isOrdered(piece, owner);
  });

  Sizes extents;
  for (const CommonLoop &piece : *common)
    extents.push_back(piece.extent);
  if (isEpilogue) {
    numOrdered = earlier.nest.getOrdered();
    llvm::append_range(
        extents, ArrayRef(earlier.nest.getExtents()).take_back(numOrdered));
  }
  LoopMap maps[2] = {LoopMap(earlier.nest.getNumLoops(), extents),
                     LoopMap(later.nest.getNumLoops(), extents)};
  for (auto [position, piece] : llvm::enumerate(*common))
    for (int side : {0, 1})
      maps[side].oldLoops[piece.loop[side]].strides[position] =
          piece.scale[side];
  for (size_t position = common->size(), loop = earlier.nest.getNumParallel();
       position < extents.size(); ++position, ++loop)
    maps[0].oldLoops[loop].strides[position] = 1;
  return Alignment{{maps[1], maps[0]}, numOrdered, isEpilogue};
}

//===----------------------------------------------------------------------===//
// Legality and profit
//===----------------------------------------------------------------------===//

/// Whether `later` reads from `earlier` only what that has just computed.
static bool readsOnlyCurrentPoint(NestOp earlier, NestOp later,
                                  const Alignment &alignment) {
  for (auto [result, store] :
       llvm::zip_equal(earlier.getResults(), earlier.getStores())) {
    for (Operation *user : result.getUsers()) {
      if (user->getParentOp() != later)
        continue;
      auto load = dyn_cast<LoadOp>(user);
      if (!load || !isSameValue(load.getOffset(), store.getOffset()) ||
          alignment.maps.reader.apply(load.getAccess()) !=
              alignment.maps.writer.apply(store.getAccess()))
        return false;
      // A finished reduction cannot feed the loop that computes it.
      if (earlier.getOrdered() != 0 && !alignment.isEpilogue &&
          !(store.getAccess().getLoops() & getOrderedLoops(earlier)))
        return false;
    }
  }
  return true;
}

/// The loops along which no store of `nest` would be a scatter.
static LoopSet getContiguousLoops(NestOp nest, const LoopMap &map) {
  LoopSet loops = firstLoops(map.extents.size());
  for (StoreOp store : nest.getStores())
    for (auto [loop, stride] :
         llvm::enumerate(map.apply(store.getAccess()).strides))
      if (stride != 0 && stride != 1)
        loops &= ~loopBit(loop);
  return loops;
}

/// Whether `nest` is a map that has to transpose some of its results.
static bool transposesResults(NestOp nest) {
  LoopSet loops = 0;
  for (StoreOp store : nest.getStores())
    for (auto [loop, stride] : llvm::enumerate(store.getStrides()))
      loops |= stride == 1 ? loopBit(loop) : 0;
  return nest.getOrdered() == 0 && llvm::popcount(loops) > 1;
}

/// Whether the stores agree on the loop to vectorize, or can be transposed.
/// Otherwise one of them would become a scatter.
static bool storesAgree(NestOp earlier, NestOp later,
                        const Alignment &alignment) {
  ArrayRef<Size> extents = alignment.maps.reader.extents;
  LoopSet candidates = firstLoops(
      extents.size() - (alignment.isEpilogue ? alignment.numOrdered : 0));
  LoopSet first =
      candidates & getContiguousLoops(earlier, alignment.maps.writer);
  LoopSet second =
      candidates & getContiguousLoops(later, alignment.maps.reader);
  auto isLong = [&](LoopSet loops) {
    return countPoints(extents, loops) >= cost::kMinVectorLoop;
  };
  // A contraction would have to gather and scatter for a nest whose contiguous
  // loops are too short for vectors, or run across its matrices.
  if (isContraction(earlier) && isLong(first)) {
    LoopSet oldBatch = cost::findBatchOfMatrices(earlier), batch = 0;
    for (auto [old, loop] : llvm::enumerate(alignment.maps.writer.oldLoops))
      batch |= (oldBatch & loopBit(old)) ? loop.getLoops() : 0;
    if (!isLong(second) || (second & ~first & batch))
      return false;
  }
  // Only a map can transpose what it stores.
  bool isMap = alignment.numOrdered == 0;
  if (!isMap && transposesResults(later))
    return false;
  // An epilogue that consumes all results leaves only its own stores.
  auto isInLater = [&](Operation *user) {
    return user->getParentOp() == later;
  };
  if (llvm::all_of(earlier->getUsers(), isInLater))
    return true;
  if (!isMap && transposesResults(earlier))
    return false;
  if (!first || !second || (first & second))
    return true;
  return isMap && (isLong(first) || isLong(second)) &&
         llvm::any_of(earlier->getUsers(), isInLater);
}

/// Whether the nests leave out the same steps. An epilogue has none of them.
static bool rangesAgree(NestOp earlier, NestOp later,
                        const Alignment &alignment) {
  RangeOp first = findRange(earlier), second = findRange(later);
  if (!first || !second)
    return !second && (!first || (alignment.isEpilogue &&
                                  first.getLoop() >= earlier.getNumParallel()));
  Access loop = alignment.maps.writer.apply(first.getAccess());
  return llvm::has_single_bit(loop.getLoops()) &&
         loop == alignment.maps.reader.apply(second.getAccess()) &&
         llvm::equal(first.getOperands(), second.getOperands());
}

static bool areNearby(NestOp earlier, NestOp later) {
  unsigned between = 0;
  for (Operation *op = earlier->getNextNode(); op != later;
       op = op->getNextNode())
    if (!isa<tensor::EmptyOp>(op) && ++between > cost::kNearbyNests)
      return false;
  return true;
}

/// Whether running `nest` later keeps no more memory alive than it frees.
static bool isCheapToDelay(NestOp nest) {
  int64_t balance = 0;
  for (Value result : nest.getResults())
    balance += countBytes(result);
  for (LoadOp load : nest.getOps<LoadOp>())
    if (!isa<BlockArgument>(load.getTensor()))
      balance -= countBytes(load.getTensor());
  return balance >= 0;
}

static bool canSink(NestOp earlier, NestOp later, const Alignment &alignment) {
  return llvm::none_of(earlier->getUsers(),
                       [&](Operation *user) {
                         return isBetween(user, earlier, later);
                       }) &&
         llvm::all_of(earlier.getStores(),
                      [&](StoreOp store) {
                        return isComplete(store) || areNearby(earlier, later);
                      }) &&
         canMoveReads(earlier, later, &alignment.maps) &&
         (isCheapToDelay(earlier) || areNearby(earlier, later));
}

static bool canHoist(NestOp earlier, NestOp later) {
  if (!areNearby(earlier, later) ||
      !llvm::all_of(later.getStores(), isComplete))
    return false;
  // A check in between may be what makes the later nest safe to run.
  for (Operation *op = earlier; op != later; op = op->getNextNode())
    if (!isMemoryEffectFree(op))
      return false;
  auto isCrossed = [&](Operation *op) { return isBetween(op, earlier, later); };
  bool available = llvm::none_of(later.getSymbols(), [&](Value symbol) {
    return symbol.getDefiningOp() && isCrossed(symbol.getDefiningOp());
  });
  visitUsedValuesDefinedAbove(later.getRegion(), [&](OpOperand *use) {
    if (isa<StoreOp>(use->getOwner()) && isa<TensorType>(use->get().getType()))
      return;
    if (Operation *definition = use->get().getDefiningOp())
      available &= !isCrossed(definition);
  });
  // A tensor can be overwritten only after its last reader.
  return available &&
         llvm::all_of(getReplacedTensors(later), [&](Value tensor) {
           return llvm::none_of(tensor.getUsers(), isCrossed);
         });
}

//===----------------------------------------------------------------------===//
// Merging
//===----------------------------------------------------------------------===//

static NestOp merge(NestOp earlier, NestOp later, const Alignment &alignment,
                    NestOp position) {
  OpBuilder builder(position);
  // The larger nest names the kernel in a profile.
  Location loc = (earlier.getOrdered() != 0 ? earlier : later).getLoc();
  NestOp merged = startNest(builder, loc, alignment.maps.reader.extents,
                            alignment.numOrdered);
  IRMapping mapping;
  cloneBody(builder, earlier, alignment.maps.writer, mapping);
  cloneBody(builder, later, alignment.maps.reader, mapping);
  if (RangeOp range = findRange(later))
    mapping.lookup(range.getOperation())->erase();

  SmallVector<Value> replaced, stores;
  builder.setInsertionPoint(merged);
  for (NestOp nest : {earlier, later}) {
    for (auto [result, old] :
         llvm::zip_equal(nest.getResults(), nest.getStores())) {
      auto store = cast<StoreOp>(mapping.lookup(old.getOperation()));
      bool isNeeded = false;
      for (Operation *user : result.getUsers()) {
        if (user->getParentOp() == merged)
          user->getResult(0).replaceAllUsesWith(store.getValue());
        else
          isNeeded |= user->getParentOp() != later;
      }
      if (!isNeeded && nest == earlier)
        continue;
      // New ones at each merge would have the whole block renumbered.
      bool isFresh =
          nest == earlier && old.getTensor().getDefiningOp<tensor::EmptyOp>();
      if (!isFresh && isComplete(old))
        store.getTensorMutable().assign(createEmptyLike(builder, loc, old));
      replaced.push_back(result);
      stores.push_back(store);
    }
  }
  merged = finishNest(merged, stores);
  for (auto [old, result] : llvm::zip_equal(replaced, merged.getResults()))
    old.replaceAllUsesWith(result);
  eraseNest(later);
  eraseNest(earlier);
  ++numMerged;
  return merged;
}

static NestOp tryMerge(const Side &earlier, const Side &later) {
  NestOp first = earlier.nest, second = later.nest;
  std::optional<Alignment> alignment = align(earlier, later);
  StringRef obstacle = "neither can move to the other";
  if (!alignment)
    obstacle = "they walk their common tensor in different orders";
  else if (!readsOnlyCurrentPoint(first, second, *alignment))
    obstacle = "it reads other points than the current one";
  else if (!rangesAgree(first, second, *alignment))
    obstacle = "they leave out different steps";
  else if (!storesAgree(first, second, *alignment))
    obstacle = "a store would become a scatter";
  else if (canSink(first, second, *alignment))
    return merge(first, second, *alignment, second);
  else if (canHoist(first, second))
    return merge(first, second, *alignment, first);
  LOG_AT(second) << "not merged with "
                 << topos::describeLocation(first.getLoc()) << obstacle;
  return nullptr;
}

/// Merges `nest` with one earlier nest, and returns the result, or null.
static NestOp mergeOnce(NestOp nest) {
  if (isUpdate(nest))
    return nullptr;
  // Many loads lead to the same few nests, and sizing one walks its body.
  size_t size = getBodySize(nest);
  SmallPtrSet<Operation *, 16> unfit;
  auto isCandidate = [&](NestOp other) {
    if (!other || unfit.contains(other))
      return false;
    if (other->getBlock() == nest->getBlock() && !isUpdate(other) &&
        getBodySize(other) + size <= cost::kMaxBodySize)
      return true;
    unfit.insert(other);
    return false;
  };

  for (LoadOp load : nest.getOps<LoadOp>()) {
    auto producer = load.getTensor().getDefiningOp<NestOp>();
    if (!isCandidate(producer))
      continue;
    StoreOp store = getStore(load.getTensor());
    if (NestOp merged =
            tryMerge({producer, store.getAccess()}, {nest, load.getAccess()}))
      return merged;
  }

  unsigned distance = 0;
  for (Operation *op = nest->getPrevNode();
       op && distance <= cost::kNearbyNests; op = op->getPrevNode()) {
    distance += !isa<tensor::EmptyOp>(op);
    auto sibling = dyn_cast<NestOp>(op);
    if (!isCandidate(sibling))
      continue;
    // Scalar code shares nothing but the cost of a kernel, and that is enough.
    if (sibling.getNumLoops() == 0 && nest.getNumLoops() == 0)
      if (NestOp merged = tryMerge({sibling, {}}, {nest, {}}))
        return merged;
    for (LoadOp theirs : sibling.getOps<LoadOp>()) {
      if (theirs.getAccess().getLoops() != firstLoops(sibling.getNumLoops()))
        continue;
      for (LoadOp ours : nest.getOps<LoadOp>())
        if (ours.getTensor() == theirs.getTensor())
          if (NestOp merged = tryMerge({sibling, theirs.getAccess()},
                                       {nest, ours.getAccess()}))
            return merged;
    }
  }
  return nullptr;
}

namespace {
struct MergeNestsPass : topos::impl::MergeNestsPassBase<MergeNestsPass> {
  void runOnOperation() override {
    for (NestOp nest : collectNests(getOperation()))
      while (nest)
        nest = mergeOnce(nest);
    removeDeadResults(getOperation());
  }
};
} // namespace
