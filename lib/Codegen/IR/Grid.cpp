//===- Grid.cpp - Cuts a loop space into numbered pieces ------------------===//

#include "Codegen/IR/Grid.h"

using namespace mlir;
using namespace topos::kernel;

Grid::Grid(ArrayRef<int64_t> extents, GridAttr cuts)
    : extents(extents), sizes(extents) {
  if (!cuts)
    return;
  order.assign(cuts.getLoops());
  for (auto [loop, size] : llvm::zip_equal(order, cuts.getSizes()))
    sizes[loop] = size;
}

GridAttr Grid::getAttr(MLIRContext *context) const {
  return GridAttr::get(
      context, order,
      llvm::map_to_vector(order, [&](unsigned loop) { return sizes[loop]; }));
}

void Grid::cut(unsigned loop, int64_t wanted, int64_t granule) {
  int64_t size = static_cast<int64_t>(
      llvm::alignTo(llvm::divideCeilSigned(sizes[loop], wanted), granule));
  if (size >= sizes[loop])
    return;
  sizes[loop] = size;
  if (!llvm::is_contained(order, loop))
    order.push_back(loop);
}

void Grid::limit(ArrayRef<unsigned> loops, int64_t limit, int64_t granule) {
  for (auto [position, loop] : llvm::enumerate(loops)) {
    int64_t fitting = limit / getNumPoints(loops.drop_front(position + 1));
    cut(loop,
        llvm::divideCeilSigned(sizes[loop], std::max<int64_t>(fitting, 1)),
        loop == loops.back() ? granule : 1);
    if (fitting != 0)
      return;
  }
}

int64_t Grid::getNumPoints(ArrayRef<unsigned> loops) const {
  int64_t points = 1;
  for (unsigned loop : loops)
    points *= sizes[loop];
  return points;
}

int64_t Grid::getNumPieces() const {
  int64_t pieces = 1;
  for (unsigned loop : order)
    pieces *= getNumPieces(loop);
  return pieces;
}
