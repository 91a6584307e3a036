//===- Lookups.h - Ops that look each element up ----------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_LOOKUPS_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_LOOKUPS_H

#include "mlir/IR/PatternMatch.h"

namespace topos::kernel {

/// Rewrites gathers, packs, unpacks and slices whose stride may be 0 as a
/// `tensor.generate` of `tensor.extract`.
void populateLookupPatterns(mlir::RewritePatternSet &patterns);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_LOOKUPS_H
