//===- Carries.h - How values pass from trip to trip ------------*- C++ -*-===//
//
// A carry is an argument of a block of an `scf.for` or an `scf.while`, other
// than the variable.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_AUTODIFF_LOOPS_CARRIES_H
#define TOPOS_AUTODIFF_LOOPS_CARRIES_H

#include "mlir/IR/Value.h"

namespace topos {

/// Returns what a terminator of the loop hands to `carry`, or null if the
/// argument is no carry.
mlir::Value getHandedValue(mlir::BlockArgument carry);

/// Returns what `carry` is on the first trip, or null if the argument is no
/// carry, or belongs to the second block of an `scf.while`.
mlir::Value getInitialValue(mlir::BlockArgument carry);

/// Returns the value from outside that `carry` is on every trip, if any.
mlir::Value getInvariantValue(mlir::BlockArgument carry);

/// Returns the values of which `result` is always one, if it is that of a
/// branch, a loop or a checkpoint.
llvm::SmallVector<mlir::Value> getSources(mlir::OpResult result);

/// Whether a loop around `tensor` carries it, and replaces only parts of it on
/// a trip. To save such a tensor would cost far more than the trip does.
bool isUpdatedInPlace(mlir::Value tensor);

} // namespace topos

#endif // TOPOS_AUTODIFF_LOOPS_CARRIES_H
