//===- ParallelLoops.h - Parallel loops as nests of scf.for -----*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_PARALLELLOOPS_H
#define TOPOS_LIB_SUPPORT_PARALLELLOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"

namespace topos {

/// Each moves the body of `loop` into a nest of `scf.for`, which replaces it.
void convertToFor(mlir::scf::ForallOp loop, mlir::RewriterBase &rewriter);
void convertToFor(mlir::scf::ParallelOp loop, mlir::RewriterBase &rewriter);

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_PARALLELLOOPS_H
