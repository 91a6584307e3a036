//===- CompiledFunction.h - Just-in-time compilation ------------*- C++ -*-===//

#ifndef TOPOS_EXECUTION_COMPILEDFUNCTION_H
#define TOPOS_EXECUTION_COMPILEDFUNCTION_H

#include "topos/Codegen/Options.h"
#include "topos/Execution/Signature.h"
#include "topos/Tensor/Tensor.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace topos {

struct CompileOptions : CodegenOptions {
  /// The function to compile. Empty is `main`, or the only public function.
  std::string entry;
  /// If not empty, one per argument: the function is specialized on these.
  std::vector<TensorSpec> argumentSpecs;
  /// Whether to look in, and add to, the cache of machine code on disk.
  bool useCache = true;
  /// Shared libraries that define functions which the module only declares.
  /// They are searched in order, before the process, and stay loaded.
  std::vector<std::string> sharedLibs;
};

/// What one kernel launch cost in a profiled call.
struct KernelProfile {
  std::string description;
  /// "file:line:column", or empty.
  std::string location;
  /// Totals over all launches.
  int64_t launches = 0;
  int64_t flops = 0;
  double seconds = 0;
};

struct CallOptions {
  /// Zero is `TOPOS_NUM_THREADS`, or else the CPUs that the process may use.
  int threads = 0;
  /// If the function was compiled with `profile`, the call adds its costs here.
  std::vector<KernelProfile> *profile = nullptr;
  /// Replaces the built-in pool, as the fields of a `topos_context` do.
  void (*parallelFor)(void *pool, void (*work)(void *data, int i), void *data,
                      int count) = nullptr;
  void *pool = nullptr;
};

/// One function as machine code. It is immutable and needs neither its module
/// nor its MLIR context any more. Copies share the code, and any number of
/// threads may call it at once.
class CompiledFunction {
public:
  /// Compiles a copy of `module`, whose context needs `registerDialects` and
  /// is used by no other thread meanwhile. An error holds the text of the
  /// diagnostics.
  static llvm::Expected<CompiledFunction>
  compile(mlir::ModuleOp module, const CompileOptions &options = {});

  /// Says for each kernel that `compile` would make how it runs, and why it is
  /// slow if it is. The CPU need not be this machine's.
  static llvm::Expected<std::string>
  explain(mlir::ModuleOp module, const CompileOptions &options = {});

  const Signature &getSignature() const;

  /// The bytes of temporary storage that one call on `threads` threads uses.
  size_t getWorkspaceSize(int threads = 0) const;

  /// Checks the arguments, then calls the function. Results are new tensors,
  /// but for one marked `topos.in_place`: that is its argument, overwritten.
  /// An argument that overlaps it is read from a copy, unless that one too is
  /// updated in place, which is an error.
  llvm::Expected<std::vector<Tensor>>
  call(llvm::ArrayRef<Tensor> arguments, const CallOptions &options = {}) const;

  /// Calls a function whose signature is static, allocating nothing; workspaces
  /// are kept from call to call.
  ///
  /// `buffers` has one pointer per argument, then one per result, each to
  /// row-major data aligned to its element. That of an in-place result is
  /// ignored, as is that of an empty buffer. Fails before anything runs if a
  /// buffer is null or misaligned, or if one that is written overlaps another.
  llvm::Error invoke(void *const *buffers,
                     const CallOptions &options = {}) const;

  /// `invoke` for a binding that has made those checks on its own arrays.
  llvm::Error invokePrechecked(void *const *buffers,
                               const CallOptions &options = {}) const;

private:
  struct Impl;
  explicit CompiledFunction(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl;
};

} // namespace topos

#endif // TOPOS_EXECUTION_COMPILEDFUNCTION_H
