//===- Extents.h - Where an extent comes from -------------------*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_EXTENTS_H
#define TOPOS_LIB_SUPPORT_EXTENTS_H

#include "mlir/IR/DialectInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/IndexingMapOpInterface.h"

namespace topos {

/// An extent, traced back as far as it goes. Equal ones are the same number,
/// given that the ops on the way have passed their run-time checks.
struct Extent {
  /// That of an axis of a ranked tensor or memref.
  static Extent of(mlir::Value shaped, int64_t axis);
  /// That which an index holds.
  static Extent of(mlir::OpFoldResult index);

  Extent trace() const;

  bool operator==(const Extent &other) const {
    return size == other.size && shaped == other.shaped && axis == other.axis;
  }

  /// Creates a `dim` op only if the size is no constant and no value yet.
  mlir::OpFoldResult materialize(mlir::OpBuilder &builder,
                                 mlir::Location loc) const;

  /// If this is null, the extent is that of `axis` of `shaped`.
  mlir::OpFoldResult size;
  mlir::Value shaped = nullptr;
  int64_t axis = 0;
};

/// How a dialect tells `Extent` where the extents of its ops' results are from.
struct ExtentDialectInterface
    : mlir::DialectInterface::Base<ExtentDialectInterface> {
  explicit ExtentDialectInterface(mlir::Dialect *dialect) : Base(dialect) {}

  /// An earlier index, or an axis of an earlier tensor, that has the extent.
  virtual std::optional<Extent> findOrigin(mlir::OpResult shaped,
                                           int64_t axis) const = 0;
};

/// At the end of a check's message: the right side of its comparison.
inline constexpr llvm::StringLiteral kRightSide = "{right}";

/// For a check that `actual == expected`: an end for its message that names the
/// arguments which have those extents. Empty unless both are known.
std::string describeMisfit(const Extent &actual, const Extent &expected);

/// The extent of each loop of `op`, from the first axis that it alone indexes.
llvm::SmallVector<mlir::OpFoldResult>
getLoopExtents(mlir::OpBuilder &builder, mlir::IndexingMapOpInterface op);

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_EXTENTS_H
