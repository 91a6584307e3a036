//===- Stacks.h - Tensors that hold a value per trip ------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_LOOPS_STACKS_H
#define TOPOS_AUTODIFF_LOOPS_STACKS_H

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace topos {

/// Builds the ops that keep numbered sets of some values of a loop. Each value
/// goes on a stack: a tensor with a row per number. Stacks are ordinary values,
/// so code that uses them can be differentiated again.
///
/// A stack doubles when it is full, if the numbers have no bound. A value with
/// an extent that has none is ragged, as is the stack of an inner loop. Such
/// values lie end to end in a stack that doubles too, so that one large value
/// does not make room for all the others.
///
/// Scalars of one type share a stack that is sized at run time, each in a
/// column of its own. It is then allocated, checked and copied once for all.
class Stacks {
public:
  using Values = llvm::SmallVector<mlir::Value>;

  /// `values` are defined in `loop`. `capacity` is above every number, or null
  /// if no bound is known. Builds bounds on their extents before the loop.
  Stacks(mlir::LoopLikeOpInterface loop, mlir::ValueRange values,
         mlir::OpFoldResult capacity);

  /// Returns the empty stacks, which may be more or fewer than the values.
  Values create(mlir::OpBuilder &builder) const;
  /// Returns `stacks` with `values` as `number`. All lower numbers must have
  /// been pushed, and higher ones are lost. Without `mayGrow`, the caller has
  /// asked `hasRoom`.
  Values push(mlir::OpBuilder &builder, mlir::ValueRange stacks,
              mlir::Value number, mlir::ValueRange values,
              bool mayGrow = true) const;
  bool isAnyRagged() const;
  /// Builds whether `number` fits, given that no value is ragged.
  static mlir::Value hasRoom(mlir::OpBuilder &builder, mlir::ValueRange stacks,
                             mlir::Value number);
  /// Returns `stacks` without the rows that grew past `count` numbers.
  Values trim(mlir::OpBuilder &builder, mlir::ValueRange stacks,
              mlir::Value count) const;
  Values fetch(mlir::OpBuilder &builder, mlir::ValueRange stacks,
               mlir::Value number) const;

private:
  struct Axis {
    /// Null if none is known.
    mlir::OpFoldResult bound;
    /// Whether the extent is the bound on every trip.
    bool isFixed;
  };
  /// A value has a stack of its entries, one of where they start if it is
  /// ragged, and one for each extent that is saved.
  struct Layout {
    mlir::Type type;
    mlir::Location loc;
    /// The value's position, or that of each scalar that has a column.
    llvm::SmallVector<unsigned> positions;
    llvm::SmallVector<Axis> axes;
    /// How many of the first axes run along the rows of the stack. The last of
    /// them has no bound. A value that is not ragged has none.
    unsigned raggedRank = 0;

    bool hasColumns() const { return positions.size() > 1; }
    /// The starts tell the extent of a single ragged axis.
    bool savesExtent(unsigned axis) const {
      return !axes[axis].isFixed && (axis != 0 || raggedRank != 1);
    }
    unsigned countSavedExtents() const;
  };

  static Axis findBound(mlir::LoopLikeOpInterface loop, mlir::Value tensor,
                        int64_t axis);

  llvm::SmallVector<Layout, 0> layouts;
  size_t numValues;
  mlir::OpFoldResult capacity;
};

} // namespace topos

#endif // TOPOS_AUTODIFF_LOOPS_STACKS_H
