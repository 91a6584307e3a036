//===- Export.h - Ahead-of-time libraries -----------------------*- C++ -*-===//

#ifndef TOPOS_EXECUTION_EXPORT_H
#define TOPOS_EXECUTION_EXPORT_H

#include "topos/Codegen/Options.h"
#include "topos/Tensor/Tensor.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <functional>
#include <string>
#include <vector>

namespace topos {

struct ExportEntry {
  /// Empty is `main`, or the only public function.
  std::string function;
  /// The types that fix a generic function: one per argument, or one per
  /// generic argument. Those that `getParameter` gives are not counted. An
  /// extent that stays dynamic is passed by each call. A function whose ranks
  /// are known needs none.
  std::vector<TensorSpec> inputSpecs;
};

struct ExportOptions : CodegenOptions {
  /// The suffix picks an object (.o), a static (.a) or a shared library (.so).
  /// Only the last needs a C compiler, to link it: $CC, or else `cc`.
  std::string libraryPath;
  /// Where to write the C header, if anywhere. A file that is there already
  /// must be empty, or a header from an earlier export.
  std::string headerPath;
  /// Goes before the name of every symbol.
  std::string prefix;
  /// Ends the error for a function whose name C cannot use.
  std::string renamingAdvice = "give the symbols a prefix";
  /// None is one default entry.
  std::vector<ExportEntry> entries;
  /// If set, gives each marked parameter's initial value, for `NAME_init`.
  /// With or without it, `NAME_load` reads them from a checkpoint at run time.
  std::function<llvm::Expected<Tensor>(llvm::StringRef name)> getParameter;
};

/// Compiles functions of `module` to a library that needs only the C library.
/// The library and its header are both written whole, or neither is.
llvm::Error exportLibrary(mlir::ModuleOp module, const ExportOptions &options);

} // namespace topos

#endif // TOPOS_EXECUTION_EXPORT_H
