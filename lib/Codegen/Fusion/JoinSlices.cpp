//===- JoinSlices.cpp - Does the same work on all slices at once ----------===//
//
// A program that treats each head or each channel by itself, and concatenates
// the results, has a nest for each. They differ only in where they start, and
// so are the steps of one more loop.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/IR/Nest.h"

#define DEBUG_TYPE "topos-join-slices"

ALWAYS_ENABLED_STATISTIC(numJoined, "Maps that became a step of a loop");

namespace topos {
#define GEN_PASS_DEF_JOINSLICESPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// How far each access of a nest moves from one slice to the next.
using Steps = Sizes;

static bool writesSlice(NestOp nest) {
  return nest.getNumResults() == 1 && nest.getOrdered() == 0 &&
         !nest.isScheduled() && !nest.getStore(0).getOffset() &&
         !findRange(nest);
}

/// The map that alone uses the result of `nest`, to write another slice.
static NestOp findNext(NestOp nest) {
  if (!nest->hasOneUse() || !isa<StoreOp>(*nest->user_begin()))
    return nullptr;
  NestOp next = getNest(*nest->user_begin());
  return next->getBlock() == nest->getBlock() && writesSlice(next) ? next
                                                                   : nullptr;
}

/// Compares the bodies. They may differ only in where their accesses start.
static std::optional<Steps> findSteps(NestOp nest, NestOp next) {
  if (nest.getExtents() != next.getExtents() ||
      getBodySize(nest) != getBodySize(next))
    return std::nullopt;
  IRMapping twins;
  twins.map(nest.getStore(0).getTensor(), nest.getResult(0));
  auto areTwins = [&](Value a, Value b) {
    return success(twins.lookupOrDefault(a) == b);
  };
  Steps steps;
  for (auto [a, b] : llvm::zip_equal(*nest.getBody(), *next.getBody())) {
    auto flags = OperationEquivalence::IgnoreLocations;
    if (isa<AccessOpInterface>(a))
      flags |= OperationEquivalence::IgnoreProperties;
    if (!OperationEquivalence::isEquivalentTo(&a, &b, areTwins, nullptr, flags))
      return std::nullopt;
    twins.map(a.getResults(), b.getResults());
    if (auto op = dyn_cast<AccessOpInterface>(a)) {
      Access from = op.getAccess(), to = cast<AccessOpInterface>(b).getAccess();
      if (from.strides != to.strides)
        return std::nullopt;
      steps.push_back(to.start - from.start);
    }
  }
  return steps;
}

static Size getStoreStep(NestOp nest, NestOp next) {
  return next.getStore(0).getAccess().start -
         nest.getStore(0).getAccess().start;
}

/// Whether `count` slices like that of `nest`, `step` apart, never meet.
static bool areDisjoint(NestOp nest, const Size &step, size_t count) {
  Access all = nest.getStore(0).getAccess();
  Sizes extents = nest.getExtents();
  all.strides.push_back(step);
  extents.push_back(static_cast<int64_t>(count));
  return all.isInjective(extents);
}

/// Replaces `slices` with one nest at the last, which reads the same tensors.
static void join(ArrayRef<NestOp> slices, ArrayRef<Size> steps) {
  NestOp first = slices.front(), last = slices.back();
  // Stores go upwards, so that slices which abut become one longer loop.
  int64_t direction = getStoreStep(first, last).estimate() < 0 ? -1 : 1;
  NestOp lowest = direction < 0 ? last : first;
  Sizes extents = first.getExtents();
  extents.push_back(static_cast<int64_t>(slices.size()));
  LoopMap map = LoopMap::identity(extents);
  map.oldLoops.pop_back();

  OpBuilder builder(last);
  NestOp joined = startNest(builder, first.getLoc(), extents, 0);
  IRMapping mapping;
  mapping.map(lowest.getStore(0).getTensor(), first.getStore(0).getTensor());
  cloneBody(builder, lowest, map, mapping);
  for (auto [op, step] :
       llvm::zip_equal(joined.getOps<AccessOpInterface>(), steps)) {
    Access access = op.getAccess();
    access.strides.back() = direction * step;
    op.setAccess(access);
  }
  joined = finishNest(joined, mapping.lookup(lowest.getStore(0).getResult()));
  dropOverwritten(joined);
  last->replaceAllUsesWith(joined);
  for (NestOp slice : llvm::reverse(slices))
    eraseNest(slice);
  LOG_AT(joined) << slices.size() << " slices become one nest";
  numJoined += slices.size();
}

namespace {
struct JoinSlicesPass : topos::impl::JoinSlicesPassBase<JoinSlicesPass> {
  void runOnOperation() override {
    SmallVector<std::pair<SmallVector<NestOp>, Steps>, 0> runs;
    DenseSet<Operation *> taken;
    for (NestOp first : collectNests(getOperation())) {
      NestOp next = writesSlice(first) ? findNext(first) : nullptr;
      if (!next || taken.contains(first))
        continue;
      std::optional<Steps> steps = findSteps(first, next);
      Size storeStep = getStoreStep(first, next);
      SmallVector<NestOp> slices = {first};
      for (; steps && next && findSteps(slices.back(), next) == steps &&
             areDisjoint(first, storeStep, slices.size() + 1);
           next = findNext(next))
        slices.push_back(next);
      if (slices.size() == 1) {
        DECLINE(first, "the next slice gets other work, or overlaps it");
        continue;
      }
      taken.insert_range(slices);
      runs.emplace_back(std::move(slices), std::move(*steps));
    }
    for (auto &[slices, steps] : runs)
      join(slices, steps);
    if (!runs.empty())
      removeDeadResults(getOperation());
  }
};
} // namespace
