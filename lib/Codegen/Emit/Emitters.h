//===- Emitters.h - From a nest to loops over vectors -----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_EMITTERS_H
#define TOPOS_LIB_CODEGEN_EMIT_EMITTERS_H

#include "Codegen/Emit/Evaluator.h"

namespace topos::kernel {

/// Emits `nest` in register tiles, if it is a contraction that gains from them.
mlir::LogicalResult emitContraction(KernelFrame &frame, NestOp nest);

/// Emits any nest, with vectors along the loop that suits its accesses best.
void emitMap(KernelFrame &frame, NestOp nest);

/// Roughly the cycles that one vector of `width` takes, at a stride.
double estimateLoadCycles(int64_t stride, int64_t width);
double estimateStoreCycles(int64_t stride, int64_t width);
/// The same for a vector that comes out of a transposition.
inline constexpr double kTransposedLoadCycles = 4;

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_EMITTERS_H
