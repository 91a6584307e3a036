//===- Factors.h - An extent as a product of earlier ones -------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_FACTORS_H
#define TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_FACTORS_H

#include "Support/Extents.h"

#include "mlir/IR/Builders.h"

namespace topos::kernel {

using Factors = llvm::SmallVector<Extent, 2>;

/// The index or the tensor that has `extent`, or null for a constant.
mlir::Value getSource(const Extent &extent);

/// Traces `extent` on through products, reshapes of buffers, branches that
/// agree on it, and loops that are sure to set it. There is at least one
/// factor.
Factors findFactors(const Extent &extent);

/// Whether the two have the same factors.
bool areSame(const Extent &a, const Extent &b);

/// Builds the test that the product of two indices does not wrap around.
mlir::Value isExactProduct(mlir::ImplicitLocOpBuilder &b, mlir::Value lhs,
                           mlir::Value rhs);

/// With `isChecked`, a product that wraps around fails the call.
mlir::Value multiply(mlir::ImplicitLocOpBuilder &b,
                     llvm::ArrayRef<Extent> factors, bool isChecked);

/// Replaces each `memref.dim` under `root` of a reshape, a branch or a loop by
/// the extents that went into it. Those may be known before anything runs.
void traceExtents(mlir::Operation *root);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_FACTORS_H
