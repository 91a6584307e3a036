//===- SliceRanks.h - Slices that keep their rank ---------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_SLICERANKS_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_SLICERANKS_H

namespace mlir {
class Operation;
} // namespace mlir

namespace topos::kernel {

/// Splits each rank-reducing slice under `root` into a slice of full rank and a
/// reshape. On buffers, upstream guesses the dropped axes from their strides,
/// and crashes where that fails.
void keepSliceRanks(mlir::Operation *root);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_SLICERANKS_H
