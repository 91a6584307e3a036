//===- Views.h - What tensors and memrefs have in common --------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_VALUES_VIEWS_H
#define TOPOS_LIB_INTERPRETER_VALUES_VIEWS_H

#include "Interpreter/Values/Datum.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace topos::interpreter {

/// The value of `map` on its dimensions and then its symbols. Arithmetic wraps.
Expected<Index> applyMap(mlir::Operation *op, mlir::AffineMap map,
                         llvm::ArrayRef<int64_t> operands);

/// Runs an op that the tensor and memref dialects both have, or refuses it.
Results runShapedOp(mlir::Operation *op, llvm::ArrayRef<Datum> x);

Results loadElement(mlir::Operation *op, const Array &array,
                    llvm::ArrayRef<int64_t> index);
Error storeElement(mlir::Operation *op, const Array &array,
                   llvm::ArrayRef<int64_t> index, const llvm::APInt &bits);

/// These move a vector whose lanes start at `index` and follow the last axes.
Results loadVector(mlir::Operation *op, const Array &array,
                   llvm::ArrayRef<int64_t> index, mlir::VectorType type);
Error storeVector(mlir::Operation *op, const Array &array,
                  llvm::ArrayRef<int64_t> index, mlir::VectorType type,
                  const llvm::APInt &bits);

struct Slice {
  Index offsets, sizes, strides;

  /// The slice of `op`, whose dynamic numbers are `values`.
  static Slice get(mlir::OffsetSizeAndStrideOpInterface op,
                   llvm::ArrayRef<Datum> values);
  /// The view of `array`, which keeps every axis.
  Expected<Array> apply(mlir::Operation *op, Array array) const;
};

/// Writes the tensor `source` over a slice of the tensor `destination`.
Error insertSlice(mlir::OffsetSizeAndStrideOpInterface op, Datum source,
                  Datum &destination, llvm::ArrayRef<Datum> values);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_VALUES_VIEWS_H
