//===- Slice.h - The part of a loop that some values need -------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_LOOPS_SLICE_H
#define TOPOS_AUTODIFF_LOOPS_SLICE_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace topos {

/// The ops and arguments of the blocks of an `scf.for` or an `scf.while` on
/// which `roots` depend, over any number of trips.
class Slice {
public:
  Slice(mlir::Operation *loop, llvm::SmallVector<mlir::Value> roots);

  /// Returns those of `values` whose position in `keys` is in the slice.
  llvm::SmallVector<mlir::Value> select(mlir::ValueRange keys,
                                        mlir::ValueRange values) const;

  /// Copies the slice's part of `block`, given its arguments among `keys`.
  mlir::IRMapping copy(mlir::OpBuilder &builder, mlir::Block &block,
                       mlir::ValueRange keys, mlir::ValueRange selected,
                       mlir::IRMapping mapping = {}) const;

  /// Copies one trip of `loop`, from the values that the slice carries, and
  /// returns their next values.
  llvm::SmallVector<mlir::Value> copyTrip(mlir::OpBuilder &builder,
                                          mlir::scf::ForOp loop,
                                          mlir::Value variable,
                                          mlir::ValueRange carried) const;

  llvm::DenseSet<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> arguments;
};

/// Returns what each of `values` is mapped to, or else the value itself.
llvm::SmallVector<mlir::Value> lookUp(const mlir::IRMapping &mapping,
                                      mlir::ValueRange values);

} // namespace topos

#endif // TOPOS_AUTODIFF_LOOPS_SLICE_H
