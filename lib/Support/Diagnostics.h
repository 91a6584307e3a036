//===- Diagnostics.h - MLIR's diagnostics as llvm::Error --------*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_DIAGNOSTICS_H
#define TOPOS_LIB_SUPPORT_DIAGNOSTICS_H

#include "mlir/IR/MLIRContext.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/LogicalResult.h"
#include "llvm/Support/SourceMgr.h"

namespace topos {

/// Runs `action`. If it fails, returns the errors that it emitted, with their
/// lines from `sources` or from disk. Warnings go to the context's handlers.
/// Handlers belong to a context, so no other thread may emit errors in it.
llvm::Error captureErrors(mlir::MLIRContext *context,
                          llvm::function_ref<llvm::LogicalResult()> action,
                          llvm::SourceMgr *sources = nullptr);

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_DIAGNOSTICS_H
