//===- BlockNests.cpp - Keeps intermediates in cache ----------------------===//

#include "topos/Codegen/Passes.h"

#include "Codegen/Group/Blocks.h"
#include "Codegen/Group/Launch.h"
#include "Codegen/Group/Split.h"
#include "Codegen/Kernel/Nest.h"
#include "Codegen/PassTarget.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace topos {
#define GEN_PASS_DEF_BLOCKNESTSPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
/// Rewrites a group as one launch, in which each nest does one block's work.
class GroupRewriter {
public:
  explicit GroupRewriter(BlockGroup group) : group(std::move(group)) {}

  void run() {
    splitReductions();
    findOutputs();
    OpBuilder builder(group.nests.front());
    auto blockNumber =
        arith::ConstantIndexOp::create(builder, builder.getUnknownLoc(), 0);
    for (auto [nest, loop] : llvm::zip_equal(group.nests, loops))
      narrowToBlock(nest, loop, blockNumber);
    shrinkScratch();

    Operation *last =
        createLaunch(group.nests, outputs, group.blocks, blockNumber);
    blockNumber.erase();
    for (Operation *op : llvm::concat<Operation *>(totals, group.deferred)) {
      op->moveAfter(last);
      last = op;
    }
    for (NestOp nest : group.nests)
      simplify(nest);
  }

private:
  bool isInside(Value value) const {
    return members.contains(value.getDefiningOp());
  }

  /// Finds each nest's block loop, and makes that parallel where it was
  /// reduced.
  void splitReductions() {
    for (NestOp &nest : group.nests) {
      auto isShared = [&](Value tensor) { return isInside(tensor); };
      unsigned loop = findBlockLoop(nest, isShared).value_or(0);
      if (loop >= nest.getNumParallel()) {
        SplitReduction split =
            splitReduction(nest, loop, nest.getExtents()[loop] / group.blocks);
        nest = split.blocks;
        totals.push_back(split.total);
        // The partial results come first, and their outermost axis is the
        // block.
        loop = 0;
      }
      loops.push_back(loop);
      members.insert(nest);
    }
  }

  /// Sorts the tensors into outputs and scratch, by their last versions.
  void findOutputs() {
    for (NestOp nest : llvm::reverse(group.nests)) {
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

  void narrowToBlock(NestOp nest, unsigned loop, Value blockNumber) {
    SmallVector<int64_t> extents(nest.getExtents());
    extents[loop] /= group.blocks;
    nest.setExtents(extents);
    for (auto op : llvm::to_vector(nest.getOps<AccessOpInterface>())) {
      int64_t stride = op.getAccess().strides[loop] * extents[loop];
      if (stride == 0 || isInScratch(op))
        continue;
      ImplicitLocOpBuilder builder(op.getLoc(), op);
      addOffset(op, arith::MulIOp::create(
                        builder, blockNumber,
                        arith::ConstantIndexOp::create(builder, stride)));
    }
  }

  void shrinkScratch() {
    for (NestOp nest : group.nests) {
      for (auto [result, store] :
           llvm::zip_equal(nest.getResults(), nest.getStores())) {
        if (!scratch.contains(store))
          continue;
        RankedTensorType whole = store.getType();
        RankedTensorType type =
            whole.clone(whole.getNumElements() / group.blocks);
        OpBuilder builder(nest);
        if (!isInside(store.getTensor()))
          store.getTensorMutable().assign(tensor::EmptyOp::create(
              builder, nest.getLoc(), type, ValueRange()));
        store.getResult().setType(type);
        result.setType(type);
      }
    }
  }

  BlockGroup group;
  SmallVector<unsigned> loops;
  DenseSet<Operation *> members;
  /// The nests that combine the blocks' partial results.
  SmallVector<Operation *> totals;
  SmallVector<Value> outputs;
  /// The stores whose tensors never leave the group.
  DenseSet<Operation *> scratch;
};

struct BlockNestsPass : topos::impl::BlockNestsPassBase<BlockNestsPass> {
  using BlockNestsPassBase::BlockNestsPassBase;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, tensor::TensorDialect>();
  }

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    // A search that finds nothing starts again at the next nest, which is slow.
    SmallVector<NestOp> nests = collectNests(getOperation());
    auto isLarge = [&](Value tensor) {
      return needsBlocking(countBytes(tensor), target->l2CacheBytes);
    };
    if (llvm::none_of(nests, [&](NestOp nest) {
          return llvm::any_of(nest.getResults(), isLarge);
        }))
      return;

    DenseSet<Operation *> grouped;
    for (NestOp seed : nests) {
      if (grouped.contains(seed))
        continue;
      BlockGroup group = findBlockGroup(seed, *target, numerics);
      if (group.blocks == 1)
        continue;
      grouped.insert(group.nests.begin(), group.nests.end());
      GroupRewriter(std::move(group)).run();
    }
  }
};
} // namespace
