//===- Grid.h - Cuts a loop space into numbered pieces ----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_GRID_H
#define TOPOS_LIB_CODEGEN_IR_GRID_H

#include "Codegen/IR/KernelOps.h"

namespace topos::kernel {

/// The tasks of a kernel, or the chunks of a contraction's depth.
class Grid {
public:
  /// With no `cuts`, the whole space is one piece.
  explicit Grid(llvm::ArrayRef<int64_t> extents, GridAttr cuts = {});
  GridAttr getAttr(mlir::MLIRContext *context) const;

  /// Cuts the pieces of `loop` into about `wanted` each, at multiples of
  /// `granule`. Loops that are cut first vary slowest with a piece's number.
  void cut(unsigned loop, int64_t wanted, int64_t granule = 1);
  /// Cuts `loop` as far as needed for `wanted` pieces in all.
  void cutTowards(unsigned loop, int64_t wanted, int64_t granule = 1) {
    cut(loop, llvm::divideCeilSigned(wanted, getNumPieces()), granule);
  }
  /// Cuts `loops`, outermost first, until a piece has at most `limit` of their
  /// points, or the least that `granule` allows on the last. A loop is cut only
  /// once those outside it are down to single steps, so the pieces keep their
  /// order.
  void limit(llvm::ArrayRef<unsigned> loops, int64_t limit,
             int64_t granule = 1);

  llvm::ArrayRef<unsigned> getCutLoops() const { return order; }
  int64_t getSize(unsigned loop) const { return sizes[loop]; }
  int64_t getNumPoints(llvm::ArrayRef<unsigned> loops) const;
  int64_t getNumPieces() const;
  int64_t getNumPieces(unsigned loop) const {
    return llvm::divideCeilSigned(extents[loop], sizes[loop]);
  }
  /// Whether no step of `granule` along `loop` straddles two pieces.
  bool isAligned(unsigned loop, int64_t granule) const {
    return getNumPieces(loop) == 1 || sizes[loop] % granule == 0;
  }

private:
  llvm::SmallVector<int64_t> extents;
  llvm::SmallVector<int64_t> sizes;
  llvm::SmallVector<unsigned> order;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_GRID_H
