//===- Passes.h - The differentiation passes --------------------*- C++ -*-===//

#ifndef TOPOS_DERIVATIVES_PASSES_H
#define TOPOS_DERIVATIVES_PASSES_H

#include "mlir/Pass/Pass.h"

namespace topos {

#define GEN_PASS_DECL
#include "topos/Derivatives/Passes.h.inc"

/// Declares `registerDerivativesPasses`.
#define GEN_PASS_REGISTRATION
#include "topos/Derivatives/Passes.h.inc"

} // namespace topos

#endif // TOPOS_DERIVATIVES_PASSES_H
