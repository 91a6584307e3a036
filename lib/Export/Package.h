//===- Package.h - From an object to a library file -------------*- C++ -*-===//

#ifndef TOPOS_LIB_EXPORT_PACKAGE_H
#define TOPOS_LIB_EXPORT_PACKAGE_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/TargetParser/Triple.h"

#include <string>

namespace topos {

/// Returns the bytes of the library.
llvm::Expected<std::string> makeSharedLibrary(llvm::StringRef object,
                                              const llvm::Triple &triple);

} // namespace topos

#endif // TOPOS_LIB_EXPORT_PACKAGE_H
