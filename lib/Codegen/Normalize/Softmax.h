//===- Softmax.h - Softmax as generics --------------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_SOFTMAX_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_SOFTMAX_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace topos::kernel {

/// Computes in f32 at least, and rounds once. Upstream's decomposition adds in
/// the type of the input, where a sum of 16-bit floats soon stops growing.
mlir::LogicalResult decomposeSoftmax(mlir::linalg::SoftmaxOp op,
                                     mlir::PatternRewriter &rewriter);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_SOFTMAX_H
