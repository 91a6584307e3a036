//===- Tabulation.h - Tensor ops computed entry by entry --------*- C++ -*-===//
//
// Each function replaces an op by a `linalg.generic` whose body computes an
// entry from its indices, and which has a rule for whatever the body does.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_DERIVATIVES_TABULATION_H
#define TOPOS_DERIVATIVES_TABULATION_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

namespace topos {

void tabulateGenerate(mlir::tensor::GenerateOp op,
                      mlir::RewriterBase &rewriter);
void tabulatePad(mlir::tensor::PadOp op, mlir::RewriterBase &rewriter);
void tabulateGather(mlir::tensor::GatherOp op, mlir::RewriterBase &rewriter);
void tabulateSlice(mlir::tensor::ExtractSliceOp op,
                   mlir::RewriterBase &rewriter);

} // namespace topos

#endif // TOPOS_DERIVATIVES_TABULATION_H
