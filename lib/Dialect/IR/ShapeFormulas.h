//===- ShapeFormulas.h - The shapes of an op at run time --------*- C++ -*-===//

#ifndef TOPOS_LIB_DIALECT_IR_SHAPEFORMULAS_H
#define TOPOS_LIB_DIALECT_IR_SHAPEFORMULAS_H

#include "Support/Extents.h"
#include "topos/Dialect/Dialect.h"

#include "mlir/IR/AffineExpr.h"

namespace topos {

/// What the shape rule of an op says of the extents that its types leave open.
/// Each symbol of a formula stands for an axis of an operand, or for a size. A
/// selection has two axes, its count and its vocab.
struct ShapeFormulas {
  /// Something that the op needs, and that only a run can show.
  struct Requirement {
    /// Its "{}" and its `kRightSide` stand for the two sides, which are
    /// null where they are computed.
    std::string getMessage(const Extent &left, const Extent &right) const;

    mlir::AffineExpr lhs, rhs;
    /// Otherwise `lhs` is at most `rhs`.
    bool isEquality;
    /// Of an inequality.
    llvm::StringRef message = {};
  };

  /// Fails unless `op` is a valid topos op with known ranks, and no request.
  static mlir::FailureOr<ShapeFormulas> of(mlir::Operation *op);

  static unsigned getSymbol(unsigned operand, unsigned axis) {
    return operand * kMaxRank + axis;
  }
  static std::pair<unsigned, unsigned>
  getOperandAndAxis(mlir::AffineSymbolExpr symbol) {
    return {symbol.getPosition() / kMaxRank, symbol.getPosition() % kMaxRank};
  }

  /// The extent that `formula` is, if it computes nothing. Those of a selection
  /// are known only where it is made in sight.
  static std::optional<Extent> findExtent(mlir::Operation *op,
                                          mlir::AffineExpr formula);

  /// The extents of each result.
  llvm::SmallVector<llvm::SmallVector<mlir::AffineExpr, 4>, 1> results;
  /// Each may rely on those before it. They leave out the volume of a reshape,
  /// which may overflow.
  llvm::SmallVector<Requirement, 2> requirements;
};

/// The count of a selection on axis 0, and its vocab on axis 1, if its type or
/// the op that makes it tells.
std::optional<Extent> findSelectionExtent(mlir::Value selection, int64_t axis);

} // namespace topos

#endif // TOPOS_LIB_DIALECT_IR_SHAPEFORMULAS_H
