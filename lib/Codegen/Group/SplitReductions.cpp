//===- SplitReductions.cpp - Sums long reductions block by block ----------===//
//
// Blocks keep rounding errors small and give threads something to share. They
// depend on the shape alone, so the bits do not depend on the thread count.
//
//===----------------------------------------------------------------------===//

#include "topos/Codegen/Passes.h"

#include "Kernel/Nest.h"
#include "Kernel/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace topos {
#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The longest chain of additions that one accumulator takes.
constexpr int64_t kMaxChain = 256;
/// The fewest accumulators that a vectorized row has on any target.
constexpr int64_t kRowAccumulators = 16;
/// A contraction's partial results are large, so it gets few blocks.
constexpr int64_t kContractionBlocks = 8;

/// The most terms that a block of `nest` should have.
static int64_t getBlockLimit(NestOp nest) {
  ArrayRef<int64_t> extents = nest.getExtents();
  int64_t terms = countPoints(extents, getOrderedLoops(nest));
  if (isContraction(nest)) {
    // Only a deep contraction has too few results to share among threads.
    int64_t results = countPoints(extents, getParallelLoops(nest));
    bool isDeep = terms >= 4 * kMaxChain && results / terms <= terms / 16;
    return isDeep ? std::max(kMaxChain,
                             llvm::divideCeilSigned(terms, kContractionBlocks))
                  : terms;
  }
  bool isRow = llvm::any_of(nest.getOps<LoadOp>(), [&](LoadOp load) {
    return llvm::any_of(llvm::seq(nest.getNumParallel(), nest.getNumLoops()),
                        [&](unsigned loop) {
                          return load.getStrides()[loop] == 1 &&
                                 extents[loop] >= kRowAccumulators;
                        });
  });
  return isRow ? kMaxChain * kRowAccumulators : kMaxChain;
}

namespace {
/// Splits one nest into partial reductions, and a nest that combines them.
class Splitter {
public:
  Splitter(NestOp nest, int64_t limit)
      : nest(nest), variance(nest), builder(nest),
        numParallel(nest.getNumParallel()), cutLoop(nest.getNumLoops() - 1),
        extents(nest.getExtents()) {
    for (; extents[cutLoop] <= limit; --cutLoop)
      limit /= extents[cutLoop];
    // A size that divides the loop saves the nest for the remainder.
    blockSize = limit;
    for (int64_t size = limit; 2 * size > limit; --size) {
      if (extents[cutLoop] % size == 0) {
        blockSize = size;
        break;
      }
    }
  }

  /// Returns the combining nest.
  NestOp run() {
    int64_t extent = extents[cutLoop];
    SmallVector<int64_t> shape(
        extents.slice(numParallel, cutLoop - numParallel));
    shape.push_back(llvm::divideCeilSigned(extent, blockSize));
    int64_t numBlocks = countPoints(shape);
    llvm::append_range(shape, extents.take_front(numParallel));
    partialLayout = Access::rowMajor(shape);

    for (ReduceOp reduce : nest.getOps<ReduceOp>())
      destinations.push_back(tensor::EmptyOp::create(builder, nest.getLoc(),
                                                     shape, reduce.getType()));
    for (StoreOp store : nest.getStores())
      if (variance.isInner(store))
        destinations.push_back(store.getTensor());

    reduceBlocks(0, extent / blockSize, blockSize);
    if (extent % blockSize != 0)
      reduceBlocks(extent / blockSize, 1, extent % blockSize);
    return combineBlocks(numBlocks);
  }

private:
  /// Reduces `count` blocks of `size` along the cut loop, from block `first`.
  /// The loops are: those before the cut, the block, the parallel ones, the
  /// rest.
  void reduceBlocks(int64_t first, int64_t count, int64_t size) {
    auto order = llvm::to_vector(llvm::seq(numParallel, cutLoop + 1));
    unsigned blockLoop = order.size() - 1;
    llvm::append_range(order, llvm::seq(numParallel));
    unsigned insideLoop = order.size();
    llvm::append_range(order, llvm::seq(cutLoop, nest.getNumLoops()));
    LoopMap map = LoopMap::select(extents, order);
    map.extents[blockLoop] = count;
    map.extents[insideLoop] = size;
    map.oldLoops[cutLoop].strides[blockLoop] = blockSize;
    map.oldLoops[cutLoop].start = first * blockSize;

    Access partial = partialLayout;
    partial.strides.resize(order.size());
    partial.start = first * partial.strides[blockLoop];

    NestOp blocks = startNest(builder, nest.getLoc(), map.extents,
                              order.size() - insideLoop);
    IRMapping mapping;
    cloneBody(builder, nest, map, mapping);
    SmallVector<Value> stores;
    for (ReduceOp reduce : nest.getOps<ReduceOp>()) {
      auto carry = mapping.lookup(reduce.getCarry()).getDefiningOp<CarryOp>();
      OpBuilder before(carry);
      carry.setOperand(arith::ConstantOp::create(before, carry.getLoc(),
                                                 getCombiner(reduce).identity));
      stores.push_back(createStore(builder, reduce.getLoc(),
                                   mapping.lookup(reduce.getResult()),
                                   destinations[stores.size()], partial));
    }
    for (StoreOp store : nest.getStores()) {
      if (!variance.isInner(store))
        continue;
      auto clone = cast<StoreOp>(mapping.lookup(store.getOperation()));
      clone.getTensorMutable().assign(destinations[stores.size()]);
      stores.push_back(clone);
    }
    destinations = finishNest(blocks, stores).getResults();
    builder.setInsertionPoint(nest);
  }

