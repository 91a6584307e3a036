//===- WeighLoops.cpp - Tells LLVM how long each loop runs ----------------===//
//
// LLVM guesses the same trip count for every loop. It would then spill the
// accumulators of a long loop, to keep constants of two nested short ones.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#define DEBUG_TYPE "topos-weigh-loops"

ALWAYS_ENABLED_STATISTIC(numWeighed, "Loops with a known trip count");

namespace topos {
#define GEN_PASS_DEF_WEIGHLOOPSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// The constant that `bound` is, or that it is at most.
static std::optional<int64_t> getUpperBound(Value bound) {
  auto least = bound.getDefiningOp<arith::MinSIOp>();
  if (!least)
    return getConstantIntValue(bound);
  std::optional<int64_t> left = getConstantIntValue(least.getLhs());
  return left ? left : getConstantIntValue(least.getRhs());
}

/// The trip count, if `branch` tests a counter as a lowered `scf.for` does.
static std::optional<int64_t> findTripCount(cf::CondBranchOp branch) {
  auto test = branch.getCondition().getDefiningOp<arith::CmpIOp>();
  auto counter = test ? dyn_cast<BlockArgument>(test.getLhs()) : nullptr;
  if (!counter || counter.getOwner() != branch->getBlock() ||
      test.getPredicate() != arith::CmpIPredicate::slt)
    return std::nullopt;
  std::optional<int64_t> lower, step, upper = getUpperBound(test.getRhs());
  for (Block *predecessor : branch->getBlock()->getPredecessors()) {
    auto jump = dyn_cast<cf::BranchOp>(predecessor->getTerminator());
    if (!jump)
      return std::nullopt;
    Value incoming = jump.getOperand(counter.getArgNumber());
    if (auto next = incoming.getDefiningOp<arith::AddIOp>();
        next && next.getLhs() == counter)
      step = getConstantIntValue(next.getRhs());
    else
      lower = getConstantIntValue(incoming);
  }
  if (lower != 0 || !upper || !step || *step <= 0)
    return std::nullopt;
  return llvm::divideCeilSigned(*upper, *step);
}

namespace {
struct WeighLoopsPass : topos::impl::WeighLoopsPassBase<WeighLoopsPass> {
  void runOnOperation() override {
    getOperation().walk([](cf::CondBranchOp branch) {
      std::optional<int64_t> trips = findTripCount(branch);
      if (!trips)
        return DECLINE(branch, "it tests no counter with constant bounds");
      ++numWeighed;
      branch.setBranchWeights(
          ArrayRef<int32_t>{static_cast<int32_t>(std::clamp<int64_t>(
                                *trips, 1, cost::kNearlyAlways)),
                            1});
    });
  }
};
} // namespace
