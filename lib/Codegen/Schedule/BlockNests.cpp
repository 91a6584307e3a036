//===- BlockNests.cpp - Keeps intermediates in cache ----------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Nest.h"
#include "Codegen/Schedule/Blocking.h"

#define DEBUG_TYPE "topos-block-nests"

ALWAYS_ENABLED_STATISTIC(numBlocked, "Nests that run block by block");

namespace topos {
#define GEN_PASS_DEF_BLOCKNESTSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
/// How the items of a chain are dealt out. Each of these is a symbol.
struct Share {
  Size blocks;
  /// The items of each block but the last, and those of the one that runs.
  Size most, own;
};
} // namespace

/// Builds the choice that `findChain` makes for a static chain. It depends on
/// the extents alone, as the order of sums must.
static Share chooseShare(ImplicitLocOpBuilder &b, const Chain &chain,
                         const Target &target) {
  auto emit = [&](const Size &size) { return size.materialize(b, b.getLoc()); };
  auto divideUp = [&](Value dividend, Value divisor) -> Value {
    divisor = arith::MaxSIOp::create(b, divisor, emit(1));
    Value spare = arith::SubIOp::create(b, divisor, emit(1));
    return arith::DivUIOp::create(b, arith::AddIOp::create(b, dividend, spare),
                                  divisor);
  };
  auto countBlocks = [&](const Size &total, int64_t each) -> Value {
    return arith::DivUIOp::create(b, emit(total), emit(each));
  };
  Value wanted = arith::MaxUIOp::create(
      b, emit(cost::kUsualBlocks),
      countBlocks(chain.largest, target.l2CacheBytes / cost::kBlocksPerCache));
  for (const auto &[least, total] : chain.needs)
    wanted = arith::MinUIOp::create(b, wanted, countBlocks(total, least));
  Value isSmall =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ule, emit(chain.largest),
                            emit(cost::getCacheRoom(target)));
  wanted = arith::SelectOp::create(b, isSmall, emit(1), wanted);

  // The blocks' partial sums then need no segments. The second bound only shows
  // what the first has brought about.
  auto bound = [&](Value blocks) -> Value {
    return arith::MinUIOp::create(b, blocks, emit(cost::kMaxTerms));
  };
  Value items = emit(chain.items), most = divideUp(items, bound(wanted));
  return {Size::of(bound(divideUp(items, most))), Size::of(most),
          Size::of(Value(arith::MinUIOp::create(b, most, items)))};
}

namespace {
/// Rewrites a chain as one launch, in which each nest does one block's work.
class ChainRewriter {
public:
  explicit ChainRewriter(Chain chain) : chain(std::move(chain)) {}

  void run(const Target &target) {
    ImplicitLocOpBuilder b(chain.nests.front().getLoc(), chain.nests.back());
    if (!chain.isStatic)
      share = chooseShare(b, chain, target);
    splitReductions();
    parts = findParts(chain, target);
    LOG_AT(chain.nests.front()) << "each block has " << parts.count << " parts";
    findOutputs();
    OpBuilder builder(chain.nests.front());
    auto blockNumber =
        arith::ConstantIndexOp::create(builder, builder.getUnknownLoc(), 0);
    for (auto [nest, blockLoop, partLoop] :
         llvm::zip_equal(chain.nests, chain.loops, parts.loops)) {
      if (share)
        narrowToShare(nest, blockLoop, blockNumber);
      else
        narrow(nest, blockLoop, partLoop, blockNumber);
    }
    shrinkScratch();

    LaunchOp launch =
        createLaunch(chain.nests, outputs, share ? share->blocks : countTasks(),
                     blockNumber);
    if (share)
      countOwnItems(launch);
    Operation *last = launch;
    blockNumber.erase();
    for (Operation *op : llvm::concat<Operation *>(totals, chain.deferred)) {
      op->moveAfter(last);
      last = op;
    }
    for (NestOp nest : chain.nests)
      simplify(nest);
    // What was made for the nests' old places comes before the share that it
    // uses.
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(*launch->getBlock())))
      if (share && op.getNumRegions() == 0 && isOpTriviallyDead(&op))
        op.erase();
  }

