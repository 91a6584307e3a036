//===- Pipelines.h - The named pipelines ------------------------*- C++ -*-===//

#ifndef TOPOS_LIB_PIPELINES_PIPELINES_H
#define TOPOS_LIB_PIPELINES_PIPELINES_H

#include "Codegen/Passes.h"

namespace topos {

/// Refines shapes, hoists slices and expands derivative requests, for every
/// engine alike. Nothing is folded or merged before differentiation.
void buildPreparationPipeline(mlir::OpPassManager &pm);

/// What follows the preparation. It refines no public function's type, so a
/// caller may read the signatures beforehand. In the LLVM dialect each public
/// function is a `topos_program`, as topos/Runtime/Program.h describes.
void buildCompilationPipeline(mlir::OpPassManager &pm,
                              const CodegenOptions &options, Stage last);

/// What follows the preparation instead, to end in StableHLO.
void buildStableHLOPipeline(mlir::OpPassManager &pm);

} // namespace topos

#endif // TOPOS_LIB_PIPELINES_PIPELINES_H
