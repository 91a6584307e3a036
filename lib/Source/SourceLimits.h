//===- SourceLimits.h - How deeply MLIR input may nest ----------*- C++ -*-===//
//
// MLIR's parsers, printers and walkers recurse over what nests, so input that
// is deep enough overflows the stack. These checks refuse it first.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_SOURCE_SOURCELIMITS_H
#define TOPOS_LIB_SOURCE_SOURCELIMITS_H

#include "mlir/IR/DialectRegistry.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <cstdint>
#include <string>

namespace topos {

inline constexpr int kDeepestNesting = 256;
/// Attributes that each hold the last one twice are shallow, and yet print
/// forever.
inline constexpr int64_t kLargestExpansion = 1 << 24;

/// Input that is past a limit.
struct LimitError : llvm::ErrorInfo<LimitError> {
  LimitError(llvm::StringRef file, const llvm::Twine &reason, size_t line = 0,
             size_t column = 0)
      : file(file), reason(reason.str()), line(line), column(column) {}

  void log(llvm::raw_ostream &stream) const override;
  std::error_code convertToErrorCode() const override;

  std::string file;
  std::string reason;
  /// From 1 in text, and 0 in bytecode.
  size_t line, column;

  static char ID;
};

/// Refuses text that MLIR could not safely read. Whatever else is wrong with it
/// is left for MLIR to report. Bytecode is for `checkAttributeLimits`.
llvm::Error checkSourceLimits(llvm::MemoryBufferRef source);

/// Refuses bytecode that is past a limit or damaged, which shows only as it is
/// read. This is `screenBytecode` for a caller that cannot replace its input.
llvm::Error checkAttributeLimits(llvm::MemoryBufferRef source,
                                 const mlir::DialectRegistry &registry);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_SOURCELIMITS_H
