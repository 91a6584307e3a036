//===- TensorLoops.h - Generics as loops over tensors -----------*- C++ -*-===//
//
// Upstream's bufferization is wrong for two kinds of generic, and right for the
// loops that they stand for.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_TENSORLOOPS_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_TENSORLOOPS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace topos::kernel {

/// Bufferization takes a body to run once, and would let it update a tensor
/// that the next iteration needs.
bool computesTensors(mlir::linalg::GenericOp op);

/// Bufferization drops the contents of an output that the body does not read,
/// even where no iteration writes.
bool keepsUnreadOutput(mlir::linalg::GenericOp op);

/// Replaces a generic on tensors with `scf.for` loops over single elements.
void expandToLoops(mlir::linalg::GenericOp op, llvm::StringRef reason);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_TENSORLOOPS_H
