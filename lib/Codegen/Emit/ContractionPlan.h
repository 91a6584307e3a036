//===- ContractionPlan.h - How to tile a contraction ------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_CONTRACTIONPLAN_H
#define TOPOS_LIB_CODEGEN_EMIT_CONTRACTIONPLAN_H

#include "Emit/Evaluator.h"
#include "Kernel/Reduction.h"

namespace topos::kernel {

/// A contraction seen as `C[row, column] += A[row, depth] · B[depth, column]`.
/// A register tile of C has `rows` rows of `vectors` vectors each. Every step
/// in depth loads that many vectors of B, and broadcasts an element of A per
/// row.
struct ContractionPlan {
  explicit ContractionPlan(llvm::ArrayRef<int64_t> extents)
      : tasks(extents), chunks(extents) {}

  /// Returns no plan if the map emitter would do as well.
  static std::optional<ContractionPlan> choose(NestOp nest,
                                               const Variance &variance,
                                               const Target &target,
                                               Numerics numerics);

  /// Cuts the result into about `wanted` tasks.
  void cutTasks(int64_t wanted);

  int64_t getColumns() const { return vectors * width; }

  ReduceOp reduce;
  mlir::Value a, b;

  /// The parallel loops that B varies with, but for `columnLoop`.
  llvm::SmallVector<unsigned> batchLoops;
  unsigned columnLoop = 0;
  /// The loops over which a panel of B is reused. The last, if any, is tiled.
  llvm::SmallVector<unsigned> rowLoops;
  llvm::SmallVector<unsigned> depthLoops;

  int64_t width = 1;
  int64_t rows = 1;
  int64_t vectors = 1;

  /// Whether B is first copied into a contiguous panel in scratch.
  bool packs = false;
  /// The depth loop along which B is read for that, if it has to be transposed.
  std::optional<unsigned> transposedLoop;

  Grid tasks;
  /// Cuts the depth so that a panel stays in cache. Between two chunks the
  /// accumulators wait in scratch, so the order of the sum is kept.
  Grid chunks;
  /// An estimate, for one thread.
  double cycles = 0;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_CONTRACTIONPLAN_H
