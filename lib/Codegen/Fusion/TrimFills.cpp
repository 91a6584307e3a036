//===- TrimFills.cpp - A pad fills only its border ------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/Fusion/Temporaries.h"
#include "Codegen/IR/Inline.h"

#define DEBUG_TYPE "topos-trim-fills"

ALWAYS_ENABLED_STATISTIC(numTrimmed, "Fills cut down to a border");
ALWAYS_ENABLED_STATISTIC(numOverlapped, "Pads whose rows share their borders");

namespace topos {
#define GEN_PASS_DEF_TRIMFILLSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
/// The positions that `access` reaches over `extents`.
struct Box {
  Sizes extents;
  Access access;
};
} // namespace

/// What `store` leaves of `size` positions: the runs before its first element
/// and behind its last, and for each loop those between two steps. Fails unless
/// it writes long rows, in order.
static FailureOr<SmallVector<Box, 0>> findGaps(StoreOp store, int64_t size) {
  SmallVector<int64_t> extents = getStatic(getNest(store).getExtents());
  Access access = store.getAccess();
  SmallVector<unsigned> loops = access.getLoopsByStride();
  if (loops.empty() || access.strides[loops.front()] != 1 ||
      extents[loops.front()] < cost::kMinTrimmedRow)
    return failure();

  SmallVector<Box, 0> gaps = {{{access.start}, {{1}}}};
  int64_t span = extents[loops.front()];
  for (size_t level = 1; level < loops.size(); ++level) {
    int64_t stride = access.strides[loops[level]].getStatic();
    if (stride < span)
      return failure();
    Box between{{stride - span}, {{1}, access.start + span}};
    for (unsigned loop : ArrayRef(loops).drop_front(level)) {
      between.extents.push_back(extents[loop] - (loop == loops[level]));
      between.access.strides.push_back(access.strides[loop]);
    }
    gaps.push_back(between);
    span += stride * (extents[loops[level]] - 1);
  }
  Size end = access.start + span;
  gaps.push_back({{size - end}, {{1}, end}});
  llvm::erase_if(gaps,
                 [](Box &gap) { return llvm::is_contained(gap.extents, 0); });
  return gaps;
}

static void trim(NestOp fill, const Target &target) {
  if (!isPointwise(fill) || !fill->hasOneUse() ||
      !llvm::hasSingleElement(fill.getOps<AccessOpInterface>()))
    return;
  auto store = dyn_cast<StoreOp>(*fill->user_begin());
  if (!store || store.getOffset() ||
      getNest(store)->getBlock() != fill->getBlock())
    return;
  NestOp writer = getNest(store);
  if (!isStatic(fill) || !isStatic(writer) || findRange(writer) ||
      !writer.getOps<ReloadOp>().empty())
    return;
  int64_t size = store.getType().getNumElements();
  if (std::optional<int64_t> used = overlapBorders(store)) {
    LOG_AT(store) << "its rows share their borders";
    ++numOverlapped;
    size = *used;
  }
  FailureOr<SmallVector<Box, 0>> gaps = findGaps(store, size);
  if (failed(gaps) ||
      2 * countPoints(writer.getExtents(), store.getAccess().getLoops()) < size)
    return DECLINE(fill, "too little is overwritten, or in too short rows");
  // Outside a block, each side of the border is a kernel of its own.
  if (gaps->size() > 1 && !isa<LaunchOp>(fill->getParentOp()) &&
      cost::staysInCache(target, countBytes(store)))
    return DECLINE(fill, "it is too small to repay more kernels");

  OpBuilder builder(fill);
  Value tensor = fill.getStore(0).getTensor();
  for (const Box &gap : *gaps) {
    builder.setInsertionPoint(fill);
    NestOp side = startNest(builder, fill.getLoc(), gap.extents, 0);
    IRMapping mapping;
    cloneBody(builder, fill, LoopMap(fill.getNumLoops(), gap.extents), mapping);
    Value value = mapping.lookupOrDefault(fill.getStore(0).getValue());
    tensor = finishNest(side, createStore(builder, fill.getLoc(), value, tensor,
                                          gap.access))
                 .getResult(0);
  }
  LOG_AT(fill) << "only " << gaps->size() << " sets of gaps are filled";
  ++numTrimmed;
  store.getTensorMutable().assign(tensor);
  fill.erase();
}

namespace {
struct TrimFillsPass : topos::impl::TrimFillsPassBase<TrimFillsPass> {
  using TrimFillsPassBase::TrimFillsPassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    for (NestOp nest : collectNests(getOperation()))
      trim(nest, *target);
  }
};
} // namespace
