//===- Rewrite.h - Bytecode that is safe to read ----------------*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_REWRITE_H
#define TOPOS_LIB_SOURCE_REWRITE_H

#include "mlir/IR/MLIRContext.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <string>

namespace topos {

/// Has a child process read `source`, which is aligned like the resources in
/// it, check it and write it anew. Fails if it is damaged or past a limit.
llvm::Expected<std::string> rewriteBytecode(llvm::MemoryBufferRef source,
                                            mlir::MLIRContext &context);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_REWRITE_H
