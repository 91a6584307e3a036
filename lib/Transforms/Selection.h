//===- Selection.h - The functions that `func=` names -----------*- C++ -*-===//

#ifndef TOPOS_TRANSFORMS_SELECTION_H
#define TOPOS_TRANSFORMS_SELECTION_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

#include <cstdint>

namespace topos {

struct SelectedFunction {
  mlir::FunctionOpInterface function;
  /// The arguments that were listed behind its name, if any.
  llvm::SmallVector<int64_t> wrt;
};

/// Reads a list such as `f,inner::g(0),inner::g(1,2)`. A name without a path
/// may also be that of one function in a nested module.
mlir::FailureOr<llvm::SmallVector<SelectedFunction>>
selectFunctions(mlir::ModuleOp module, llvm::StringRef list);

} // namespace topos

#endif // TOPOS_TRANSFORMS_SELECTION_H
