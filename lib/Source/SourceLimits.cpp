//===- SourceLimits.cpp - How deeply MLIR input may nest ------------------===//

#include "Source/Scanners.h"

#include "mlir/Bytecode/BytecodeReader.h"

using namespace llvm;
using namespace topos;

char LimitError::ID;

void LimitError::log(raw_ostream &stream) const {
  stream << file;
  if (line != 0)
    stream << ':' << line << ':' << column;
  stream << ": error: " << reason;
}

std::error_code LimitError::convertToErrorCode() const {
  return inconvertibleErrorCode();
}

Error topos::checkSourceLimits(MemoryBufferRef source) {
  return mlir::isBytecode(source) ? Error::success() : scanText(source);
}
