//===- Scanners.h - Measuring how deeply input nests ------------*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_SCANNERS_H
#define TOPOS_LIB_SOURCE_SCANNERS_H

#include "Source/SourceLimits.h"

#include "mlir/IR/AsmState.h"

namespace topos {

llvm::Error scanText(llvm::MemoryBufferRef source);

/// The limits on bytecode, whose depth shows only as it is read.
class BytecodeLimits {
public:
  /// Makes a reader with `config` give up once `source` is plainly too deep.
  BytecodeLimits(llvm::MemoryBufferRef source, mlir::ParserConfig &config);
  BytecodeLimits(const BytecodeLimits &) = delete;
  BytecodeLimits &operator=(const BytecodeLimits &) = delete;

  /// Measures what the reader gave.
  llvm::LogicalResult check(mlir::Operation *root);

  /// Says which limit was passed, or is empty.
  const std::string &getRefusal() const { return refusal; }

private:
  int64_t triesLeft;
  std::string refusal;
};

/// Says that `what` is past `kDeepestNesting`.
inline std::string nestsTooDeeply(llvm::StringRef what) {
  return (what + " nest deeper than the limit of " +
          llvm::Twine(kDeepestNesting))
      .str();
}

} // namespace topos

#endif // TOPOS_LIB_SOURCE_SCANNERS_H
