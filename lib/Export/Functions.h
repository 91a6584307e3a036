//===- Functions.h - Exporting functions, each in its own way ---*- C++ -*-===//

#ifndef TOPOS_LIB_EXPORT_FUNCTIONS_H
#define TOPOS_LIB_EXPORT_FUNCTIONS_H

#include "topos/Execution/Export.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <vector>

namespace topos {

struct ExportedFunction {
  mlir::func::FuncOp op;
  Numerics numerics = Numerics::Fast;
  /// As in `ExportEntry`.
  std::vector<TensorSpec> inputSpecs;
  /// What `NAME_init` writes: nothing, or a value or null for each argument.
  std::vector<Tensor> initialValues;
  /// The values of the last arguments, which the library passes by itself.
  /// Unlike constants in the code, they are shared with the other functions.
  std::vector<Tensor> boundValues;
};

/// Like `exportLibrary`, for at least one function of any modules and contexts.
/// They stand in for the options' `entries`, `numerics` and `getParameter`.
llvm::Error exportFunctions(llvm::ArrayRef<ExportedFunction> functions,
                            const ExportOptions &options);

/// Gives what `getParameter` leaves out of the names of a function's
/// parameters.
using PrefixFinder = llvm::function_ref<llvm::StringRef(mlir::func::FuncOp)>;

/// Like `exportLibrary`, for values that may be stored under shorter names.
llvm::Error exportEntries(mlir::ModuleOp module, const ExportOptions &options,
                          PrefixFinder findPrefix);

} // namespace topos

#endif // TOPOS_LIB_EXPORT_FUNCTIONS_H
