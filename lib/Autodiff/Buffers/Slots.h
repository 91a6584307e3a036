//===- Slots.h - How values pass through control flow -----------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_BUFFERS_SLOTS_H
#define TOPOS_AUTODIFF_BUFFERS_SLOTS_H

#include "mlir/IR/Operation.h"

namespace topos {

/// One place in the lists of values that a branch or a loop passes on. Each
/// target is, at run time, one of the sources.
struct Slot {
  llvm::SmallVector<mlir::OpOperand *, 2> sources;
  llvm::SmallVector<mlir::Value, 2> targets;
};

/// Whether `op` is a branch or a sequential loop whose regions are single
/// blocks, so that it can be given more slots.
bool isStructured(mlir::Operation *op);

/// The slots of a structured op or of a select. Any other op has none.
llvm::SmallVector<Slot> getSlots(mlir::Operation *op);

/// Erases the slots of a structured op for which `isDead` holds, and drops any
/// uses of their targets.
void eraseSlots(mlir::Operation *op,
                llvm::function_ref<bool(const Slot &)> isDead);

} // namespace topos

#endif // TOPOS_AUTODIFF_BUFFERS_SLOTS_H
