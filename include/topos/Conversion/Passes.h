//===- Passes.h - Lowering of the topos dialect -----------------*- C++ -*-===//

#ifndef TOPOS_CONVERSION_PASSES_H
#define TOPOS_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace topos {

#define GEN_PASS_DECL
#include "topos/Conversion/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "topos/Conversion/Passes.h.inc"

} // namespace topos

#endif // TOPOS_CONVERSION_PASSES_H
