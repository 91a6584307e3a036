//===- Scanners.h - Measuring input before MLIR reads it --------*- C++ -*-===//

#ifndef TOPOS_LIB_EXECUTION_LIMITS_SCANNERS_H
#define TOPOS_LIB_EXECUTION_LIMITS_SCANNERS_H

#include "topos/Execution/SourceLimits.h"

#include "mlir/IR/AsmState.h"

namespace topos {

llvm::Error scanText(llvm::MemoryBufferRef source);
llvm::Error scanBytecode(llvm::MemoryBufferRef source);

/// Has `read` read `source`, unverified, and checks the attributes, types and
/// locations of bytecode. A null from `read` is left for the caller to report.
llvm::Error readWithinLimits(
    llvm::MemoryBufferRef source, mlir::MLIRContext &context,
    llvm::function_ref<mlir::Operation *(const mlir::ParserConfig &)> read);

/// Says that `what` is past `kDeepestNesting`.
inline std::string nestsTooDeeply(llvm::StringRef what) {
  return (what + " nest deeper than the limit of " +
          llvm::Twine(kDeepestNesting))
      .str();
}

} // namespace topos

#endif // TOPOS_LIB_EXECUTION_LIMITS_SCANNERS_H
