//===- Screening.h - Refusing what MLIR could not safely read ---*- C++ -*-===//
//
// MLIR's parsers, printers and walkers recurse over what nests, so input that
// is deep enough overflows the stack. These checks refuse it first.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_SOURCE_SCREENING_H
#define TOPOS_LIB_SOURCE_SCREENING_H

#include "mlir/IR/MLIRContext.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <optional>
#include <string>

namespace topos {

inline constexpr int kDeepestNesting = 256;
/// Attributes that each hold the last one twice are shallow, yet print forever.
inline constexpr int64_t kLargestExpansion = 1 << 24;

inline std::string tooDeep(llvm::StringRef what) {
  return what.str() + " nest deeper than the limit of " +
         std::to_string(kDeepestNesting);
}

/// Where text passes a limit, counting from 1.
struct Excess {
  size_t line, column;
  std::string reason;
};

/// Whatever else is wrong with `text` is left for MLIR to report.
std::optional<Excess> checkTextLimits(llvm::StringRef text);

/// Has a child process read `source`, check it and write it anew. Fails if it
/// is damaged or past a limit.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
screenBytecode(llvm::MemoryBufferRef source, mlir::MLIRContext &context);

/// `readModule` for a caller that leaves the parsing to other code. Gives UTF-8
/// with no byte-order mark, or bytecode, that is safe to parse.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSource(llvm::StringRef path, const mlir::DialectRegistry &registry);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_SCREENING_H
