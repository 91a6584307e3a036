//===- Rows.h - Rows that are added to a table ------------------*- C++ -*-===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_ROWS_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_ROWS_H

#include "Dialect/Transforms/Expr.h"
#include "Dialect/Transforms/Slices.h"

namespace topos::sparse {

/// With fewer table rows per selected row, one dense pass is as cheap.
inline constexpr int64_t kMinSparsity = 4;
/// What a dynamic number of selected rows is taken to be.
inline constexpr int64_t kUsualLookups = 256;

inline int64_t countRows(mlir::Value tensor) {
  return getTensorType(tensor).getDimSize(0);
}

inline mlir::RankedTensorType getTypeWithRows(mlir::Value tensor,
                                              int64_t count) {
  llvm::SmallVector<int64_t> shape(getTensorType(tensor).getShape());
  shape.front() = count;
  return getTensorType(tensor).clone(shape);
}

/// The number of indices, which only decides what is worth a try.
inline int64_t estimateCount(SelectionType type) {
  return mlir::ShapedType::isStatic(type.getCount()) ? type.getCount()
                                                     : kUsualLookups;
}

/// Whether all types of `op` are static, but for how many rows it selects.
bool hasStaticTable(mlir::Operation *op);

/// Whether it pays to visit `count` rows of `table` one by one.
inline bool areFew(int64_t count, mlir::Value table) {
  return count <= countRows(table) / kMinSparsity;
}

/// Whether `op` replaces a single row of a table.
bool updatesOneRow(UpdateAtOp op);

/// `table[start] += row`, as the gradient of a `narrow_at` spells it.
struct RowAddition {
  static std::optional<RowAddition> match(mlir::Operation *op);

  NarrowAtOp read;
  AddOp add;
  UpdateAtOp write;
};

/// The operand of `value`, if that is a conversion to a wider float.
mlir::Value getUnwidened(mlir::Value value);

/// Whether no element of `total` can be -0, so that adding +0 keeps its bits.
bool hasNoNegativeZero(mlir::Value total);

/// The indices of the rows that a `scatter`, a `pad` or an `update_at` writes.
mlir::Value createIndices(mlir::ImplicitLocOpBuilder &b, mlir::Operation *op);

/// Unlike `topos.selection`, this brings no check if `vocab` is static.
mlir::Value createSelection(mlir::ImplicitLocOpBuilder &b, mlir::Value indices,
                            const Length &vocab);

/// For each of `indices`, the position of the last that is equal to it.
mlir::Value createLeaders(mlir::ImplicitLocOpBuilder &b, mlir::Value indices,
                          int64_t vocab);

/// The rows of `table` at `indices`, which are in range.
mlir::Value createLookup(mlir::ImplicitLocOpBuilder &b, mlir::Value table,
                         mlir::Value indices);

/// `parts`, one after another.
mlir::Value createJoin(mlir::ImplicitLocOpBuilder &b, mlir::ValueRange parts);

mlir::Value createZeros(mlir::ImplicitLocOpBuilder &b, mlir::Type type);

} // namespace topos::sparse

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_ROWS_H
