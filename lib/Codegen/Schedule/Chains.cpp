//===- Chains.cpp - Nests that run block by block -------------------------===//

#include "Codegen/Schedule/Blocking.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

#include "llvm/ADT/SetOperations.h"

#include <numeric>

using namespace mlir;
using namespace topos;
using namespace topos::kernel;
using namespace topos::kernel::cost;

/// Whether iteration i of `loop` stays within the ith part of `size` positions.
static bool isOutermost(Access access, ArrayRef<Size> extents, unsigned loop,
                        const Size &size) {
  Size stride = std::exchange(access.strides[loop], 0);
  auto [least, greatest] = access.getBounds(extents);
  return isAtMost(0, least) && isLess(greatest, stride) &&
         stride * extents[loop] == size;
}

/// The same for all of the tensor.
static bool isOutermost(MemoryOpInterface op, unsigned loop) {
  std::optional<Size> size = countElements(op.getTensor());
  return !op.getOffset() && size &&
         isOutermost(op.getAccess(), getNest(op).getExtents(), loop, *size);
}

/// Scales an estimate that holds the extent along which a chain is cut.
static int64_t forUsualBatch(int64_t estimate, bool isStatic) {
  return isStatic ? estimate : estimate / (kUsualExtent / kUsualBatch);
}

static int64_t estimateBytes(Value tensor) {
  return forUsualBatch(countBytes(tensor), hasStaticShape(tensor));
}

/// The bytes of a tensor that has an outermost loop.
static Size measure(Value tensor) {
  return countElements(tensor).value() *
         getStorageBytes(getElementTypeOrSelf(tensor));
}

/// The loop of `nest` that walks the outermost axis of what it writes and of
/// all the `shared` tensors that it reads. For a reduction over that axis it is
/// the first ordered loop.
static std::optional<unsigned>
findBlockLoop(NestOp nest, function_ref<bool(Value)> isShared) {
  Variance variance(nest);
  unsigned last =
      std::min(nest.getNumParallel() + !isUpdate(nest), nest.getNumLoops());
  for (unsigned loop : llvm::seq(last)) {
    bool reduces = loop == nest.getNumParallel();
    auto readsBlock = [&](LoadOp load) {
      return !isShared(load.getTensor()) || isOutermost(load, loop);
    };
    auto writesBlock = [&](StoreOp store) {
      return (reduces && !variance.isInner(store)) || isOutermost(store, loop);
    };
    if (llvm::all_of(nest.getOps<LoadOp>(), readsBlock) &&
        llvm::all_of(nest.getStores(), writesBlock))
      return loop;
  }
  return std::nullopt;
}

namespace {
/// The block counts that suit a set of nests.
struct BlockRange {
  /// Every count divides this, if all nests are static.
  Size items = 0;
  bool isStatic = true;
  SmallVector<Chain::Need, 0> needs;
  int64_t least = kMinBlocks;
  int64_t most = std::numeric_limits<int64_t>::max();

  /// The smallest such count that is at least `wanted`, or else the largest.
  std::optional<int64_t> choose(int64_t wanted) const {
    int64_t multiple = forUsualBatch(items.estimate(), items.isStatic());
    if (!isStatic)
      return least <= std::min(most, multiple)
                 ? std::optional(std::clamp(wanted, least, most))
                 : std::nullopt;
    std::optional<int64_t> chosen;
    int64_t limit =
        std::min({most, multiple, kMaxBlockExcess * std::max(least, wanted)});
    for (int64_t count = least; count <= limit && chosen < wanted; ++count)
      // A few blocks of an odd number share evenly among no usual count of
      // cores.
      if (multiple % count == 0 && (count % 2 == 0 || count > kUsualBlocks))
        chosen = count;
    return chosen;
  }
};

class ChainFinder {
public:
  /// A nest that waits for one of the tensors in `wanted` joins even if it
  /// needs no result of the chain.
  ChainFinder(const Target &target, Numerics numerics,
              const DenseSet<Value> &wanted)
      : target(target), cacheBytes(target.l2CacheBytes), numerics(numerics),
        wanted(wanted) {}

