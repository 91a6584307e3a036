//===- Entry.h - The function to run, and its arguments ---------*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_ENTRY_H
#define TOPOS_LIB_SOURCE_ENTRY_H

#include "topos/Tensor/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>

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
/// there are none, refines shapes and expands derivative requests. The specs
/// may leave extents dynamic. The copy has tensors for memrefs, as
/// `passBuffersAsTensors` describes.
llvm::Expected<PreparedEntry>
prepareEntry(mlir::func::FuncOp entry,
             llvm::ArrayRef<TensorSpec> argumentSpecs = {});

/// Such as "argument 0 ('weights') of @loss".
std::string describeArgument(llvm::StringRef function, size_t position,
                             std::optional<llvm::StringRef> parameter);

llvm::Error wrongArgumentCount(llvm::StringRef function, size_t wanted,
                               size_t given);

/// Names both types and, where the elements differ, the remedy.
llvm::Error wrongArgumentType(llvm::StringRef argument,
                              const TensorSpec &wanted,
                              const TensorSpec &given);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_ENTRY_H
