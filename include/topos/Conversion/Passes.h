//===- Passes.h - Lowering of the topos dialect -----------------*- C++ -*-===//

#ifndef TOPOS_CONVERSION_PASSES_H
#define TOPOS_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace topos {

/// Added one by one in f32, this many terms are off by less than 3 in 10,000.
inline constexpr int64_t kMostPlainTerms = 1 << 13;

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "topos/Conversion/Passes.h.inc"

} // namespace topos

#endif // TOPOS_CONVERSION_PASSES_H
