//===- Pipelines.h - The named pipelines ------------------------*- C++ -*-===//

#ifndef TOPOS_PIPELINES_PIPELINES_H
#define TOPOS_PIPELINES_PIPELINES_H

#include "topos/Codegen/Options.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace topos {

/// Refines shapes and expands derivative requests, which is all that the
/// interpreter needs. Nothing is folded or merged before differentiation.
void buildPreparationPipeline(mlir::OpPassManager &pm);

/// `--topos-to-affine`: from any valid module to affine loops over vectors.
void buildToAffinePipeline(mlir::OpPassManager &pm,
                           const CodegenOptions &options);

/// `--topos-to-llvm`: from any valid module to the LLVM dialect. Each public
/// function becomes a `topos_program`, as topos/Runtime/Program.h describes.
void buildToLLVMPipeline(mlir::OpPassManager &pm,
                         const CodegenOptions &options);

/// The part of `--topos-to-llvm` that follows the preparation. It refines no
/// public function's type, so a caller may read the signatures beforehand.
void buildPreparedToLLVMPipeline(mlir::OpPassManager &pm,
                                 const CodegenOptions &options);

} // namespace topos

#endif // TOPOS_PIPELINES_PIPELINES_H
