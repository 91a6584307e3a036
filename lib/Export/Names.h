//===- Names.h - The names that C and C++ have taken ------------*- C++ -*-===//

#ifndef TOPOS_LIB_EXPORT_NAMES_H
#define TOPOS_LIB_EXPORT_NAMES_H

#include "llvm/ADT/StringRef.h"

namespace topos {

/// Whether an exported header cannot give `identifier` to a parameter. Names
/// that begin with an underscore are never chosen, and so are not covered.
bool isReserved(llvm::StringRef identifier);

/// Whether it cannot give `identifier` to a function.
bool isReservedAtFileScope(llvm::StringRef identifier);

/// Whether this machine's C library defines `symbol`. A model of that name
/// would clash with its declaration, or take its place for the whole program.
bool isInCLibrary(llvm::StringRef symbol);

} // namespace topos

#endif // TOPOS_LIB_EXPORT_NAMES_H
