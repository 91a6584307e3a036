//===- LinalgSweeps.h - Derivatives of structured ops -----------*- C++ -*-===//

#ifndef TOPOS_DERIVATIVES_LINALGSWEEPS_H
#define TOPOS_DERIVATIVES_LINALGSWEEPS_H

#include "Derivatives/LinalgBody.h"
#include "topos/Autodiff/Sweeps.h"

namespace topos {

/// The two rules of a structured op that has no active `Sequential` output.
mlir::LogicalResult pullBackThrough(const LinalgBody &body,
                                    ReverseSweep &sweep);
mlir::LogicalResult pushForwardThrough(const LinalgBody &body,
                                       ForwardSweep &sweep);

} // namespace topos

#endif // TOPOS_DERIVATIVES_LINALGSWEEPS_H