  NestOp combineBlocks(int64_t numBlocks) {
    SmallVector<int64_t> space(extents.take_front(numParallel));
    Access partial = Access::rowMajor(space);
    partial.strides.push_back(countPoints(space));
    space.push_back(numBlocks);
    LoopMap map(nest.getNumLoops(), space);
    for (unsigned loop : llvm::seq(numParallel))
      map.oldLoops[loop].strides[loop] = 1;

    NestOp total = startNest(builder, nest.getLoc(), space, 1);
    IRMapping mapping;
    cloneBody(builder, nest, map, mapping);
    ArrayRef<Value> filled = destinations;
    for (ReduceOp reduce : nest.getOps<ReduceOp>()) {
      auto clone = cast<ReduceOp>(mapping.lookup(reduce.getOperation()));
      builder.setInsertionPoint(clone);
      clone.getNextMutable().assign(getCombiner(reduce).combine(
          builder, clone.getCarry(),
          createLoad(builder, reduce.getLoc(), filled.consume_front(),
                     partial)));
    }
    SmallVector<Value> replaced, stores;
    for (auto [result, store] :
         llvm::zip_equal(nest.getResults(), nest.getStores())) {
      if (variance.isInner(store)) {
        result.replaceAllUsesWith(filled.consume_front());
        continue;
      }
      replaced.push_back(result);
      stores.push_back(mapping.lookup(store.getResult()));
    }
    total = finishNest(total, stores);
    for (auto [old, result] : llvm::zip_equal(replaced, total.getResults()))
      old.replaceAllUsesWith(result);
    nest.erase();
    return total;
  }

  static Combiner getCombiner(ReduceOp reduce) {
    std::optional<Combiner> combiner = Combiner::match(reduce);
    assert(combiner && "only reductions that may be reordered are split");
    return *combiner;
  }

  NestOp nest;
  Variance variance;
  OpBuilder builder;
  unsigned numParallel;
  /// The ordered loop that is cut into blocks. Those before it become parallel.
  unsigned cutLoop;
  int64_t blockSize;
  ArrayRef<int64_t> extents;
  Access partialLayout;
  /// The partial results, then the results that are stored at every point.
  SmallVector<Value> destinations;
};

struct SplitReductionsPass
    : topos::impl::SplitReductionsPassBase<SplitReductionsPass> {
  using SplitReductionsPassBase::SplitReductionsPassBase;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, tensor::TensorDialect>();
  }

  void runOnOperation() override {
    for (NestOp nest : collectNests(getOperation())) {
      while (mayReorderReductions(nest, numerics)) {
        int64_t limit = getBlockLimit(nest);
        if (countPoints(nest.getExtents(), getOrderedLoops(nest)) <= limit)
          break;
        nest = Splitter(nest, limit).run();
      }
    }
  }
};
} // namespace
