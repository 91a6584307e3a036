//===- Totals.h - Sums of scatters ------------------------------*- C++ -*-===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_TOTALS_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_TOTALS_H

#include "mlir/IR/Operation.h"

namespace topos::sparse {

/// Turns each sum of scatters under `root`, over the trips of loops too, into
/// one scatter, as far as that still selects few rows. Unless it `mayReorder`
/// the terms, the sum keeps its bits.
void joinTotals(mlir::Operation *root, bool mayReorder);

} // namespace topos::sparse

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_TOTALS_H
