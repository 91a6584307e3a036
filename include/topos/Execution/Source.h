//===- Source.h - Reading MLIR that users wrote -----------------*- C++ -*-===//

#ifndef TOPOS_EXECUTION_SOURCE_H
#define TOPOS_EXECUTION_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace topos {

/// Reads a file, or standard input for "-", as MLIR's parser can take it:
/// bytecode, or UTF-8 with no byte-order mark, that passes `checkSourceLimits`.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSource(llvm::StringRef path);

/// For a caller that leaves the parsing of `source`, from `readSource`, to
/// other code. Refuses bytecode as `parseModule` does, or else replaces it by
/// an equivalent that is safe to read. Leaves text as it is.
llvm::Error screenBytecode(std::unique_ptr<llvm::MemoryBuffer> &source,
                           const mlir::DialectRegistry &registry);

/// Parses and verifies text or bytecode that is within all limits. An error
/// holds the text of the diagnostics. Damaged bytecode is an error too: it is
/// first read by a child process, which has ended when these return.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
parseModule(llvm::MemoryBufferRef source, mlir::MLIRContext &context);
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
readModule(llvm::StringRef path, mlir::MLIRContext &context);

} // namespace topos

#endif // TOPOS_EXECUTION_SOURCE_H
