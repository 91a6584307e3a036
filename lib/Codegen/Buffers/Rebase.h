//===- Rebase.h - Moves a kernel's offsets into its operands ----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_REBASE_H
#define TOPOS_LIB_CODEGEN_BUFFERS_REBASE_H

#include "Codegen/IR/KernelOps.h"

namespace topos::kernel {

/// Makes `launch`, which is on buffers, count positions from the first element
/// that it touches in each operand, and returns views that start there for its
/// call to take. Kernels for different slices of a tensor are then equal.
llvm::SmallVector<mlir::Value> rebase(mlir::OpBuilder &builder,
                                      LaunchOp launch);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_REBASE_H
