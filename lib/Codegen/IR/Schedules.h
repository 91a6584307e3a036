//===- Schedules.h - How a nest is to run -----------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_SCHEDULES_H
#define TOPOS_LIB_CODEGEN_IR_SCHEDULES_H

#include "Codegen/IR/Reduction.h"

namespace topos::kernel {

/// The tasks of a kernel, or the chunks of a contraction's depth. Pieces have
/// static sizes, so a dynamic loop has as many as it needs. Its estimate stands
/// for it in every count.
class Grid {
public:
  /// With no `cuts`, the whole space is one piece.
  explicit Grid(llvm::ArrayRef<Size> extents, GridAttr cuts = {});
  GridAttr getAttr(mlir::MLIRContext *context) const;

  /// Cuts the pieces of `loop` into about `wanted` each, at multiples of
  /// `granule`. Loops that are cut first vary slowest with a piece's number.
  void cut(unsigned loop, int64_t wanted, int64_t granule = 1);
  /// Cuts `loop` as far as needed for `wanted` pieces in all.
  void cutTowards(unsigned loop, int64_t wanted, int64_t granule = 1) {
    cut(loop, llvm::divideCeilSigned(wanted, getNumPieces()), granule);
  }
  /// Cuts `loops`, outermost first, until a piece has at most `limit` of their
  /// points, or the least that `granule` allows on the last. A loop is cut only
  /// once those outside it are down to single steps, so the pieces keep their
  /// order. No dynamic loop stays whole.
  void limit(llvm::ArrayRef<unsigned> loops, int64_t limit,
             int64_t granule = 1);

  /// Cuts `loop` if it is dynamic and still whole, at `stretch` times its
  /// estimate.
  void bound(unsigned loop, int64_t granule = 1, int64_t stretch = 1);

  /// Whether a piece has a static size along each of `loops`.
  bool isBounded(llvm::ArrayRef<unsigned> loops) const;
  /// Whether there may be several pieces.
  bool isCut() const;
  bool isCut(unsigned loop) const;
  llvm::ArrayRef<unsigned> getCutLoops() const { return order; }
  int64_t getSize(unsigned loop) const { return sizes[loop]; }
  int64_t getNumPoints(llvm::ArrayRef<unsigned> loops) const;
  int64_t getNumPieces() const;
  int64_t getNumPieces(unsigned loop) const {
    return llvm::divideCeilSigned(extents[loop], sizes[loop]);
  }
  /// Whether no step of `granule` along `loop` straddles two pieces.
  bool isAligned(unsigned loop, int64_t granule) const {
    return !isCut(loop) || sizes[loop] % granule == 0;
  }

private:
  llvm::SmallVector<int64_t> extents;
  llvm::SmallVector<int64_t> sizes;
  llvm::SmallVector<unsigned> order;
  LoopSet dynamic;
};

/// Whether an op of `nest` can trap on the zeros that unused lanes hold.
bool mayTrap(NestOp nest);

/// Whether each step of the one ordered loop updates a whole row, whose offset
/// it computes. Two steps then meet only if their offsets are equal.
bool isScatter(NestOp nest, const Variance &variance);

/// Whether `op` has the few steps of `rowLoop` side by side, and then at once
/// those of the next step of `loop`.
bool isInterleaved(MemoryOpInterface op, unsigned loop, unsigned rowLoop,
                   int64_t width);

/// Whether nothing that may run beside `store` writes between the elements that
/// it reaches along `loop`, whose stride is positive.
bool ownsGaps(StoreOp store, unsigned loop);

/// Whether the steps of `loop` may run side by side, in the lanes of a vector.
bool canVectorize(NestOp nest, const Variance &variance, unsigned loop,
                  Numerics numerics);

/// Products of factors that are read where they lie.
ProductsAttr getPlainProducts(mlir::MLIRContext *context,
                              llvm::ArrayRef<unsigned> depthLoops,
                              bool usesFma);

/// Whether the lanes of a tile of `contraction` may lie along its depth.
bool canTakeInnerProducts(NestOp nest, const Contraction &contraction);

/// Checks that an emitter can follow the schedule of `nest`.
mlir::LogicalResult verifySchedule(NestOp nest);

/// A register of AMX has this many rows of this many words. It has eight, which
/// hold a tile of two by two, and the four that a step reads.
inline constexpr int64_t kMatrixSide = 16, kMatricesPerSide = 2;

/// A contraction seen as `C[row, column] += A[row, depth] · B[depth, column]`.
/// A register tile of C has `rows` rows of `vectors` vectors each. Every step
/// in depth loads that many vectors of B, and broadcasts an element of A per
/// row. In a depthwise convolution A varies with the columns too, and is loaded
/// as vectors.
struct ContractionSchedule {
  /// The plainest schedule with vectors along `columnLoop`. There is none
  /// unless `nest` is a contraction, and a factor varies with that loop.
  static std::optional<ContractionSchedule>
  get(NestOp nest, const Variance &variance, unsigned columnLoop);
  /// The schedule that the attributes of `nest` hold, if they hold one.
  static std::optional<ContractionSchedule> read(NestOp nest,
                                                 const Variance &variance);
  void write(NestOp nest) const;
  TileAttr getTile() const;

  int64_t getColumns() const { return vectors * width; }
  bool isChunked() const { return chunks.isCut(); }
  /// Whether a tile takes the last two row loops, both whole.
  bool stacksRows() const {
    return rowLoops.size() > 1 && rows > chunks.getSize(rowLoops.back());
  }
  /// The steps of the last depth loop that one instruction takes.
  int64_t getStepsAtOnce() const {
    if (usesMatrices)
      return kMatrixSide;
    return usesSquares ? 2 : 1;
  }
  bool packsAlongRows() const {
    return packedLoopOfA && packedLoopOfA == rowLoops.back();
  }

  mlir::Value sum, a, b;
  unsigned columnLoop;
  Grid tasks;
  /// Cuts the depth so that a panel stays in cache. Between two chunks the
  /// accumulators wait in scratch, so the order of the sum is kept.
  Grid chunks;

  /// The loops that B varies with, but for the columns and the depth.
  llvm::SmallVector<unsigned> batchLoops = {};
  /// The loops over which a panel of B is reused. The last, if any, is tiled.
  llvm::SmallVector<unsigned> rowLoops = {};
  llvm::SmallVector<unsigned> depthLoops = {};

  int64_t width = 1;
  int64_t rows = 1;
  int64_t vectors = 1;
  bool usesFma = false;
  /// Whether dots are taken for two rows, two columns and two steps at a time.
  bool usesSquares = false;
  /// Whether they are taken for `kMatrixSide` of each, from packed factors.
  bool usesMatrices = false;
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
