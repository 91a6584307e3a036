//===- Destinations.h - Computes values where they are wanted ---*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_DESTINATIONS_H
#define TOPOS_LIB_CODEGEN_BUFFERS_DESTINATIONS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/Value.h"

namespace topos::kernel {

/// Arranges for the tensor `value` to be computed in the storage of
/// `destination`, if it starts from an empty tensor and nothing still needs the
/// old contents by then. Nothing is written before `notBefore`, unless that is
/// null.
void computeInto(mlir::Value value, mlir::Value destination,
                 mlir::Operation *notBefore = nullptr);

struct BufferCopy {
  mlir::Value source;
  mlir::Value target;
};

/// Emits `copies` as if all sources were read before any target is written.
/// Copies of a buffer onto itself are left out.
void emitSimultaneousCopies(mlir::OpBuilder &builder, mlir::Location loc,
                            llvm::ArrayRef<BufferCopy> copies);

/// Copies `buffer` into a new row-major allocation.
mlir::Value cloneBuffer(mlir::OpBuilder &builder, mlir::Location loc,
                        mlir::Value buffer);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_DESTINATIONS_H
