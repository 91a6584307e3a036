//===- Pipelines.h - The named pipelines ------------------------*- C++ -*-===//

#ifndef TOPOS_LIB_PIPELINES_PIPELINES_H
#define TOPOS_LIB_PIPELINES_PIPELINES_H

#include "topos/Codegen/Options.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace topos {

/// Refines shapes and expands derivative requests, which is all that the
/// interpreter needs. Nothing is folded or merged before differentiation.
void buildPreparationPipeline(mlir::OpPassManager &pm);

/// `--topos-to-schedule`: from any valid module to kernels with schedules.
void buildToSchedulePipeline(mlir::OpPassManager &pm,
                             const CodegenOptions &options);

/// `--topos-to-affine`: from any valid module to affine loops over vectors.
void buildToAffinePipeline(mlir::OpPassManager &pm,
                           const CodegenOptions &options);

/// `--topos-to-llvm`: from any valid module to the LLVM dialect. Each public
/// function becomes a `topos_program`, as topos/Runtime/Program.h describes.
void buildToLLVMPipeline(mlir::OpPassManager &pm,
                         const CodegenOptions &options);

/// The parts of those pipelines that follow the preparation. They refine no
/// public function's type, so a caller may read the signatures beforehand.
void buildPreparedToSchedulePipeline(mlir::OpPassManager &pm,
                                     const CodegenOptions &options);
void buildPreparedToLLVMPipeline(mlir::OpPassManager &pm,
                                 const CodegenOptions &options);

} // namespace topos

#endif // TOPOS_LIB_PIPELINES_PIPELINES_H
