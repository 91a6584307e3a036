//===- SteadyShapes.h - Carries that no trip resizes ------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_STEADYSHAPES_H
#define TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_STEADYSHAPES_H

#include "mlir/IR/Value.h"

namespace topos::kernel {

/// Whether one buffer would fit `carry` on every trip. It is a tensor or a
/// buffer that a block of an `scf.for` or of an `scf.while` takes.
bool hasOneShape(mlir::Value carry);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_STEADYSHAPES_H
