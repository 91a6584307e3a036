//===- Explain.h - Schedules in words ---------------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_EXPLAIN_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_EXPLAIN_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <string>

namespace topos::kernel {

class LaunchOp;

/// The kind and the extents of the largest nest, as a profile shows them.
std::string describe(LaunchOp launch);

/// Whether `copy` becomes plain loops, and not a call of memcpy.
bool isStrided(mlir::memref::CopyOp copy);

/// Says how each kernel under `root` runs, and what runs outside any kernel.
std::string explain(mlir::Operation *root);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_EXPLAIN_H
