//===- EarlyTensors.h - Tensors of buffers yet to be filled -----*- C++ -*-===//
//
// A dialect conversion that bufferizes one op, as torch-mlir's does, puts the
// `to_tensor` of the result right after its `memref.alloc`, and the code that
// fills the buffer after both. Read at that place the tensor would be
// undefined, so we are free to give it what the producer means.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_SUPPORT_EARLYTENSORS_H
#define TOPOS_LIB_SUPPORT_EARLYTENSORS_H

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace topos {

inline bool isEarlyTensor(mlir::bufferization::ToTensorOp op) {
  auto alloc = op.getBuffer().getDefiningOp<mlir::memref::AllocOp>();
  return alloc && alloc->getNextNode() == op && !op.getRestrict() &&
         alloc.getType().getLayout().isIdentity();
}

/// Moves such an op down to its first use, or to where its buffer is freed.
inline void sinkIfEarly(mlir::bufferization::ToTensorOp op) {
  if (!isEarlyTensor(op))
    return;
  mlir::Block *block = op->getBlock();
  mlir::Operation *first = &block->back();
  auto stopAt = [&](mlir::Operation *user) {
    user = block->findAncestorOpInBlock(*user);
    if (user && user->isBeforeInBlock(first))
      first = user;
  };
  llvm::for_each(op->getUsers(), stopAt);
  for (mlir::Operation *user : op.getBuffer().getUsers())
    if (mlir::isa<mlir::memref::DeallocOp>(user))
      stopAt(user);
  op->moveBefore(first);
}

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_EARLYTENSORS_H
