//===- ContractionPlan.h - How to tile a contraction ------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_CONTRACTIONPLAN_H
#define TOPOS_LIB_CODEGEN_EMIT_CONTRACTIONPLAN_H

#include "Codegen/Emit/Evaluator.h"
#include "Codegen/Kernel/Reduction.h"

namespace topos::kernel {

struct ContractionPlan;

/// Says whether a plan's B would be packed once, ahead of its many uses.
using PackedAhead = llvm::function_ref<bool(const ContractionPlan &)>;

/// A contraction seen as `C[row, column] += A[row, depth] · B[depth, column]`.
/// A register tile of C has `rows` rows of `vectors` vectors each. Every step
/// in depth loads that many vectors of B, and broadcasts an element of A per
/// row.
struct ContractionPlan {
  explicit ContractionPlan(llvm::ArrayRef<int64_t> extents)
      : tasks(extents), chunks(extents) {}

  /// Returns no plan if the map emitter would do as well.
  static std::optional<ContractionPlan>
  choose(NestOp nest, const Variance &variance, const Target &target,
         Numerics numerics, PackedAhead isPackedAhead = {});

  /// Cuts the result into about `wanted` tasks.
  void cutTasks(int64_t wanted);

  int64_t getColumns() const { return vectors * width; }
  bool packsAlongRows() const {
    return packedLoopOfA && packedLoopOfA == rowLoops.back();
  }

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

  /// The panels of B, each as wide as a tile, that share one pass over A.
  int64_t panels = 1;
  /// Whether those panels are first copied to scratch.
  bool packsB = false;
  /// The depth loop along which B is read for that, if it has to be transposed.
  std::optional<unsigned> transposedLoop;

  /// If A is copied to scratch too, the loop along which it is read, and the
  /// rows that are copied at a time.
  std::optional<unsigned> packedLoopOfA;
  int64_t band = 1;

  Grid tasks;
  /// The fewest rows that a task gets while there are columns to cut instead.
  int64_t taskRows = 1;
  /// The batch loops that are cut only after the rows.
  LoopSet lateLoops = 0;
  /// Cuts the depth so that a panel stays in cache. Between two chunks the
  /// accumulators wait in scratch, so the order of the sum is kept.
  Grid chunks;
  /// An estimate, for one thread.
  double cycles = 0;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_CONTRACTIONPLAN_H