  /// The large arguments that the chain takes block by block, and waits for.
  DenseSet<Value> takeStreamed() { return std::move(streamed); }

  Chain find(NestOp seed) {
    if (!tryAdd(seed))
      return {};
    SmallVector<Operation *> waiting;
    unsigned gap = 0;
    for (Operation *op = seed->getNextNode();
         op && gap < kMaxChainGap && chain.nests.size() < kMaxChainLength;
         op = op->getNextNode()) {
      gap += !isa<tensor::EmptyOp>(op);
      SetVector<Value> operands = getUsedValues(op);
      bool isLate = llvm::any_of(
          operands, [&](Value value) { return late.contains(value); });
      // An update waits too if the chain still reads what it overwrites.
      isLate |= llvm::any_of(getUpdatedTensors(op), [&](Value tensor) {
        return read.contains(tensor);
      });
      if (!isLate && llvm::none_of(operands, [&](Value value) {
            return shared.contains(value);
          })) {
        if (auto sibling = dyn_cast<NestOp>(op);
            sibling && tryAddSibling(sibling)) {
          chain.deferred.append(std::exchange(waiting, {}));
          gap = 0;
        }
        continue;
      }
      if (auto nest = dyn_cast<NestOp>(op); nest && !isLate && tryAdd(nest)) {
        chain.deferred.append(std::exchange(waiting, {}));
        gap = 0;
        continue;
      }
      if (!isMemoryEffectFree(op) || op->hasTrait<OpTrait::IsTerminator>())
        break;
      // What waits for the chain keeps its operands in memory until then.
      for (Value operand : operands)
        if (shared.contains(operand) && kept.insert(operand).second)
          keptBytes += estimateBytes(operand);
      if (keptBytes > kMaxKeptCaches * cacheBytes)
        break;
      waiting.push_back(op);
      read.insert_range(operands);
      late.insert(op->result_begin(), op->result_end());
    }
    if (chain.nests.size() < 2 || staysInCache(target, chain.largestBytes))
      return {};
    chain.blocks =
        range
            .choose(std::max(kUsualBlocks,
                             kBlocksPerCache * chain.largestBytes / cacheBytes))
            .value_or(1);
    chain.isStatic = range.isStatic;
    chain.items = range.items;
    chain.needs = range.needs;
    return std::move(chain);
  }

private:
  /// Narrows `range` to the counts that suit cutting `nest` along `loop`.
  void constrain(BlockRange &range, NestOp nest, unsigned loop) {
    Sizes extents = nest.getExtents();
    range.items = gcd(range.items, extents[loop]);
    range.isStatic &= isStatic(nest);
    for (LoadOp load : nest.getOps<LoadOp>()) {
      int64_t bytes = estimateBytes(load.getTensor());
      if (shared.contains(load.getTensor())) {
        range.least = std::max(range.least, bytes / (kMaxSpill * cacheBytes));
      } else if (load.getStrides()[loop] == 0 &&
                 kSmallOperandsPerCache * bytes > cacheBytes &&
                 nest.getOrdered() != 0 &&
                 (load.getAccess().getLoops() & getOrderedLoops(nest))) {
        Size rows = multiply(extents, ~load.getAccess().getLoops());
        range.most = std::min(range.most,
                              forUsualBatch(rows.estimate(), rows.isStatic()) /
                                  kMinBlockRows);
        range.needs.push_back({kMinBlockRows, rows});
      }
    }
  }

  /// Whether each block would fetch an operand that outweighs what blocks save.
  bool rereadsTooMuch(NestOp nest, unsigned loop) const {
    int64_t reread = 0, cut = estimateBytes(nest.getResult(0));
    for (LoadOp load : nest.getOps<LoadOp>()) {
      int64_t &bytes = load.getStrides()[loop] == 0 ? reread : cut;
      bytes = std::max(bytes, estimateBytes(load.getTensor()));
    }
    return streams(target, reread) && kSavedPerStreamed * reread > cut;
  }

