//===- Passes.h - The differentiation passes --------------------*- C++ -*-===//

#ifndef TOPOS_DERIVATIVES_PASSES_H
#define TOPOS_DERIVATIVES_PASSES_H

#include "mlir/Pass/Pass.h"

namespace topos {

/// Declares the passes, and `registerDerivativesPasses`.
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "topos/Derivatives/Passes.h.inc"

} // namespace topos

#endif // TOPOS_DERIVATIVES_PASSES_H
