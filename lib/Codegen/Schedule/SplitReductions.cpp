//===- SplitReductions.cpp - Sums long reductions in segments ----------===//
//
// Segments keep rounding errors small and give threads something to share. They
// depend on the shape alone, so the bits do not depend on the thread count.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Reduction.h"
#include "Codegen/Schedule/Split.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#define DEBUG_TYPE "topos-split-reductions"

ALWAYS_ENABLED_STATISTIC(numSplit, "Reductions cut into segments");

namespace topos {
#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;
using namespace topos::kernel::cost;

/// The most terms that a segment of `nest` should have.
static int64_t getSegmentLimit(NestOp nest) {
  ArrayRef<int64_t> extents = nest.getExtents();
  int64_t terms = countPoints(extents, getOrderedLoops(nest));
  if (isContraction(nest)) {
    int64_t results = countPoints(extents, getParallelLoops(nest));
    return !isa<LaunchOp>(nest->getParentOp()) && isDeep(results, terms)
               ? std::max(kMaxTerms,
                          llvm::divideCeilSigned(terms, kContractionSegments))
               : terms;
  }
  bool isRow = llvm::any_of(nest.getOps<LoadOp>(), [&](LoadOp load) {
    return llvm::any_of(llvm::seq(nest.getNumParallel(), nest.getNumLoops()),
                        [&](unsigned loop) {
                          return load.getStrides()[loop] == 1 &&
                                 extents[loop] >= kRowAccumulators;
                        });
  });
  return isRow ? kMaxTerms * kRowAccumulators : kMaxTerms;
}

/// Splits `nest` into segments of at most `limit` terms, and returns the nest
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

  void runOnOperation() override {
    for (NestOp nest : collectNests(getOperation())) {
      while (mayReorderReductions(nest, numerics)) {
        int64_t limit = getSegmentLimit(nest);
        if (countPoints(nest.getExtents(), getOrderedLoops(nest)) <= limit)
          break;
        LOG_AT(nest) << "segments of at most " << limit << " terms";
        ++numSplit;
        nest = split(nest, limit);
      }
    }
  }
};
} // namespace