  /// A block's partial results should be small beside the shared tensors that
  /// `nest` would otherwise read again.
  Chain::Need weighPartials(NestOp nest) const {
    Size sharedBytes = 0;
    int64_t resultBytes = 0;
    for (LoadOp load : nest.getOps<LoadOp>())
      if (shared.contains(load.getTensor()) ||
          wanted.contains(load.getTensor()))
        sharedBytes += measure(load.getTensor());
    for (ReduceOp reduce : nest.getOps<ReduceOp>())
      resultBytes += getStorageBytes(reduce.getType());
    return {kSavedPerPartial * resultBytes *
                countPoints(nest.getExtents(), getParallelLoops(nest)),
            sharedBytes};
  }

  /// Whether the earlier version of what `store` writes can be made block by
  /// block too. Adds it to `fills` if it is a fill that has yet to join.
  bool claimDestination(StoreOp store, SmallVector<NestOp> &fills) const {
    Value destination = store.getTensor();
    if (destination.getDefiningOp<tensor::EmptyOp>())
      return true;
    auto fill = destination.getDefiningOp<NestOp>();
    if (!fill || !destination.hasOneUse())
      return false;
    if (shared.contains(destination))
      return true;
    fills.push_back(fill);
    return fill->getBlock() == getNest(store)->getBlock() &&
           isPointwise(fill) && fill.getNumLoops() == 1 &&
           fill.getOps<LoadOp>().empty();
  }

  /// Whether the nest of `load` takes longer to fetch an argument than to work
  /// on it. The readers of any other tensor have its writer's chain to join.
  bool isWaitedFor(LoadOp load) const {
    int64_t bytes = countBytes(load.getTensor());
    return isa<BlockArgument>(load.getTensor()) && streams(target, bytes) &&
           countPoints(getNest(load).getExtents()) / kMaxStepsPerStreamed <=
               bytes / getStorageBytes(load.getType());
  }

  void notePassed(Value tensor) {
    if (estimateBytes(tensor) <= chain.largestBytes)
      return;
    chain.largestBytes = estimateBytes(tensor);
    chain.largest = measure(tensor);
  }

  bool tryAddSibling(NestOp nest) {
    auto isWanted = [&](Value tensor) { return wanted.contains(tensor); };
    return llvm::any_of(nest.getOps<LoadOp>(),
                        [&](LoadOp load) {
                          return isWanted(load.getTensor()) &&
                                 isWaitedFor(load);
                        }) &&
           tryAdd(nest, findBlockLoop(nest, isWanted));
  }

  bool tryAdd(NestOp nest) {
    return tryAdd(nest, findBlockLoop(nest, [&](Value tensor) {
                    return shared.contains(tensor);
                  }));
  }

  bool tryAdd(NestOp nest, std::optional<unsigned> loop) {
    bool reduces = loop >= nest.getNumParallel();
    // Blocks would keep a nest from overwriting what it reads.
    if (!loop || findRange(nest) ||
        !(reduces ? mayReorderReductions(nest, numerics)
                  : getReplacedTensors(nest).empty()))
      return false;
    if (isContraction(nest) && rereadsTooMuch(nest, *loop))
      return false;
    BlockRange narrowed = range;
    constrain(narrowed, nest, *loop);
    if (reduces) {
      // Blocks that are too large to suit later nests are no bargain.
      Chain::Need need = weighPartials(nest);
      int64_t affordable =
          forUsualBatch(need.total.estimate(), need.total.isStatic()) /
          need.least;
      narrowed.needs.push_back(need);
      if (affordable < std::min(kUsualBlocks, range.most))
        return false;
      narrowed.most = std::min(narrowed.most, affordable);
    }

    // A reduction over the blocks stores its results only after the chain.
    Variance variance(nest);
    auto isLate = [&](StoreOp store) {
      return reduces && !variance.isInner(store);
    };
    SmallVector<NestOp> fills;
    for (StoreOp store : nest.getStores())
      if (!isLate(store) && !claimDestination(store, fills))
        return false;
    if (!narrowed.choose(1))
      return false;

    range = narrowed;
    llvm::SmallDenseSet<Value> operands;
    for (LoadOp load : nest.getOps<LoadOp>()) {
      read.insert(load.getTensor());
      if (shared.contains(load.getTensor()))
        notePassed(load.getTensor());
      else if (isOutermost(load, *loop) && isWaitedFor(load))
        operands.insert(load.getTensor());
    }
    for (Value tensor : operands)
      if (!streamed.insert(tensor).second && wanted.contains(tensor))
        notePassed(tensor);
    llvm::append_range(chain.nests, fills);
    chain.loops.resize(chain.nests.size());
    chain.nests.push_back(nest);
    chain.loops.push_back(*loop);
    for (auto [result, store] :
         llvm::zip_equal(nest.getResults(), nest.getStores()))
      (isLate(store) ? late : shared).insert(result);
    return true;
  }

