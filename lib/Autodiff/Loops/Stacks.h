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
/// A stack doubles when it is too small along an axis for which no bound is
/// known beforehand. If that is a value's own first axis, as for the stack of
/// an inner loop, the values lie end to end along it, so that one long value
/// does not make room for all the others.
class Stacks {
public:
  using Values = llvm::SmallVector<mlir::Value>;

  /// `values` are defined in `loop`. `capacity` is above every number, or null
  /// if no bound is known. Builds bounds on their extents before the loop.
  Stacks(mlir::LoopLikeOpInterface loop, mlir::ValueRange values,
         mlir::OpFoldResult capacity);

  /// Returns the empty stacks, which may be more than there are values.
  Values create(mlir::OpBuilder &builder) const;
  /// Returns `stacks` with `values` as `number`. All lower numbers must have
  /// been pushed, and higher ones are lost.
  Values push(mlir::OpBuilder &builder, mlir::ValueRange stacks,
              mlir::Value number, mlir::ValueRange values) const;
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
  /// A value has a stack of its entries, and then one per axis that is not
  /// fixed. That holds its extents, or where it starts if it is ragged.
  struct Layout {
    mlir::Type type;
    mlir::Location loc;
    llvm::SmallVector<Axis> axes;

    bool isRagged() const { return !axes.empty() && !axes.front().bound; }
  };

  static Axis findBound(mlir::LoopLikeOpInterface loop, mlir::Value tensor,
                        int64_t axis);

  llvm::SmallVector<Layout> layouts;
  mlir::OpFoldResult capacity;
};

} // namespace topos

#endif // TOPOS_AUTODIFF_LOOPS_STACKS_H
