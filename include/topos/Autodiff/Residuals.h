//===- Residuals.h - What a backward block needs kept -----------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RESIDUALS_H
#define TOPOS_AUTODIFF_RESIDUALS_H

#include "mlir/IR/Block.h"
#include "mlir/IR/ValueRange.h"

namespace topos {

/// Returns the residuals: the values of `forward` that `backward` uses, in
/// order of definition. The caller carries them over and calls `replaceUsesIn`.
///
/// The list is first made as small as is free. A tensor that is only asked for
/// an extent gives way to the extent. Constants, views and integer arithmetic
/// are copied into `backward` if they depend only on each other, on outer
/// values and on the arguments `known`, which `backward` can compute for itself
/// and the list omits. So is every op for which `recompute` holds.
llvm::SmallVector<mlir::Value>
findResiduals(mlir::Block &forward, mlir::Block &backward,
              mlir::ValueRange known = {},
              llvm::function_ref<bool(mlir::Operation *)> recompute = nullptr);

/// Replaces those uses of `from` that lie in `block`, at any depth.
void replaceUsesIn(mlir::Block &block, mlir::Value from, mlir::Value to);

} // namespace topos

#endif // TOPOS_AUTODIFF_RESIDUALS_H
