//===- Expansions.h - Topos ops in terms of simpler ones --------*- C++ -*-===//

#ifndef TOPOS_LIB_CONVERSION_EXPANSIONS_H
#define TOPOS_LIB_CONVERSION_EXPANSIONS_H

#include "Dialect/Transforms/Expr.h"

namespace topos {

/// Builds what `op` gives for `operands` from other topos ops and scf's loops,
/// with the interpreter's bits. Builds nothing unless `op` has known ranks
/// and is a matrix op, a put, a cumsum or a recurrence.
llvm::SmallVector<mlir::Value> expand(mlir::OpBuilder &builder,
                                      mlir::Operation *op,
                                      mlir::ValueRange operands);

/// Expands each `topos.solve` within `root`. Those of one matrix in one block
/// share their factors.
void expandSolves(mlir::Operation *root);

} // namespace topos

#endif // TOPOS_LIB_CONVERSION_EXPANSIONS_H
