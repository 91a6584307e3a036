//===- Fuse.cpp - Keeps intermediates in registers ------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/Fusion/JoinScatters.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Nest.h"

#define DEBUG_TYPE "topos-fuse"

ALWAYS_ENABLED_STATISTIC(numFused, "Nests moved into their readers");
ALWAYS_ENABLED_STATISTIC(numJoined, "Pairs of scatters joined");

namespace topos {
#define GEN_PASS_DEF_FUSEPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// Whether `nest` gives a large mask that takes a few instructions on indices
/// and on much smaller tensors, as a causal one does.
static bool isImplicitMask(NestOp nest) {
  StoreOp store = nest.getStore(0);
  bool isLarge = countBytes(store) >= cost::kMinImplicitMaskBytes ||
                 llvm::popcount(getDynamicLoops(nest.getExtents())) > 1;
  return store.getValue().getType().isInteger(1) && isLarge &&
         cost::countInstructions(nest) <= cost::kMaxImplicitMaskInstructions &&
         isGenerator(nest);
}

/// How often each element of `nest` may be computed, rather than be stored.
static double getAllowedEvaluations(NestOp nest) {
  if (cost::isCheap(nest))
    return cost::kMaxRecomputation;
  SetVector<Value> tables;
  for (LoadOp load : nest.getOps<LoadOp>())
    tables.insert(load.getTensor());
  bool looksUp =
      llvm::sum_of(llvm::map_range(tables, countBytes)) <= cost::kTableBytes &&
      countBytes(nest.getResult(0)) > 2 * cost::kTableBytes &&
      cost::countInstructions(nest) <= cost::kMaxLookupInstructions;
  return looksUp ? 2 : 1;
}

/// How often `load` would evaluate what replaced it.
static double countEvaluations(LoadOp load) {
  NestOp reader = getNest(load);
  bool inner = reader.getOrdered() != 0 && Variance(reader).isInner(load);
  return static_cast<double>(countPoints(
      reader.getExtents(), inner ? ~LoopSet{} : getParallelLoops(reader)));
}

/// The `scf.if` that `reader` is directly in, if that stands beside `producer`.
/// An op of dynamic extents may be lowered to one, with a nest for each case.
static Operation *findBranch(NestOp reader, NestOp producer) {
  auto branch = dyn_cast<scf::IfOp>(reader->getParentOp());
  return branch && branch->getBlock() == producer->getBlock() &&
                 !isStatic(reader)
             ? branch
             : nullptr;
}

/// Moves `producer` into all of its readers, if it need then not be stored and
/// little or nothing is computed twice.
static void inlineIntoReaders(NestOp producer) {
  if (!isPointwise(producer))
    return;
  Value result = producer.getResult(0);
  if (!llvm::all_of(result.getUsers(), [&](Operation *user) {
        return isa<LoadOp>(user) &&
               (getNest(user)->getBlock() == producer->getBlock() ||
                findBranch(getNest(user), producer));
      }))
    return DECLINE(producer, "something other than a nest beside it needs it");

  SmallVector<LoadOp> loads = getDistinctLoads(result);
  llvm::SmallMapVector<Operation *, std::array<double, 2>, 2> cases;
  for (LoadOp load : loads) {
    if (getBodySize(getNest(load)) + getBodySize(producer) > cost::kMaxBodySize)
      return DECLINE(producer, "a reader would grow too large");
    NestOp reader = getNest(load);
    Operation *branch = findBranch(reader, producer);
    cases[branch][branch ? reader->getParentRegion()->getRegionNumber() : 0] +=
        countEvaluations(load);
  }
  double evaluations = 0;
  for (auto [branch, counts] : cases)
    evaluations += std::max(counts[0], counts[1]);
  double allowed = static_cast<double>(countPoints(producer.getExtents())) *
                   getAllowedEvaluations(producer);
  auto isInlinable = [&](LoadOp load) { return canInline(producer, load); };
  if (evaluations > allowed && !isImplicitMask(producer))
    return DECLINE(producer, "too much would be computed twice");
  if (!llvm::all_of(loads, isInlinable))
    return DECLINE(producer, "a reader cannot follow it by strides, or runs "
                             "after an operand is updated");
  ++numFused;

  // Inlining one load splits loops, which may stand in the way of the next.
  for (LoadOp load : loads)
    if (isInlinable(load))
      inlineProducer(producer, load);
  if (result.use_empty())
    eraseNest(producer);
}

static void inlineAll(Operation *root) {
  // Readers first: each small producer is then cloned once into a growing
  // reader, rather than each growing producer into its reader.
  SmallVector<NestOp> nests = collectNests(root);
  for (NestOp nest : llvm::reverse(nests))
    inlineIntoReaders(nest);
  for (NestOp nest : collectNests(root))
    simplify(nest);
}

namespace {
struct FusePass : topos::impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    inlineAll(getOperation());
    // What joined scatters shared has fewer readers now.
    while (unsigned joined = joinScatters(getOperation())) {
      numJoined += joined;
      inlineAll(getOperation());
    }
  }
};
} // namespace
