//===- DenseLayers.h - Partials that a dense layer keeps finite -*- C++ -*-===//
//
// The gradient of a matmul has no guard, so a NaN among its operands reaches a
// gradient whatever the ops after it do. Their guards would only cost time, and
// at higher orders memory too.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_AUTODIFF_RULES_TOPOS_DENSELAYERS_H
#define TOPOS_AUTODIFF_RULES_TOPOS_DENSELAYERS_H

#include "mlir/IR/Operation.h"

namespace topos {

/// Whether the partial derivative of the elementwise `op` for `operand` is
/// finite, given that the arguments that enter a `topos.matmul` or are
/// broadcast onto its result are, and that no sum overflows.
bool hasFinitePartial(mlir::Operation *op, unsigned operand);

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_TOPOS_DENSELAYERS_H
