//===- Inline.h - Computes an element where it is read ----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_INLINE_H
#define TOPOS_LIB_CODEGEN_IR_INLINE_H

#include "Codegen/IR/KernelOps.h"

namespace topos::kernel {

/// Whether `nest` computes each element of its one result independently.
bool isPointwise(NestOp nest);

/// Whether `nest` is pointwise, and reads only tensors smaller than its result.
bool isGenerator(NestOp nest);

/// The donated arguments and carried tensors that results of `nest` replace.
llvm::SmallVector<mlir::Value> getReplacedTensors(NestOp nest);

/// The tensors that `op` overwrites: those, and its destinations.
llvm::SmallVector<mlir::Value> getUpdatedTensors(mlir::Operation *op);

/// Whether `nest` could run at the later `place`, before any of its operands is
/// overwritten. Reading one after that would force a copy of all of it.
/// The results of the `deferred` ops, which move behind `place`, replace none.
bool canRunAt(NestOp nest, mlir::Operation *place,
              llvm::ArrayRef<mlir::Operation *> deferred = {});

/// Whether the loads of `source` can move into the later `target` without
/// forcing such a copy. `composition` relates their loops, where that is known.
bool canMoveReads(NestOp source, NestOp target, const Composition *composition);

/// Whether `load`, of the result of the pointwise `producer`, can be replaced
/// with the producer's body.
bool canInline(NestOp producer, LoadOp load);

/// Does so, splitting the reader's loops as needed, and erases `load`.
void inlineProducer(NestOp producer, LoadOp load);

/// The loads of `tensor`, after merging those that read the same elements in
/// the same nest.
llvm::SmallVector<LoadOp> getDistinctLoads(mlir::Value tensor);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_INLINE_H
