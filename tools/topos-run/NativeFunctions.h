//===- NativeFunctions.h - Native code for the interpreter ------*- C++ -*-===//

#ifndef TOPOS_TOOLS_TOPOS_RUN_NATIVEFUNCTIONS_H
#define TOPOS_TOOLS_TOPOS_RUN_NATIVEFUNCTIONS_H

#include "topos/Execution/CompiledFunction.h"
#include "topos/Interpreter/Interpreter.h"

namespace topos {

/// Runs declared functions from `sharedLibs`, by compiling a call of each. With
/// no library it is null, and the interpreter runs no native code.
NativeCaller makeNativeCaller(std::vector<std::string> sharedLibs);

} // namespace topos

#endif // TOPOS_TOOLS_TOPOS_RUN_NATIVEFUNCTIONS_H
