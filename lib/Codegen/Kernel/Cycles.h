//===- Cycles.h - Roughly how long an op runs -------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_KERNEL_CYCLES_H
#define TOPOS_LIB_CODEGEN_KERNEL_CYCLES_H

#include "mlir/IR/Operation.h"

#include <cstdint>

namespace topos::kernel {

/// Whether `op` runs its regions repeatedly.
bool isLoop(mlir::Operation *op);

/// The cycles that `op` and all within it take on one thread, to within a
/// factor of ten. Where that depends on a value, the most that it can be.
uint64_t estimateCycles(mlir::Operation *op);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_KERNEL_CYCLES_H
