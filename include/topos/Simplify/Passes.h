//===- Passes.h - The simplifier's passes -----------------------*- C++ -*-===//

#ifndef TOPOS_SIMPLIFY_PASSES_H
#define TOPOS_SIMPLIFY_PASSES_H

#include "mlir/Pass/Pass.h"

namespace topos {

/// Declares the passes, and `registerSimplifyPasses`.
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "topos/Simplify/Passes.h.inc"

} // namespace topos

#endif // TOPOS_SIMPLIFY_PASSES_H
