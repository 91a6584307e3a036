//===- Corners.h - Ops that LLVM gets wrong at their edges ------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_TOLLVM_CORNERS_H
#define TOPOS_LIB_CODEGEN_TOLLVM_CORNERS_H

#include "topos/Codegen/Options.h"

#include "mlir/IR/Builders.h"

namespace topos::kernel {

/// Spells out each scalar or vector op under `root` for which upstream has no
/// lowering, or one that drops an attribute, rounds twice or gives poison.
/// Refuses arithmetic on a type that has no lowering.
mlir::LogicalResult spellOutCorners(mlir::Operation *root, Numerics numerics);

/// `type`, a scalar or a vector, with another element type.
mlir::Type withElement(mlir::Type type, mlir::Type element);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_TOLLVM_CORNERS_H
