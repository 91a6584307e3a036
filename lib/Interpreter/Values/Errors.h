//===- Errors.h - The interpreter's run-time errors -------------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_VALUES_ERRORS_H
#define TOPOS_LIB_INTERPRETER_VALUES_ERRORS_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"

namespace topos::interpreter {
using llvm::Error;
using llvm::Expected;

/// An error that begins with the op's source position and name.
Error failAt(mlir::Operation *op, const llvm::Twine &message);

/// Likewise, for a check of a topos op, whose lowering names no dialect.
Error failCheck(mlir::Operation *op, const llvm::Twine &message);

/// Like `failAt`, but a `Refusal`.
Error refuse(mlir::Operation *op,
             const llvm::Twine &message = "cannot be run by the interpreter");

Error failOutside(mlir::Operation *op, int64_t index, size_t axis);

inline Error checkIndex(mlir::Operation *op, int64_t index, size_t axis,
                        int64_t extent) {
  if (index < 0 || index >= extent)
    return failOutside(op, index, axis);
  return Error::success();
}

/// Checks that none of `numbers` is negative. `noun` says what they are.
Error checkNotNegative(mlir::Operation *op, llvm::StringRef noun,
                       llvm::ArrayRef<int64_t> numbers);

Error checkPositive(mlir::Operation *op, llvm::StringRef noun, int64_t number);

Error checkExtent(mlir::Operation *op, int64_t extent, size_t axis,
                  int64_t wanted);

/// Checks that `shape` is `wanted`, whose extents may be dynamic.
Error checkShape(mlir::Operation *op, llvm::ArrayRef<int64_t> shape,
                 llvm::ArrayRef<int64_t> wanted);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_VALUES_ERRORS_H
