//===- Interfaces.h - What differentiation asks of IR -----------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_INTERFACES_H
#define TOPOS_AUTODIFF_INTERFACES_H

#include "topos/Autodiff/Activity.h"

#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/PatternMatch.h"

namespace topos {
class ForwardSweep;
class ReverseSweep;

/// Returns the type of the tangents and cotangents of a value of `type`, or
/// null if it cannot have any. A tensor's encoding is dropped.
mlir::Type getCotangentType(mlir::Type type);

/// Returns those of `values` that have a cotangent type.
llvm::SmallVector<mlir::Value> getFloating(mlir::ValueRange values);

} // namespace topos

#include "topos/Autodiff/OpInterfaces.h.inc"
#include "topos/Autodiff/TypeInterfaces.h.inc"

#endif // TOPOS_AUTODIFF_INTERFACES_H
