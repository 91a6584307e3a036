//===- Source.h - Reading MLIR that users wrote -----------------*- C++ -*-===//

#ifndef TOPOS_EXECUTION_SOURCE_H
#define TOPOS_EXECUTION_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace topos {

/// Parses and verifies text or bytecode that is within all limits. An error
/// holds the text of the diagnostics. Damaged bytecode is an error too: it is
/// first read by a child process, which has ended when these return.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
parseModule(llvm::MemoryBufferRef source, mlir::MLIRContext &context);
/// The path "-" is standard input.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
readModule(llvm::StringRef path, mlir::MLIRContext &context);

} // namespace topos

#endif // TOPOS_EXECUTION_SOURCE_H
