//===- Slice.h - What an op holds, and is computed from ---------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_SLICE_H
#define TOPOS_LIB_CODEGEN_IR_SLICE_H

#include "mlir/Transforms/RegionUtils.h"

namespace topos::kernel {

/// Whether `root`, or an op within it, is one of `Ops`.
template <typename... Ops>
bool holds(mlir::Operation *root) {
  auto visit = [](mlir::Operation *op) {
    return mlir::WalkResult(mlir::failure(mlir::isa<Ops...>(op)));
  };
  return root->walk(visit).wasInterrupted();
}

/// The op that gives `value`, if that lies directly in `block`.
inline mlir::Operation *findDefinition(mlir::Value value, mlir::Block *block) {
  return value.getParentBlock() == block ? value.getDefiningOp() : nullptr;
}

/// `roots`, and the op that `follow` gives for each value that one of these
/// uses or captures, if it gives any. Upstream's `getBackwardSlice` recurses,
/// and a body may be too deep for that.
inline llvm::SetVector<mlir::Operation *>
getSlice(llvm::ArrayRef<mlir::Operation *> roots,
         llvm::function_ref<mlir::Operation *(mlir::OpOperand &)> follow) {
  llvm::SetVector<mlir::Operation *> slice(roots.begin(), roots.end());
  auto visit = [&](mlir::OpOperand *use) {
    if (mlir::Operation *op = follow(*use))
      slice.insert(op);
  };
  // NOLINTNEXTLINE(modernize-loop-convert): the slice grows.
  for (size_t next = 0; next < slice.size(); ++next) {
    mlir::Operation *op = slice[next];
    for (mlir::OpOperand &use : op->getOpOperands())
      visit(&use);
    mlir::visitUsedValuesDefinedAbove(op->getRegions(), visit);
  }
  return slice;
}

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_SLICE_H
