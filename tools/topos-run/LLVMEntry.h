//===- LLVMEntry.h - Entries in the LLVM dialect ----------------*- C++ -*-===//

#ifndef TOPOS_TOOLS_TOPOS_RUN_LLVMENTRY_H
#define TOPOS_TOOLS_TOPOS_RUN_LLVMENTRY_H

#include "mlir/IR/BuiltinOps.h"

namespace topos {

/// If the entry called `name`, or the default one, is an `llvm.func`, gives its
/// name to a `func.func` that does the same.
void raiseLLVMEntry(mlir::ModuleOp module, llvm::StringRef name);

} // namespace topos

#endif // TOPOS_TOOLS_TOPOS_RUN_LLVMENTRY_H
