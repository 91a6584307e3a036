//===- Errors.h - The interpreter's run-time errors -------------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_VALUES_ERRORS_H
#define TOPOS_LIB_INTERPRETER_VALUES_ERRORS_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"

namespace topos::interpreter {

/// An error that begins with the op's source position and name.
llvm::Error failAt(mlir::Operation *op, const llvm::Twine &message);

/// Likewise, for a check of a topos op, whose lowering names no dialect.
llvm::Error failCheck(mlir::Operation *op, const llvm::Twine &message);

/// Like `failAt`, but a `Refusal`.
llvm::Error
refuse(mlir::Operation *op,
       const llvm::Twine &message = "cannot be run by the interpreter");

llvm::Error failOutside(mlir::Operation *op, int64_t index, size_t axis);

inline llvm::Error checkIndex(mlir::Operation *op, int64_t index, size_t axis,
                              int64_t extent) {
  if (index < 0 || index >= extent)
    return failOutside(op, index, axis);
  return llvm::Error::success();
}

/// Checks that none of `numbers` is negative. `noun` says what they are.
llvm::Error checkNotNegative(mlir::Operation *op, llvm::StringRef noun,
                             llvm::ArrayRef<int64_t> numbers);

llvm::Error checkPositive(mlir::Operation *op, llvm::StringRef noun,
                          int64_t number);

llvm::Error checkExtent(mlir::Operation *op, int64_t extent, size_t axis,
                        int64_t wanted);

/// Checks that `shape` is `wanted`, whose extents may be dynamic.
llvm::Error checkShape(mlir::Operation *op, llvm::ArrayRef<int64_t> shape,
                       llvm::ArrayRef<int64_t> wanted);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_VALUES_ERRORS_H
