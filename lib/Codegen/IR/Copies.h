//===- Copies.h - Gives an operand another order ----------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_COPIES_H
#define TOPOS_LIB_CODEGEN_IR_COPIES_H

#include "Codegen/IR/KernelOps.h"

namespace topos::kernel {

/// How often its nest reads each element that `load` reaches.
int64_t countReads(LoadOp load);

/// The size of a copy of what `load` reads.
int64_t countReadBytes(LoadOp load);

/// Whether `load` can read from a copy. Overlapping windows would grow by that.
bool isCopyable(LoadOp load);

/// The loops of `access` in the order of memory, but with `last` behind them.
llvm::SmallVector<unsigned> orderWithLast(const Access &access, LoopSet last);

/// Copies what `load` reads to a new tensor, which is row-major in the loops of
/// `order`, and has the load read that. `source` is its tensor at `builder`.
mlir::Value readFromCopy(mlir::OpBuilder &builder, LoadOp load,
                         mlir::Value source, llvm::ArrayRef<unsigned> order);

/// Has the complete `store` write row-major in the loops of `order`. A nest
/// behind it copies the result into the order that its readers expect.
void writeThroughCopy(StoreOp store, llvm::ArrayRef<unsigned> order);

/// A load that reads the same elements each time that its nest runs.
struct Repetition {
  static std::optional<Repetition> find(mlir::Value value);

  LoadOp load;
  /// The outermost loop or blocked launch that repeats it.
  mlir::Operation *repeater = nullptr;
  /// The name of its tensor out there.
  mlir::Value source;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_COPIES_H
