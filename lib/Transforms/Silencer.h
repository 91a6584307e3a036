//===- Silencer.h - Asks a check without its diagnostics --------*- C++ -*-===//

#ifndef TOPOS_LIB_TRANSFORMS_SILENCER_H
#define TOPOS_LIB_TRANSFORMS_SILENCER_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Threading.h"

namespace topos {

/// While it lives, drops the diagnostics of this thread alone.
struct Silencer : mlir::ScopedDiagnosticHandler {
  explicit Silencer(mlir::MLIRContext *context)
      : ScopedDiagnosticHandler(
            context, [thread = llvm::get_threadid()](mlir::Diagnostic &) {
              return mlir::success(llvm::get_threadid() == thread);
            }) {}
};

} // namespace topos

#endif // TOPOS_LIB_TRANSFORMS_SILENCER_H
