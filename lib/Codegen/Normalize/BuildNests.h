//===- BuildNests.h - From linalg and tensor ops to nests -------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_BUILDNESTS_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_BUILDNESTS_H

namespace mlir {
class Operation;
} // namespace mlir

namespace topos::kernel {

/// Replaces with a nest each generic, slice, reshape and splat under `root`
/// that has a static size and a body that can be vectorized. Each other generic
/// gets a `kUnfitAttr`.
void buildNests(mlir::Operation *root);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_BUILDNESTS_H
