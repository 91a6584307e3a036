//===- LinalgSweeps.h - Derivatives of structured ops -----------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RULES_LINALG_LINALGSWEEPS_H
#define TOPOS_AUTODIFF_RULES_LINALG_LINALGSWEEPS_H

#include "Autodiff/Rules/Linalg/LinalgBody.h"
#include "topos/Autodiff/Sweeps.h"

namespace topos {

/// The two rules of a structured op that has no active `Sequential` output.
mlir::LogicalResult pullBackThrough(const LinalgBody &body,
                                    ReverseSweep &sweep);
mlir::LogicalResult pushForwardThrough(const LinalgBody &body,
                                       ForwardSweep &sweep);

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_LINALG_LINALGSWEEPS_H
