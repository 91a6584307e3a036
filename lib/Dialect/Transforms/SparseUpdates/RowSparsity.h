//===- RowSparsity.h - Tensors that are uniform but for few rows *- C++ -*-===//
//
// A tensor is *row-sparse* if all but a few of its rows hold one number, the
// *background*. A scatter is, and so is a uniform tensor. An elementwise op on
// such tensors can compute the few rows and the background, and no more.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_ROWSPARSITY_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_ROWSPARSITY_H

#include "Dialect/Transforms/SparseUpdates/Rows.h"

namespace topos::sparse {

/// What is known of a row-sparse tensor.
struct Sparsity {
  /// The ops that write its rows, all in one block. A uniform tensor has none.
  llvm::SmallSetVector<mlir::Operation *, 2> sources;
  /// The background, if it is a float that follows from constants.
  std::optional<llvm::APFloat> background;
  /// Whether the background is 0 for all finite values of uniform operands.
  bool vanishes = false;
};

class RowSparsity {
public:
  /// Notes whether the result of `op` is row-sparse, and returns that. The ops
  /// that it uses must have been visited.
  bool visit(mlir::Operation *op);

  /// Nothing, unless `value` is row-sparse with its sources beside `user`.
  std::optional<Sparsity> lookup(mlir::Value value,
                                 mlir::Operation *user) const;

private:
  std::optional<Sparsity> infer(mlir::Operation *op) const;
  std::optional<Sparsity> inferElementwise(mlir::Operation *op) const;

  llvm::DenseMap<mlir::Value, Sparsity> known;
};

/// Computes row-sparse tensors in a compact form, which has a row for each that
/// their sources write. Of those that share an index, the last stands for all,
/// and the others hold the background. If their number is dynamic and turns out
/// not to be few, the compact form is the table itself.
///
/// What it builds is used again, so `b` must only move down the sources' block.
class CompactTable {
public:
  CompactTable(mlir::ImplicitLocOpBuilder &b,
               llvm::ArrayRef<mlir::Operation *> sources);

  /// Whether the rows are few on this run, or null if they always are.
  mlir::Value getIsSparse() const { return isSparse; }
  /// The index of each row that the sources write. It is empty unless they are
  /// few.
  mlir::Value getIndices() const { return indices; }
  /// The compact form of `dense`.
  mlir::Value getCompact(mlir::Value dense);
  /// The rows of `dense` at `getIndices()`.
  mlir::Value getRows(mlir::Value dense);
  /// The background of `dense`, as a tensor of rank 0.
  mlir::Value getBackground(mlir::Value dense);
  /// `sparse` if the rows are few, and else `dense`.
  mlir::Value choose(mlir::Value sparse, mlir::Value dense);
  /// Builds `dense` from the compact forms of its sources, for code that runs
  /// only if the rows are not few. Its own must have been asked for.
  mlir::Value createDense(mlir::Value dense, mlir::IRMapping &built);

private:
  mlir::Value createCompact(mlir::Value dense);
  mlir::Value createBackground(mlir::Value dense);
  mlir::Value createUniform(mlir::Value dense);
  mlir::Value writeRow(mlir::Operation *source);

  mlir::ImplicitLocOpBuilder &b;
  mlir::Value isSparse, indices;
  Length numRows = 0;
  /// The row of the compact form that stands for each of `indices`, and for
  /// each row that the sources write.
  mlir::Value leaders, targets;
  /// The start and the length of each source's part of `targets`.
  llvm::DenseMap<mlir::Operation *, Lengths> parts;
  llvm::DenseMap<mlir::Value, mlir::Value> compacts, backgrounds;
};

} // namespace topos::sparse

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_SPARSEUPDATES_ROWSPARSITY_H
