//===- Passes.h - Passes on the topos dialect -------------------*- C++ -*-===//

#ifndef TOPOS_DIALECT_PASSES_H
#define TOPOS_DIALECT_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace topos {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "topos/Dialect/Passes.h.inc"

/// Gives `function` these argument types, and refines its body, its results and
/// what it calls, as `--topos-infer-shapes` does. It keeps its name; its
/// callers go on calling a generic copy. On failure there is a diagnostic, and
/// the module is fit only to be dropped.
mlir::LogicalResult specializeFunction(mlir::func::FuncOp function,
                                       mlir::TypeRange argumentTypes);

} // namespace topos

#endif // TOPOS_DIALECT_PASSES_H
