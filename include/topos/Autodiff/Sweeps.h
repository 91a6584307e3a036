//===- Sweeps.h - What a derivative rule works with -------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_SWEEPS_H
#define TOPOS_AUTODIFF_SWEEPS_H

#include "topos/Autodiff/Activity.h"
#include "topos/Autodiff/Arithmetic.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/DenseMap.h"

namespace topos {
class Differentiator;

/// What the two sweeps share. A null derivative stands for zero throughout.
class Sweep : private mlir::OpBuilder::Listener {
public:
  /// Inserts where the current rule's ops belong.
  mlir::OpBuilder &getBuilder() { return builder; }
  /// The location of the op whose rule is running.
  mlir::Location getLoc() const { return loc; }
  /// For rules that differentiate code of their own making.
  Differentiator &getDifferentiator() { return differentiator; }

  /// Builds an op with that builder and location.
  template <typename Op, typename... Arguments>
  Op create(Arguments &&...arguments) {
    return Op::create(builder, loc, std::forward<Arguments>(arguments)...);
  }

  const Activity &getActivity() const { return activity; }
  bool isActive(mlir::Value value) const { return activity.isActive(value); }

  /// Builds the zero derivative of `primal`, reading only its extents.
  mlir::Value createZero(mlir::Value primal);
  /// Builds zeros of a float, vector or tensor type.
  mlir::Value createZero(mlir::Type type, mlir::ValueRange dynamicExtents = {});
  /// Builds a derivative of `primal` whose entries are 1, or else its zero.
  mlir::Value createOnes(mlir::Value primal);
  /// Builds the sum of two derivatives of `primal`. Either may be null.
  mlir::Value createAdd(mlir::Value primal, mlir::Value lhs, mlir::Value rhs);

  /// Replaces and erases `op`. The leading results of `replacement` take over
  /// the uses, the activity and the derivatives of its results.
  void replaceOp(mlir::Operation *op, mlir::Operation *replacement);

  /// Replaces `op` by one that has the same regions, and further operands and
  /// results. The caller extends the block arguments and terminators to match.
  mlir::Operation *extendOp(mlir::Operation *op, mlir::ValueRange operands,
                            mlir::TypeRange resultTypes);

protected:
  Sweep(Differentiator &differentiator, const Arithmetic &arithmetic,
        Activity activity, mlir::Block &block);

  mlir::Value lookup(mlir::Value primal) const;
  mlir::Value lookupOrZero(mlir::Value primal);
  void assign(mlir::Value primal, mlir::Value derivative);
  /// Casts away differences in encoding and in which extents are static.
  mlir::Value conform(mlir::Value primal, mlir::Value derivative);

  llvm::SmallVector<mlir::Operation *> getActiveOps(mlir::Block &block) const;
  /// Runs `rule` at the location of `op`, and enforces the limit on size.
  mlir::LogicalResult runRule(mlir::Operation *op, llvm::StringRef mode,
                              llvm::function_ref<mlir::LogicalResult()> rule);

private:
  void notifyOperationInserted(mlir::Operation *,
                               mlir::OpBuilder::InsertPoint) override {
    ++opCount;
  }

  Differentiator &differentiator;
  const Arithmetic &arithmetic;
  Activity activity;
  mlir::OpBuilder builder;
  mlir::Location loc;
  llvm::DenseMap<mlir::Value, mlir::Value> derivatives;
  int64_t opCount;
};

/// Holds a running total of the cotangent of each active value.
class ReverseSweep : public Sweep {
public:
  /// Returns the total held for `primal`, or null if nothing has reached it.
  mlir::Value getCotangent(mlir::Value primal) const { return lookup(primal); }
  mlir::Value getCotangentOrZero(mlir::Value primal) {
    return lookupOrZero(primal);
  }

  /// The first contribution to `primal` becomes its total. Each later one costs
  /// one add, held total first. Does nothing if `primal` is not active.
  void contribute(mlir::Value primal, mlir::Value cotangent);

  /// Replaces the total held for `primal`. A rule that touches a small part of
  /// a large value updates the total, so that its cost is that of the part.
  void setCotangent(mlir::Value primal, mlir::Value total) {
    assign(primal, total);
  }

  /// Returns a forward value for the current rule to use. The sweep fails
  /// unless the value is in the rule's read set.
  mlir::Value read(mlir::Value primal);

  /// Runs the rules of the active ops in `block`, newest first. The new ops use
  /// values of `block` directly, even where they are not visible: see
  /// Residuals.h for how the rule of an op with regions then carries them over.
  mlir::LogicalResult sweep(mlir::Block &block);

private:
  friend class Differentiator;
  using Sweep::Sweep;

  llvm::SmallDenseSet<mlir::Value> readSet;
  bool readUndeclared = false;
};

/// Holds the tangent of each active value.
class ForwardSweep : public Sweep {
public:
  mlir::Value getTangent(mlir::Value primal) const { return lookup(primal); }
  mlir::Value getTangentOrZero(mlir::Value primal) {
    return lookupOrZero(primal);
  }
  void setTangent(mlir::Value primal, mlir::Value tangent) {
    assign(primal, tangent);
  }

  /// Runs the rules of the active ops in `block`, oldest first.
  mlir::LogicalResult sweep(mlir::Block &block);

private:
  friend class Differentiator;
  using Sweep::Sweep;
};

} // namespace topos

#endif // TOPOS_AUTODIFF_SWEEPS_H