  const Target &target;
  int64_t cacheBytes;
  Numerics numerics;
  const DenseSet<Value> &wanted;
  DenseSet<Value> streamed;
  Chain chain;
  BlockRange range;
  /// The tensors that the chain gives block by block.
  DenseSet<Value> shared;
  /// The values that exist only once the whole chain has run.
  DenseSet<Value> late;
  /// What the chain reads, or the ops that wait for it.
  DenseSet<Value> read;
  /// The shared tensors that ops outside the chain wait for.
  DenseSet<Value> kept;
  int64_t keptBytes = 0;
};
} // namespace

Chain kernel::findChain(NestOp seed, const Target &target, Numerics numerics) {
  // A nest that joins for one operand may bring another, which an earlier nest
  // reads too. No nest joins at the price of one that has joined already.
  Chain best;
  for (DenseSet<Value> wanted;;) {
    ChainFinder finder(target, numerics, wanted);
    Chain chain = finder.find(seed);
    if (best.blocks > 1 &&
        (chain.blocks == 1 || !llvm::all_of(best.nests, [&](NestOp nest) {
           return llvm::is_contained(chain.nests, nest);
         })))
      return best;
    best = std::move(chain);
    if (!llvm::set_union(wanted, finder.takeStreamed()))
      return best;
  }
}

/// Whether `loop` cuts all that a block of `nest` reads, and is outermost in
/// its share of each tensor that `chain` writes.
static bool cutsBlock(const Chain &chain, NestOp nest, unsigned blockLoop,
                      unsigned loop) {
  return llvm::all_of(nest.getOps<MemoryOpInterface>(), [&](auto op) {
    Access access = op.getAccess();
    auto writer = op.getTensor().template getDefiningOp<NestOp>();
    if (isa<LoadOp>(op) && !llvm::is_contained(chain.nests, writer))
      return access.strides[loop] != 0 || !access.getLoops();
    Size size = std::exchange(access.strides[blockLoop], 0);
    return loop == blockLoop ||
           isOutermost(access, nest.getExtents(), loop, size);
  });
}

Parts kernel::findParts(const Chain &chain, const Target &target) {
  Parts whole{chain.loops}, parts;
  if (!chain.isStatic)
    return whole;
  int64_t multiple = 0;
  for (auto [member, blockLoop] : llvm::zip_equal(chain.nests, chain.loops)) {
    NestOp nest = member;
    // Only a block of one step has a second loop outermost.
    int64_t steps = nest.getExtents()[blockLoop].getStatic() / chain.blocks;
    auto loops = llvm::seq(nest.getNumParallel());
    auto loop = llvm::find_if(loops, [&, blockLoop = blockLoop](unsigned loop) {
      return (loop == blockLoop) == (steps > 1) &&
             cutsBlock(chain, nest, blockLoop, loop);
    });
    if (loop == loops.end())
      return whole;
    parts.loops.push_back(*loop);
    multiple = std::gcd(
        multiple, steps > 1 ? steps : nest.getExtents()[*loop].getStatic());
  }
  int64_t wanted =
      kBlocksPerCache * chain.largestBytes / chain.blocks / target.l2CacheBytes;
  for (int64_t count = 2;
       count <= std::min(multiple, kMaxBlockExcess * wanted) &&
       parts.count < wanted;
       ++count)
    if (multiple % count == 0)
      parts.count = count;
  return parts.count > 1 ? parts : whole;
}
