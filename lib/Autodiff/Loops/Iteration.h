//===- Iteration.h - Scalar code over an iteration space --------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_LOOPS_ITERATION_H
#define TOPOS_AUTODIFF_LOOPS_ITERATION_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Builders.h"

namespace topos {
class Sweep;

/// The loops of a nest, each as long as an axis of some tensor.
class IterationSpace {
public:
  /// The space of the entries of `tensor`.
  explicit IterationSpace(mlir::Value tensor);
  /// The space over which `operands` are indexed by `maps`.
  IterationSpace(mlir::ValueRange operands,
                 llvm::ArrayRef<mlir::AffineMap> maps);

  unsigned getRank() const { return loops.size(); }
  mlir::OpFoldResult createExtent(mlir::OpBuilder &builder, mlir::Location loc,
                                  unsigned loop) const;

  /// Whether points that differ in `loop` go to different entries under `map`.
  bool separates(mlir::AffineMap map, unsigned loop) const;
  /// Whether `map` takes at most one point to each entry.
  bool isInjective(mlir::AffineMap map) const;
  /// Whether `map` takes exactly one point to each entry of a tensor of `type`.
  bool isBijective(mlir::AffineMap map, mlir::Type type) const;

private:
  struct Axis {
    mlir::Value tensor;
    unsigned position = 0;
    int64_t getExtent() const;
  };
  llvm::SmallVector<Axis> loops;
};

/// Builds the scalar code for one point of a space first, and the op around it
/// afterwards, so that the op takes only the tensors that the code uses. Until
/// one of the `finish` methods, the builder inserts into that code.
class Iteration {
public:
  Iteration(mlir::OpBuilder &builder, mlir::Location loc, IterationSpace space);
  Iteration(const Iteration &) = delete;
  Iteration &operator=(const Iteration &) = delete;
  ~Iteration() { cancel(); }

  mlir::Block &getBlock() { return scratch.getRegion().front(); }

  /// Returns the entry of `tensor` at `map`, or by default at the point itself.
  mlir::Value load(mlir::Value tensor, mlir::AffineMap map = {});
  /// Returns the indices that `map` gives for the point.
  llvm::SmallVector<mlir::Value> getIndices(mlir::AffineMap map);

  /// Keeps track of `values` while a sweep rewrites the code.
  void pin(mlir::ValueRange values);
  mlir::Value getPinned(unsigned position);

  /// Returns the tensor of which `entry` is a plain load at `map`, if any.
  mlir::Value getLoadedTensor(mlir::Value entry, mlir::AffineMap map);

  /// Drops the code, unless it has been finished.
  void cancel();
  /// Builds a `linalg.generic` that writes `entry` to `output` at `map`.
  mlir::Value finishWriting(mlir::Value entry, mlir::Value output,
                            mlir::AffineMap map = {}) {
    return finishGeneric(entry, output, map, /*add=*/false);
  }
  /// Builds a `linalg.generic` that adds `entry` to `output` at `map`.
  mlir::Value finishAdding(mlir::Value entry, mlir::Value output,
                           mlir::AffineMap map) {
    return finishGeneric(entry, output, map, /*add=*/true);
  }

  /// Returns a value that starts as `initial`, and goes from point to point.
  mlir::Value carry(mlir::Value initial);
  /// Builds a nest of `scf.for`, given the next value of each that is carried.
  llvm::SmallVector<mlir::Value> finishAsLoops(mlir::ValueRange next);

  /// Erases the unused ops, whatever their effects. For code that is a copy.
  void prune(mlir::ValueRange kept);
  /// The tensors that the code uses, as of the last `prune`.
  llvm::SmallVector<mlir::Value> getUsedTensors();

private:
  /// What an argument of the block stands for. One that is carried has no map.
  struct Binding {
    mlir::Value value;
    mlir::AffineMap map;
  };

  mlir::Value finishGeneric(mlir::Value entry, mlir::Value output,
                            mlir::AffineMap map, bool add);
  void addExtentInput(mlir::AffineMap outputMap);
  mlir::AffineMap orIdentity(mlir::AffineMap map);

  mlir::OpBuilder &builder;
  mlir::Location loc;
  IterationSpace space;
  /// Holds the code where calls in it can still be resolved.
  mlir::scf::ExecuteRegionOp scratch;
  llvm::SmallVector<Binding> bindings;
};

/// Returns the extents of `value`, dynamic exactly where its type has them so.
/// A scalar has none.
llvm::SmallVector<mlir::OpFoldResult>
createExtents(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value);

/// Builds an uninitialized tensor with the extents of `like`.
mlir::Value createEmptyLike(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value like, mlir::Type element = {});

/// Builds a tensor like `empty` whose entries are all `entry`.
mlir::Value createFilled(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::Value entry, mlir::Value empty);

mlir::Value createZeros(mlir::OpBuilder &builder, mlir::Location loc,
                        llvm::ArrayRef<mlir::OpFoldResult> extents,
                        mlir::Type element);

/// Builds zeros with the extents of `like`, or of rank 0 if it is a scalar.
mlir::Value createZerosLike(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value like, mlir::Type element = {});

/// Builds the tensor whose entries `formula` gives from those of `inputs`.
mlir::Value mapEntries(
    mlir::OpBuilder &builder, mlir::Location loc, mlir::ValueRange inputs,
    llvm::function_ref<mlir::Value(llvm::ArrayRef<mlir::Value>)> formula);

/// Extends or truncates the entries of `tensor` to the float type `element`.
mlir::Value convertEntries(Sweep &sweep, mlir::Value tensor,
                           mlir::Type element);

} // namespace topos

#endif // TOPOS_AUTODIFF_LOOPS_ITERATION_H
