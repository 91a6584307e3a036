//===- Parameters.h - A function's parameters in a checkpoint ---*- C++ -*-===//

#ifndef TOPOS_LIB_SOURCE_PARAMETERS_H
#define TOPOS_LIB_SOURCE_PARAMETERS_H

#include "Tensor/Checkpoint.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace topos {

/// The first part, such as "model.", that the names of all parameters have, or
/// nothing. It names the model's argument, so a model saved alone lacks it.
llvm::StringRef getParameterPrefix(mlir::func::FuncOp function);

/// What the entries of `checkpoint` leave out of the parameters' names: that
/// prefix, or nothing. It is the same for all, so none is from another model.
llvm::StringRef findOmittedPrefix(mlir::func::FuncOp function,
                                  const Checkpoint &checkpoint);

} // namespace topos

#endif // TOPOS_LIB_SOURCE_PARAMETERS_H
