//===- OverlapBorders.cpp - The rows of a pad share their borders ---------===//
//
// A window that slides over both borders then runs on from row to row, and
// fills all of its vectors.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Fusion/Temporaries.h"

#include "Codegen/IR/Inline.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The distance between two rows, now `pitch`, at which the nest of `load`
/// could walk all of them in one loop.
static std::optional<int64_t> findSeamlessPitch(LoadOp load, int64_t pitch) {
  NestOp nest = getNest(load);
  if (nest.getNumParallel() < 2)
    return std::nullopt;
  unsigned columns = nest.getNumParallel() - 1, rows = columns - 1;
  int64_t length = nest.getExtents()[columns].getStatic();
  for (auto op : nest.getOps<AccessOpInterface>()) {
    Access access = op.getAccess();
    if (op == load
            ? access.strides[columns] != 1 || access.strides[rows] != pitch
            : access.strides[rows] != access.strides[columns] * length)
      return std::nullopt;
  }
  return length;
}

std::optional<int64_t> kernel::overlapBorders(StoreOp store) {
  std::optional<Temporary> pad = Temporary::find(store);
  SmallVector<unsigned> loops = store.getAccess().getLoopsByStride();
  if (!pad || !pad->isStatic() || pad->stores.size() != 2 ||
      pad->loads.empty() || loops.size() < 2)
    return std::nullopt;
  LoadOp busiest = *llvm::max_element(pad->loads, [](LoadOp x, LoadOp y) {
    return countPoints(getNest(x).getExtents()) <
           countPoints(getNest(y).getExtents());
  });
  int64_t pitch = store.getStrides()[loops[1]].getStatic();
  std::optional<int64_t> wanted = findSeamlessPitch(busiest, pitch);
  if (!wanted || *wanted >= pitch)
    return std::nullopt;

  // The fill is the same everywhere, and need not follow.
  pad->stores = {store};
  SmallVector<AccessOpInterface> accesses = pad->getAccesses();
  int64_t rows = pad->size.getStatic() / pitch, shared = pitch - *wanted;
  std::optional<SmallVector<LoopMap, 0>> places =
      Axes::rowMajor({rows, pitch}).locate(accesses);
  if (!places)
    return std::nullopt;
  const LoopMap &written = places->front();
  auto [first, last] = written.oldLoops.back().getBounds(written.extents);
  if (isLess(first, shared) || isAtMost(pitch - shared, last))
    return std::nullopt;

  for (auto [op, place] : llvm::zip_equal(accesses, *places))
    op.setAccess(place.apply({{*wanted, 1}}));
  simplify(getNest(busiest));
  return (rows * *wanted) + shared;
}
