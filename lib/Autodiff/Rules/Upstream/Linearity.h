//===- Linearity.h - Whether a custom rule can be transposed ----*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RULES_UPSTREAM_LINEARITY_H
#define TOPOS_AUTODIFF_RULES_UPSTREAM_LINEARITY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

namespace topos {

/// Reports an error at the op, if any, by which the `results` of `rule` are not
/// linear in its arguments from `firstSeed` on. Tests for zero and for NaN do
/// not count, since the guards of derivatives are made of them.
mlir::LogicalResult checkLinear(mlir::func::FuncOp rule, unsigned firstSeed,
                                llvm::ArrayRef<unsigned> results,
                                mlir::SymbolTableCollection &symbolTables);

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_UPSTREAM_LINEARITY_H
