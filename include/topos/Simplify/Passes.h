//===- Passes.h - The simplifier's passes -----------------------*- C++ -*-===//

#ifndef TOPOS_SIMPLIFY_PASSES_H
#define TOPOS_SIMPLIFY_PASSES_H

#include "mlir/Pass/Pass.h"

namespace topos {

#define GEN_PASS_DECL
#include "topos/Simplify/Passes.h.inc"

/// Declares `registerSimplifyPasses`.
#define GEN_PASS_REGISTRATION
#include "topos/Simplify/Passes.h.inc"

} // namespace topos

#endif // TOPOS_SIMPLIFY_PASSES_H
