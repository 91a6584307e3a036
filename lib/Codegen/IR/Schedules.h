//===- Schedules.h - How a nest is to run -----------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_SCHEDULES_H
#define TOPOS_LIB_CODEGEN_IR_SCHEDULES_H

#include "Codegen/IR/Grid.h"
#include "Codegen/IR/Reduction.h"

namespace topos::kernel {

/// Whether an op of `nest` can trap on the zeros that unused lanes hold.
bool mayTrap(NestOp nest);

/// Whether the steps of `loop` may run side by side, in the lanes of a vector.
bool canVectorize(NestOp nest, const Variance &variance, unsigned loop,
                  Numerics numerics);

/// Checks that an emitter can follow the schedule of `nest`.
mlir::LogicalResult verifySchedule(NestOp nest);

/// A contraction seen as `C[row, column] += A[row, depth] · B[depth, column]`.
/// A register tile of C has `rows` rows of `vectors` vectors each. Every step
/// in depth loads that many vectors of B, and broadcasts an element of A per
/// row.
struct ContractionSchedule {
  /// The plainest schedule with vectors along `columnLoop`. There is none
  /// unless `nest` is a contraction, and just one factor varies with that loop.
  static std::optional<ContractionSchedule>
  get(NestOp nest, const Variance &variance, unsigned columnLoop);
  /// The schedule that the attributes of `nest` hold, if they hold one.
  static std::optional<ContractionSchedule> read(NestOp nest,
                                                 const Variance &variance);
  void write(NestOp nest) const;
  TileAttr getTile() const;

  int64_t getColumns() const { return vectors * width; }
  bool isChunked() const { return chunks.getNumPieces() > 1; }
  bool packsAlongRows() const {
    return packedLoopOfA && packedLoopOfA == rowLoops.back();
  }

  ReduceOp reduce;
  mlir::Value a, b;
  unsigned columnLoop;
  Grid tasks;
  /// Cuts the depth so that a panel stays in cache. Between two chunks the
  /// accumulators wait in scratch, so the order of the sum is kept.
  Grid chunks;

  /// The parallel loops that B varies with, but for `columnLoop`.
  llvm::SmallVector<unsigned> batchLoops = {};
  /// The loops over which a panel of B is reused. The last, if any, is tiled.
  llvm::SmallVector<unsigned> rowLoops = {};
  llvm::SmallVector<unsigned> depthLoops = {};

  int64_t width = 1;
  int64_t rows = 1;
  int64_t vectors = 1;
  bool usesFma = false;
  /// Whether what follows the sum runs in a loop, and not once per accumulator.
  bool loopsEpilogue = false;

  /// The panels of B, each as wide as a tile, that share one pass over A.
  int64_t panels = 1;
  /// Whether those panels are first copied to scratch.
  bool packsB = false;
  /// The depth loop along which B is read for that, if it has to be transposed.
  std::optional<unsigned> transposedLoop = {};

  /// If A is copied to scratch too, the loop along which it is read, and the
  /// rows that are copied at a time.
  std::optional<unsigned> packedLoopOfA = {};
  int64_t band = 1;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_SCHEDULES_H
