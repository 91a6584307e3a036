//===- Activity.h - Which values a derivative passes through ----*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_ACTIVITY_H
#define TOPOS_AUTODIFF_ACTIVITY_H

#include "mlir/IR/Operation.h"
#include "mlir/IR/ValueRange.h"
#include "llvm/ADT/DenseSet.h"

namespace topos {

/// Receives an op's account of where derivatives flow through it.
class Flow {
public:
  virtual ~Flow() = default;

  /// Each value in `from` flows to the one at its position in `to`.
  virtual void connect(mlir::ValueRange from, mlir::ValueRange to) = 0;

  /// Each value in `from` flows to every result that is not made of integers.
  virtual void connectToResults(mlir::ValueRange from) = 0;

  /// Everything that the op or its regions use flows to its results and to the
  /// memory that it may write. This is assumed of an op without rules.
  virtual void assumeWorst() = 0;
};

/// The values and ops of a block, nested ones included, that lie on a path from
/// a `wrt` value to an output. Those are called active.
class Activity {
public:
  /// Takes time linear in the size of `block`. Reports an error, with notes
  /// that trace the path, if an active op has no rule or an active value has no
  /// cotangent type.
  static mlir::FailureOr<Activity>
  analyze(mlir::Block &block, mlir::ValueRange wrt, mlir::ValueRange outputs);

  bool isActive(mlir::Value value) const { return values.contains(value); }
  bool isActive(mlir::Operation *op) const { return ops.contains(op); }

  /// Returns the active values that the regions of `op` use from outside it.
  llvm::SmallVector<mlir::Value> getActiveCaptures(mlir::Operation *op) const;

private:
  friend class Sweep;

  llvm::DenseSet<mlir::Value> values;
  llvm::DenseSet<mlir::Operation *> ops;
};

} // namespace topos

#endif // TOPOS_AUTODIFF_ACTIVITY_H
