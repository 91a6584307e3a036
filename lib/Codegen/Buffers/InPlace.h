//===- InPlace.h - Decides which operands need no copy ----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_INPLACE_H
#define TOPOS_LIB_CODEGEN_BUFFERS_INPLACE_H

#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"

namespace topos::kernel {

/// Does the work of `bufferization::analyzeOp`, in linear time where tensors
/// are written only by their last users. It does not check that the
/// `bufferization` ops in `function` keep their promises.
mlir::LogicalResult
analyzeInPlace(mlir::Operation *function,
               mlir::bufferization::OneShotAnalysisState &state);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_INPLACE_H