private:
  /// Each part is a block of the launch.
  int64_t countTasks() const { return chain.blocks * parts.count; }

  bool isInside(Value value) const {
    return members.contains(value.getDefiningOp());
  }

  /// Makes each nest's block loop parallel where it was reduced.
  void splitReductions() {
    for (auto [nest, loop] : llvm::zip_equal(chain.nests, chain.loops)) {
      if (loop >= nest.getNumParallel()) {
        Size extent = nest.getExtents()[loop];
        SplitReduction split =
            share
                ? splitReduction(nest, loop, share->blocks,
                                 perItem(extent) * share->most,
                                 perItem(extent) * share->own)
                : splitReduction(nest, loop, extent.getStatic() / chain.blocks);
        segmented.insert(split.segments);
        nest = split.segments;
        totals.push_back(split.total);
        // The partial results come first, and their outermost axis is the
        // block.
        loop = 0;
      }
      members.insert(nest);
    }
  }

  /// Sorts the tensors into outputs and scratch, by their last versions.
  void findOutputs() {
    for (NestOp nest : llvm::reverse(chain.nests)) {
      for (auto [result, store] :
           llvm::zip_equal(nest.getResults(), nest.getStores())) {
        bool isContinued = false, isVisible = false;
        for (Operation *user : result.getUsers()) {
          isVisible |= !members.contains(user->getParentOp());
          isContinued |= isa<StoreOp>(user);
        }
        if (isVisible)
          outputs.push_back(result);
        else if (!isContinued || scratch.contains(*result.user_begin()))
          scratch.insert(store);
      }
    }
  }

  /// Whether `op` reads or writes a tensor that holds one block only.
  bool isInScratch(Operation *op) const {
    auto load = dyn_cast<LoadOp>(op);
    return scratch.contains(
        load && isInside(load.getTensor()) ? getStore(load.getTensor()) : op);
  }

  void narrow(NestOp nest, unsigned blockLoop, unsigned partLoop, Value task) {
    SmallVector<int64_t> extents = getStatic(nest.getExtents());
    int64_t blockSteps = extents[blockLoop] /= chain.blocks;
    int64_t partSteps = extents[partLoop] /= parts.count;
    nest.setExtents(Sizes(ArrayRef(extents)));
    for (auto op : llvm::to_vector(nest.getOps<AccessOpInterface>())) {
      if (isInScratch(op))
        continue;
      ImplicitLocOpBuilder builder(op.getLoc(), op);
      auto constant = [&](int64_t value) -> Value {
        return arith::ConstantIndexOp::create(builder, value);
      };
      auto advance = [&](Value number, int64_t stride) {
        if (stride != 0)
          addOffset(op,
                    arith::MulIOp::create(builder, number, constant(stride)));
      };
      int64_t perPart = op.getStrides()[partLoop].getStatic() * partSteps;
      int64_t perBlock = op.getStrides()[blockLoop].getStatic() * blockSteps;
      advance(task, perPart);
      // The next block need not begin where the last part ends.
      if (int64_t jump = perBlock - (perPart * parts.count))
        advance(arith::DivUIOp::create(builder, task, constant(parts.count)),
                jump);
    }
  }

  Size perItem(const Size &total) const {
    return total.divide(chain.items).value();
  }

  void narrowToShare(NestOp nest, unsigned loop, Value block) {
    Sizes extents = nest.getExtents();
    bool isSegment = segmented.contains(nest);
    Size distance = isSegment ? 1 : perItem(extents[loop]) * share->most;
    extents[loop] = isSegment ? 1 : perItem(extents[loop]) * share->own;
    nest.setExtents(extents);
    for (auto op : llvm::to_vector(nest.getOps<AccessOpInterface>())) {
      Size stride = op.getStrides()[loop] * distance;
      if (stride == 0 || isInScratch(op))
        continue;
      ImplicitLocOpBuilder b(op.getLoc(), op);
      addOffset(op, arith::MulIOp::create(b, block,
                                          stride.materialize(b, b.getLoc())));
    }
  }

  /// Puts the number of the running block's items in the place of the first's.
  void countOwnItems(LaunchOp launch) {
    OpBuilder outside(launch);
    auto capture = [&](const Size &size) {
      return launch.capture(size.materialize(outside, launch.getLoc()));
    };
    Value most = capture(share->most), items = capture(chain.items);
    auto first = cast<BlockArgument>(capture(share->own));
    auto b =
        ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), launch.getBody());
    Value done =
        arith::MulIOp::create(b, launch.getBody()->getArgument(0), most);
    first.replaceAllUsesWith(
        arith::MinUIOp::create(b, most, arith::SubIOp::create(b, items, done)));
    launch.getInputsMutable().erase(first.getArgNumber() - 1);
    launch.getBody()->eraseArgument(first.getArgNumber());
  }

  void shrinkScratch() {
    // The types of later versions change on the way.
    DenseMap<Operation *, Size> sizes;
    for (Operation *store : scratch) {
      Size whole = countElements(store->getResult(0)).value();
      sizes[store] = share ? perItem(whole) * share->most
                           : whole.getStatic() / countTasks();
    }
    for (NestOp nest : chain.nests) {
      for (auto [result, store] :
           llvm::zip_equal(nest.getResults(), nest.getStores())) {
        if (!scratch.contains(store))
          continue;
        Size size = sizes.at(store);
        auto type = cast<RankedTensorType>(
            getTensorType(size, store.getType().getElementType()));
        OpBuilder builder(nest);
        if (!isInside(store.getTensor()))
          store.getTensorMutable().assign(
              createEmpty(builder, nest.getLoc(), type, size));
        store.getResult().setType(type);
        result.setType(type);
      }
    }
  }

  Chain chain;
  /// Only a chain that is not static has one.
  std::optional<Share> share;
  Parts parts;
  DenseSet<Operation *> members, segmented;
  /// The nests that combine the blocks' partial results.
  SmallVector<Operation *> totals;
  SmallVector<Value> outputs;
  /// The stores whose tensors never leave the chain.
  DenseSet<Operation *> scratch;
};

struct BlockNestsPass : topos::impl::BlockNestsPassBase<BlockNestsPass> {
  using BlockNestsPassBase::BlockNestsPassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    // A search that finds nothing starts again at the next nest, which is slow.
    SmallVector<NestOp> nests = collectNests(getOperation());
    auto isLarge = [&](Value tensor) {
      return !cost::staysInCache(*target, countBytes(tensor));
    };
    if (llvm::none_of(nests, [&](NestOp nest) {
          return llvm::any_of(nest.getResults(), isLarge);
        }))
      return DECLINE(getOperation(), "all of its tensors stay in cache");

    DenseSet<Operation *> chained;
    for (NestOp seed : nests) {
      if (chained.contains(seed) || isa<LaunchOp>(seed->getParentOp()))
        continue;
      Chain chain = findChain(seed, *target, numerics);
      if (chain.blocks == 1) {
        DECLINE(seed,
                "no later nest can take a large tensor from it in blocks");
        continue;
      }
      LOG_AT(seed) << chain.nests.size() << " nests run in " << chain.blocks
                   << " blocks";
      numBlocked += chain.nests.size();
      chained.insert(chain.nests.begin(), chain.nests.end());
      ChainRewriter(std::move(chain)).run(*target);
    }
  }
};
} // namespace
