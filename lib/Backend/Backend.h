//===- Backend.h - From a prepared function to objects ----------*- C++ -*-===//

#ifndef TOPOS_LIB_BACKEND_BACKEND_H
#define TOPOS_LIB_BACKEND_BACKEND_H

#include "Codegen/Target.h"
#include "Runtime/Support.h"
#include "topos/Codegen/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/FunctionExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>
#include <pthread.h>
#include <string>
#include <vector>

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace topos {

/// The symbol of the `topos_program` that `lowerToLLVMIR` defines.
constexpr llvm::StringLiteral kProgramSymbol = "topos.program";

/// A function that LLVM may call by `name`, and the runtime's own for it.
struct Libcall {
  llvm::StringLiteral name;
  llvm::StringLiteral runtimeName;
  void (*address)();
};
llvm::ArrayRef<Libcall> getLibcalls();

/// Gives every definition internal linkage, and a name that no C function has,
/// so that one called `exp` does not stand in for libm's.
void makeLocal(llvm::Module &module);

/// Lowers `module` in place, and translates it. Its only public function is
/// `entry`, whose program is the only external definition in the result.
llvm::Expected<std::unique_ptr<llvm::Module>>
lowerToLLVMIR(mlir::ModuleOp module, llvm::StringRef entry,
              const CodegenOptions &options, const Target &target,
              llvm::LLVMContext &context);

/// Tidies generated code, which is already vectorized and unrolled.
void optimize(llvm::Module &module, llvm::TargetMachine &machine);

llvm::Expected<std::string> emitObject(llvm::Module &module,
                                       llvm::TargetMachine &machine);

llvm::Expected<std::string>
makeStaticLibrary(llvm::ArrayRef<std::string> objects);

/// Optimizes and emits `module` as a static library, on several threads if it
/// is large enough to gain.
llvm::Expected<std::string> compileToLibrary(llvm::Module &module,
                                             const Target &target);

/// The target's features that LLVM uses of its own accord. Others, such as
/// those for cryptography, do not keep code from running.
std::vector<ToposCpuFeature> getRequiredFeatures(const Target &target);

/// Fails unless this machine can run code for `target`.
llvm::Error checkRunsOnHost(const Target &target);

/// Starts a thread, for the caller to join or detach, that has a deep stack and
/// all the CPUs of the process. Returns nothing if the system refuses, where
/// `llvm::thread` would abort.
std::optional<pthread_t> startThread(llvm::unique_function<void()> work);

} // namespace topos

#endif // TOPOS_LIB_BACKEND_BACKEND_H
