//===- Steps.h - The steps of a compile, and of a call ----------*- C++ -*-===//

#ifndef TOPOS_LIB_JIT_STEPS_H
#define TOPOS_LIB_JIT_STEPS_H

#include "Codegen/Target.h"
#include "Runtime/Support.h"
#include "topos/Codegen/Options.h"
#include "topos/Execution/Signature.h"
#include "topos/Runtime/Program.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Allocator.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <string>
#include <vector>

namespace topos {

/// Calls `load` with `library` set to what some process made earlier of this
/// very module. If there is none or it does not load, `compile` sets it, and it
/// is kept once it has loaded. A cache that is damaged or cannot be written is
/// no error; only a wrong TOPOS_CACHE_SIZE is.
llvm::Error loadThroughCache(mlir::ModuleOp module,
                             const CodegenOptions &options,
                             const Target &target, std::string &library,
                             llvm::function_ref<llvm::Error()> compile,
                             llvm::function_ref<llvm::Error()> load);

/// Links a library from `compileToLibrary` against the runtime, `sharedLibs`
/// and the C library. The code is unloaded with the last pointer to it.
llvm::Expected<std::shared_ptr<const topos_program>>
loadProgram(llvm::StringRef library, llvm::ArrayRef<std::string> sharedLibs);

/// Checks the raw buffers of a static signature, as exported functions do.
class BufferChecker {
public:
  explicit BufferChecker(const Signature &signature);

  llvm::Error check(void *const *buffers) const;

private:
  llvm::BumpPtrAllocator names;
  std::vector<ToposBufferUse> uses;
};

/// Replaces by a copy each argument that a write in place would change. Fails
/// if two that are written overlap.
llvm::Error separateArguments(const Signature &signature,
                              llvm::MutableArrayRef<Tensor> arguments);

} // namespace topos

#endif // TOPOS_LIB_JIT_STEPS_H
