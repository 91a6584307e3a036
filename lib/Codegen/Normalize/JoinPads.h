//===- JoinPads.h - A sum of disjoint pads is a concatenation ---*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_JOINPADS_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_JOINPADS_H

namespace mlir {
class Operation;
} // namespace mlir

namespace topos::kernel {

/// Rewrites each sum of slices that were inserted into zeros, and do not
/// overlap, as insertions into one tensor. The gradient of a split has that
/// form. Returns whether there was any; the new code has arith ops on tensors.
bool joinPads(mlir::Operation *root);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_JOINPADS_H
