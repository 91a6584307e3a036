//===- Views.h - What tensors and memrefs have in common --------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_VALUES_VIEWS_H
#define TOPOS_LIB_INTERPRETER_VALUES_VIEWS_H

#include "Interpreter/Values/Datum.h"

#include "mlir/Dialect/Utils/ReshapeOpsUtils.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace topos::interpreter {

/// The value of `map` on its dimensions and then its symbols. Arithmetic wraps.
llvm::Expected<Index> applyMap(mlir::Operation *op, mlir::AffineMap map,
                               llvm::ArrayRef<int64_t> operands);

Results getExtent(mlir::Operation *op, const Array &array, int64_t axis);

Results loadElement(mlir::Operation *op, const Array &array,
                    llvm::ArrayRef<int64_t> index);
llvm::Error storeElement(mlir::Operation *op, const Array &array,
                         llvm::ArrayRef<int64_t> index,
                         const llvm::APInt &bits);

/// These move a vector whose lanes start at `index` and follow the last axes.
Results loadVector(mlir::Operation *op, const Array &array,
                   llvm::ArrayRef<int64_t> index, mlir::VectorType type);
llvm::Error storeVector(mlir::Operation *op, const Array &array,
                        llvm::ArrayRef<int64_t> index, mlir::VectorType type,
                        const llvm::APInt &bits);

struct Slice {
  Index offsets, sizes, strides;

  /// The slice of `op`, whose dynamic numbers are `values`.
  static Slice get(mlir::OffsetSizeAndStrideOpInterface op,
                   llvm::ArrayRef<Datum> values);
  /// The view of `array`, which keeps every axis.
  llvm::Expected<Array> apply(mlir::Operation *op, Array array) const;
};

/// Writes the tensor `source` over a slice of the tensor `destination`.
llvm::Error insertSlice(mlir::OffsetSizeAndStrideOpInterface op, Datum source,
                        Datum &destination, llvm::ArrayRef<Datum> values);

using Groups = llvm::ArrayRef<mlir::ReassociationIndices>;

/// Splits each axis into its group of the axes of `shape`.
llvm::Expected<Array> expand(mlir::Operation *op, Array array, Groups groups,
                             llvm::ArrayRef<int64_t> shape);
/// Merges each group of axes into one.
llvm::Expected<Array> collapse(mlir::Operation *op, Array array, Groups groups);
/// Gives a row-major array the extents that `shape` holds.
llvm::Expected<Array> reshape(mlir::Operation *op, Array array,
                              const Array &shape);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_VALUES_VIEWS_H
