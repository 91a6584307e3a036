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
  SmallVector<int64_t> extents;
  Access access;
};
} // namespace

/// What `store` leaves of `size` positions: the runs before its first element
/// and behind its last, and for each loop those between two steps. Fails unless
/// it writes long rows, in order.
static FailureOr<SmallVector<Box>> findGaps(StoreOp store, int64_t size) {
  ArrayRef<int64_t> extents = getNest(store).getExtents();
  Access access = store.getAccess();
  SmallVector<unsigned> loops = access.getLoopsByStride();
  if (loops.empty() || access.strides[loops.front()] != 1 ||
      extents[loops.front()] < cost::kMinTrimmedRow)
    return failure();

  SmallVector<Box> gaps = {{{access.start}, {{1}}}};
  int64_t span = extents[loops.front()];
  for (size_t level = 1; level < loops.size(); ++level) {
    int64_t stride = access.strides[loops[level]];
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
  int64_t end = access.start + span;
  gaps.push_back({{size - end}, {{1}, end}});
  llvm::erase_if(gaps,
                 [](Box &gap) { return llvm::is_contained(gap.extents, 0); });
  return gaps;
}

/// The distance between two rows, now `pitch`, at which the nest of `load`
/// could walk all of them in one loop.
static std::optional<int64_t> findSeamlessPitch(LoadOp load, int64_t pitch) {
  NestOp nest = getNest(load);
  if (nest.getNumParallel() < 2)
    return std::nullopt;
  unsigned columns = nest.getNumParallel() - 1, rows = columns - 1;
  int64_t length = nest.getExtents()[columns];
  for (auto op : nest.getOps<AccessOpInterface>()) {
    Access access = op.getAccess();
    if (op == load
            ? access.strides[columns] != 1 || access.strides[rows] != pitch
            : access.strides[rows] != access.strides[columns] * length)
      return std::nullopt;
  }
  return length;
}

/// Moves the rows that `store` writes into a fill closer together, so that the
/// border behind one is that before the next. A window that slides over both
/// borders then runs on from row to row, and fills all of its vectors. Returns
/// how many positions are in use then.
static std::optional<int64_t> overlapBorders(StoreOp store) {
  std::optional<Temporary> pad = Temporary::find(store);
  SmallVector<unsigned> loops = store.getAccess().getLoopsByStride();
  if (!pad || pad->stores.size() != 2 || pad->loads.empty() || loops.size() < 2)
    return std::nullopt;
  LoadOp busiest = *llvm::max_element(pad->loads, [](LoadOp x, LoadOp y) {
    return countPoints(getNest(x).getExtents()) <
           countPoints(getNest(y).getExtents());
  });
  int64_t pitch = store.getStrides()[loops[1]];
  std::optional<int64_t> wanted = findSeamlessPitch(busiest, pitch);
  if (!wanted || *wanted >= pitch)
    return std::nullopt;

  // The fill is the same everywhere, and need not follow.
  pad->stores = {store};
  SmallVector<AccessOpInterface> accesses = pad->getAccesses();
  int64_t rows = pad->size / pitch, shared = pitch - *wanted;
  std::optional<SmallVector<LoopMap, 0>> places =
      Axes::rowMajor({rows, pitch}).locate(accesses);
  if (!places)
    return std::nullopt;
  const LoopMap &written = places->front();
  auto [first, last] = written.oldLoops.back().getBounds(written.extents);
  if (first < shared || last >= pitch - shared)
    return std::nullopt;

  for (auto [op, place] : llvm::zip_equal(accesses, *places))
    op.setAccess(place.apply({{*wanted, 1}}));
  simplify(getNest(busiest));
  LOG_AT(store) << "its rows share " << shared << " elements of their borders";
  ++numOverlapped;
  return (rows * *wanted) + shared;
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
  if (findRange(writer) || !writer.getOps<ReloadOp>().empty())
    return;
  int64_t size =
      overlapBorders(store).value_or(store.getType().getNumElements());
  FailureOr<SmallVector<Box>> gaps = findGaps(store, size);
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
