//===- Embedded.h - Files that are built into the compiler ------*- C++ -*-===//

#ifndef TOPOS_LIB_EXPORT_EMBEDDED_H
#define TOPOS_LIB_EXPORT_EMBEDDED_H

#include <string_view>

namespace topos {

/// The text of topos/Runtime/Context.h.
std::string_view getContextHeader();

/// The runtime as LLVM bitcode for Linux. Empty if the build had no clang.
std::string_view getRuntimeForX86();
std::string_view getRuntimeForAArch64();

} // namespace topos

#endif // TOPOS_LIB_EXPORT_EMBEDDED_H
