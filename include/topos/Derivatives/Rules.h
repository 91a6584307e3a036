//===- Rules.h - The derivative rules that Topos provides -------*- C++ -*-===//

#ifndef TOPOS_DERIVATIVES_RULES_H
#define TOPOS_DERIVATIVES_RULES_H

#include "topos/Autodiff/Arithmetic.h"

#include "mlir/IR/DialectRegistry.h"

namespace topos {

/// Each attaches the rules of one dialect, for when that dialect is loaded.
void registerArithDerivatives(mlir::DialectRegistry &registry);
void registerBufferizationDerivatives(mlir::DialectRegistry &registry);
void registerComplexDerivatives(mlir::DialectRegistry &registry);
void registerFuncDerivatives(mlir::DialectRegistry &registry);
void registerLinalgDerivatives(mlir::DialectRegistry &registry);
void registerLLVMDerivatives(mlir::DialectRegistry &registry);
void registerMathDerivatives(mlir::DialectRegistry &registry);
void registerSCFDerivatives(mlir::DialectRegistry &registry);
void registerTensorDerivatives(mlir::DialectRegistry &registry);
void registerVectorDerivatives(mlir::DialectRegistry &registry);

/// All of the above. `Topos::UpstreamRules` has these, and no topos op.
void registerUpstreamDerivatives(mlir::DialectRegistry &registry);

/// The rules of the topos ops, alone or with those of upstream's.
void registerToposDerivatives(mlir::DialectRegistry &registry);
void registerAllDerivatives(mlir::DialectRegistry &registry);

/// Picks topos ops for a block that has some, and otherwise upstream's.
const Arithmetic &chooseArithmetic(mlir::Block &block);

} // namespace topos

#endif // TOPOS_DERIVATIVES_RULES_H
