//===- Halves.h - A derivative that waits for its seeds ---------*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_HALVES_H
#define TOPOS_LIB_SOURCE_HALVES_H

#include "Source/Entry.h"
#include "topos/Codegen/Options.h"

namespace topos {

/// Two functions that have been fused as one. Each compiles as any other does.
struct Halves {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// From the primals, to the outputs and then the residuals.
  mlir::func::FuncOp forward;
  /// From some primals, the seeds and the residuals, to the gradients.
  mlir::func::FuncOp backward;
  /// The positions of the primals that `backward` takes.
  llvm::ArrayRef<int64_t> primals;
};

/// Cuts a copy of `entry`, which takes primals and then `seeds` seeds, and
/// gives `outputs` outputs and then gradients.
llvm::Expected<Halves> cutInHalves(mlir::func::FuncOp entry, unsigned seeds,
                                   unsigned outputs,
                                   const CodegenOptions &options);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_HALVES_H
