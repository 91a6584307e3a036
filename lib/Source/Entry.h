//===- Entry.h - Choosing the function to run -------------------*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_ENTRY_H
#define TOPOS_LIB_SOURCE_ENTRY_H

#include "topos/Tensor/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

#include <optional>

namespace topos {

/// The function called `name`. With no name: `main`, or the only public one.
llvm::Expected<mlir::func::FuncOp> findEntry(mlir::ModuleOp module,
                                             llvm::StringRef name = {});

/// The name in an argument's `topos.parameter`, if it is marked.
std::optional<llvm::StringRef> getParameterName(mlir::func::FuncOp function,
                                                unsigned argument);

/// A function that is ready to be interpreted or lowered, in its own module.
struct PreparedEntry {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The module's only public function.
  mlir::func::FuncOp function;
};

/// Copies `entry` and what it uses, specializes it on `argumentSpecs` unless
/// there are none, refines shapes and expands derivative requests.
llvm::Expected<PreparedEntry>
prepareEntry(mlir::func::FuncOp entry,
             llvm::ArrayRef<TensorSpec> argumentSpecs = {});

} // namespace topos

#endif // TOPOS_LIB_SOURCE_ENTRY_H
