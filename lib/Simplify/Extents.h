//===- Extents.h - Where an extent comes from -------------------*- C++ -*-===//

#ifndef TOPOS_LIB_SIMPLIFY_EXTENTS_H
#define TOPOS_LIB_SIMPLIFY_EXTENTS_H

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

/// The extent of each loop of `op`, from the first axis that it alone indexes.
llvm::SmallVector<mlir::OpFoldResult>
getLoopExtents(mlir::OpBuilder &builder, mlir::IndexingMapOpInterface op);

} // namespace topos

#endif // TOPOS_LIB_SIMPLIFY_EXTENTS_H
