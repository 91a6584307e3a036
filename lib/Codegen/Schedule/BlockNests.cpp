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
/// Rewrites a chain as one launch, in which each nest does one block's work.
class ChainRewriter {
public:
  explicit ChainRewriter(Chain chain) : chain(std::move(chain)) {}

  void run(const Target &target) {
    splitReductions();
    parts = findParts(chain, target);
    LOG_AT(chain.nests.front()) << "each block has " << parts.count << " parts";
    findOutputs();
    OpBuilder builder(chain.nests.front());
    auto blockNumber =
        arith::ConstantIndexOp::create(builder, builder.getUnknownLoc(), 0);
    for (auto [nest, blockLoop, partLoop] :
         llvm::zip_equal(chain.nests, chain.loops, parts.loops))
      narrow(nest, blockLoop, partLoop, blockNumber);
    shrinkScratch();

    Operation *last =
        createLaunch(chain.nests, outputs, countTasks(), blockNumber);
    blockNumber.erase();
    for (Operation *op : llvm::concat<Operation *>(totals, chain.deferred)) {
      op->moveAfter(last);
      last = op;
    }
    for (NestOp nest : chain.nests)
      simplify(nest);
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
        SplitReduction split = splitReduction(
            nest, loop, nest.getExtents()[loop].getStatic() / chain.blocks);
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

  void shrinkScratch() {
    for (NestOp nest : chain.nests) {
      for (auto [result, store] :
           llvm::zip_equal(nest.getResults(), nest.getStores())) {
        if (!scratch.contains(store))
          continue;
        RankedTensorType whole = store.getType();
        RankedTensorType type =
            whole.clone(whole.getNumElements() / countTasks());
        OpBuilder builder(nest);
        if (!isInside(store.getTensor()))
          store.getTensorMutable().assign(tensor::EmptyOp::create(
              builder, nest.getLoc(), type, ValueRange()));
        store.getResult().setType(type);
        result.setType(type);
      }
    }
  }

  Chain chain;
  Parts parts;
  DenseSet<Operation *> members;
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
