//===- LoadedProgram.h - Objects linked into this process -------*- C++ -*-===//

#ifndef TOPOS_LIB_JIT_LOADEDPROGRAM_H
#define TOPOS_LIB_JIT_LOADEDPROGRAM_H

#include "topos/Runtime/Program.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace topos {

/// Links a library from `compileToLibrary` against the runtime and the C
/// library. The code is unloaded with the last pointer to it.
llvm::Expected<std::shared_ptr<const topos_program>>
loadProgram(llvm::StringRef library);

} // namespace topos

#endif // TOPOS_LIB_JIT_LOADEDPROGRAM_H
