//===- SplitReductions.cpp - Sums long reductions block by block ----------===//
//
// Blocks keep rounding errors small and give threads something to share. They
// depend on the shape alone, so the bits do not depend on the thread count.
//
//===----------------------------------------------------------------------===//

#include "topos/Codegen/Passes.h"

#include "Codegen/Group/Split.h"
#include "Codegen/Kernel/Reduction.h"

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
    bool isDeep = !isa<LaunchOp>(nest->getParentOp()) &&
                  terms >= 4 * kMaxChain && results / terms <= terms / 16;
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

/// Splits `nest` into blocks of at most `limit` terms, and returns the nest
/// that combines them.
static NestOp split(NestOp nest, int64_t limit) {
  ArrayRef<int64_t> extents = nest.getExtents();
  unsigned loop = nest.getNumLoops() - 1;
  for (; extents[loop] <= limit; --loop)
    limit /= extents[loop];
  // A size that divides the loop saves the nest for the remainder.
  for (int64_t size = limit; 2 * size > limit; --size)
    if (extents[loop] % size == 0)
      return splitReduction(nest, loop, size).total;
  return splitReduction(nest, loop, limit).total;
}

namespace {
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
        nest = split(nest, limit);
      }
    }
  }
};
} // namespace
