//===- LoadedProgram.h - Objects linked into this process -------*- C++ -*-===//

#ifndef TOPOS_LIB_JIT_LOADEDPROGRAM_H
#define TOPOS_LIB_JIT_LOADEDPROGRAM_H

#include "topos/Runtime/Program.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <string>

namespace topos {

/// Links the objects of one program against the runtime and the C library. The
/// code is unloaded with the last pointer to it.
llvm::Expected<std::shared_ptr<const topos_program>>
loadProgram(llvm::ArrayRef<std::string> objects);

} // namespace topos

#endif // TOPOS_LIB_JIT_LOADEDPROGRAM_H
