//===- Printable.h - Names from files, fit for a terminal -------*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_PRINTABLE_H
#define TOPOS_LIB_SUPPORT_PRINTABLE_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace topos {

/// `text` as one line of UTF-8 with no control characters. Each byte that is
/// not part of a printable character is escaped as in MLIR's strings: `\1B`.
std::string toPrintable(llvm::StringRef text);

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_PRINTABLE_H
