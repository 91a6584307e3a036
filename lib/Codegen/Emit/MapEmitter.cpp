//===- MapEmitter.cpp - Emits maps, reductions and updates ----------------===//

#include "Codegen/Emit/Emitters.h"

#include "Codegen/Kernel/Guards.h"
#include "Codegen/Kernel/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Independent accumulators that hide the latency of a reduction's step.
constexpr int64_t kAccumulators = 4;
/// A body of more instructions than this has enough to overlap as it is.
constexpr int64_t kMaxUnrolledInstructions = 24;

double kernel::estimateLoadCycles(int64_t stride, int64_t width) {
  if (stride == 0 || stride == 1)
    return 1;
  if (std::abs(stride) <= kMaxShuffledStride)
    return 1.5 * static_cast<double>(std::abs(stride));
  return 2.0 * static_cast<double>(width);
}

double kernel::estimateStoreCycles(int64_t stride, int64_t width) {
  return stride == 1 ? 1 : 2.5 * static_cast<double>(width);
}

namespace {
class MapEmitter {
public:
  MapEmitter(KernelFrame &frame, NestOp nest)
      : frame(frame), builder(frame.builder), nest(nest), variance(nest),
        extents(nest.getExtents()), reduces(nest.getOps<ReduceOp>()),
        triesUnguarded(maySumUnguarded(nest, variance)), point(extents.size()) {
  }

  void emit() {
    double cycles = chooseVectorLoop();
    arrangeLoops();
    Grid pieces(extents);
    int64_t wanted = frame.getWantedTasks(cycles);
    for (unsigned loop : outerLoops)
      pieces.cutTowards(loop, wanted);
    if (rowLoop)
      pieces.cutTowards(*rowLoop, wanted, width);
    if (vectorLoop && !isOrdered(*vectorLoop))
      pieces.cutTowards(*vectorLoop, wanted, width * unroll);

    frame.distribute(nest, pieces, [&](ArrayRef<Span> piece) {
      spans = piece;
      forEachPoint(builder, outerLoops, spans, point, [&] {
        if (!vectorLoop)
          emitColumns(1);
        else if (!isOrdered(*vectorLoop))
          emitAcrossResults();
        else
          emitAlongRows();
      });
    });
  }

private:
  //===--------------------------------------------------------------------===//
  // Scheduling
  //===--------------------------------------------------------------------===//

  bool isOrdered(unsigned loop) { return loop >= nest.getNumParallel(); }

  bool canVectorize(unsigned loop) {
    if (!isOrdered(loop))
      return true;
    if (!isUpdate(nest))
      return mayReorderReductions(nest, frame.numerics);
    // Consecutive steps may run together if they update different elements.
    return loop + 1 == extents.size() &&
           llvm::all_of(nest.getStores(), [&](StoreOp store) {
             return store.getStrides()[loop] != 0 &&
                    !(variance.of(store.getOffset()) & loopBit(loop));
           });
  }

  /// The parallel loop along which `load` could be read and then transposed, to
  /// give vectors along `loop`.
  std::optional<unsigned> findTransposeLoop(LoadOp load, unsigned loop) {
    if (nest.getOrdered() != 0 || variance.of(load.getOffset()) ||
        std::abs(load.getStrides()[loop]) <= kMaxShuffledStride)
      return std::nullopt;
    for (auto [other, stride] : llvm::enumerate(load.getStrides()))
      if (stride == 1 && 2 * extents[other] >= width)
        return other;
    return std::nullopt;
  }

  double estimateCycles(unsigned loop) {
    auto countVectors = [&](LoopSet loops) {
      return static_cast<double>(countPoints(extents, loops & ~loopBit(loop))) *
             static_cast<double>(
                 (loops & loopBit(loop))
                     ? llvm::divideCeilSigned(extents[loop], width)
                     : 1);
    };
    double inner = countVectors(~LoopSet{});
    double outer = countVectors(getParallelLoops(nest));
    double cycles = 0;
    for (Operation &op : *nest.getBody()) {
      double each = 0.5 * static_cast<double>(estimateInstructions(&op));
      if (isOrdered(loop) && !variance.isInner(&op))
        each /= static_cast<double>(width);
      else if (auto store = dyn_cast<StoreOp>(op))
        each = estimateStoreCycles(store.getStrides()[loop], width);
      else if (auto load = dyn_cast<LoadOp>(op))
        each = findTransposeLoop(load, loop) ? kTransposedLoadCycles
               : (variance.of(load.getOffset()) & loopBit(loop))
                   ? estimateLoadCycles(std::numeric_limits<int>::max(), width)
                   : estimateLoadCycles(load.getStrides()[loop], width);
      cycles += each * (variance.isInner(&op) ? inner : outer);
    }
    if (isOrdered(loop))
      cycles += 4 * outer * static_cast<double>(reduces.size());
    return cycles;
  }

  /// Returns the estimated cycles of the whole nest.
  double chooseVectorLoop() {
    width = getVectorWidth(nest, frame.target);
    // Scalar code wins only where vectors would be nearly empty, or all
    // gathers.
    double best = static_cast<double>(countPoints(extents)) *
                  static_cast<double>(countInstructions());
    for (unsigned loop : llvm::seq(nest.getNumLoops())) {
      if (width == 1 || !canVectorize(loop))
        continue;
      if (double cycles = estimateCycles(loop); cycles <= best) {
        best = cycles;
        vectorLoop = loop;
      }
    }
    if (!vectorLoop)
      width = 1;
    return best;
  }

  int64_t countInstructions() {
    int64_t instructions = 0;
    for (Operation &op : *nest.getBody())
      instructions += estimateInstructions(&op);
    return instructions - (triesUnguarded ? countGuardInstructions(nest) : 0);
  }

  void arrangeLoops() {
    if (vectorLoop && nest.getOrdered() != 0 &&
        countInstructions() <= kMaxUnrolledInstructions)
      unroll = std::min(kAccumulators,
                        llvm::divideCeilSigned(extents[*vectorLoop], width));

    if (vectorLoop && isOrdered(*vectorLoop)) {
      if (!reduces.empty() && nest.getNumParallel() != 0 &&
          4 * extents[nest.getNumParallel() - 1] >= width)
        rowLoop = nest.getNumParallel() - 1;
    } else if (vectorLoop) {
      for (LoadOp load : nest.getOps<LoadOp>()) {
        std::optional<unsigned> loop = findTransposeLoop(load, *vectorLoop);
        if (loop && rowLoop.value_or(*loop) == *loop) {
          rowLoop = loop;
          transposedLoads.push_back(load);
        }
      }
    }
    for (unsigned loop : llvm::seq(nest.getNumLoops()))
      if (loop != vectorLoop && loop != rowLoop)
        (isOrdered(loop) ? innerLoops : outerLoops).push_back(loop);
  }

  //===--------------------------------------------------------------------===//
  // Emission
  //===--------------------------------------------------------------------===//

  /// Evaluates at `point`, moved on by `skip` along `loop`, with `count` lanes.
  Evaluator at(std::optional<unsigned> loop, int64_t skip, int64_t count) {
    if (!loop)
      return {frame, nest, variance, point};
    Point moved = point;
    moved[*loop] = moved[*loop] + skip;
    return {frame, nest,  variance,
            moved, *loop, {width, std::min(width, count)}};
  }

  /// Emits one step of the ordered loops for `count` elements along the vector
  /// loop. Each vector has its own accumulators in `carried`.
  Values emitStep(int64_t count, ValueRange carried, bool isGuarded) {
    Values next = carried;
    Value *accumulator = next.begin();
    for (int64_t skip = 0; skip < count; skip += width) {
      Evaluator evaluator = at(vectorLoop, skip, count - skip);
      if (!isGuarded)
        evaluator.skipGuards();
      for (auto [index, reduce] : llvm::enumerate(reduces))
        evaluator.bind(reduce.getCarry(), accumulator[index]);
      for (ReduceOp reduce : reduces) {
        Value value = evaluator.evaluateLanes(reduce.getNext());
        if (count - skip < width && isOrdered(*vectorLoop))
          value = arith::SelectOp::create(
              builder, createMask(builder, evaluator.getLanes()), value,
              *accumulator);
        *accumulator++ = value;
      }
      evaluator.emitStores(/*inner=*/true);
    }
    return next;
  }

  Value isAnyNaN(ValueRange sums) {
    Value any = arith::ConstantOp::create(builder, builder.getBoolAttr(false));
    for (Value sum : sums) {
      Value lanes =
          arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, sum, sum);
      if (width > 1)
        lanes = vector::ReductionOp::create(builder, vector::CombiningKind::OR,
                                            lanes);
      any = arith::OrIOp::create(builder, any, lanes);
    }
    return any;
  }

  /// Emits the ordered `loops`, first without guards where that is safe.
  Values emitSums(function_ref<Values(bool isGuarded)> loops) {
    if (!triesUnguarded)
      return loops(/*isGuarded=*/true);
    Values sums = loops(/*isGuarded=*/false);
    auto again = scf::IfOp::create(builder, TypeRange(sums), isAnyNaN(sums),
                                   /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(again.thenBlock());
    scf::YieldOp::create(builder, loops(/*isGuarded=*/true));
    builder.setInsertionPointToStart(again.elseBlock());
    scf::YieldOp::create(builder, sums);
    return again.getResults();
  }

  /// Emits `count` results along the vector loop, each lane with its own.
  void emitColumns(int64_t count) {
    SmallVector<Evaluator, 0> vectors;
    Values totals;
    for (int64_t skip = 0; skip < count; skip += width) {
      vectors.push_back(at(vectorLoop, skip, count - skip));
      for (ReduceOp reduce : reduces)
        totals.push_back(vectors.back().evaluateLanes(reduce.getInit()));
    }
    if (nest.getOrdered() != 0)
      totals = emitSums([&](bool isGuarded) {
        return forEachPoint(builder, innerLoops, spans, point, totals,
                            [&](ValueRange carried) {
                              return emitStep(count, carried, isGuarded);
                            });
      });
    const Value *total = totals.begin();
    for (Evaluator &evaluator : vectors) {
      for (ReduceOp reduce : reduces)
        evaluator.bind(reduce, *total++);
      evaluator.emitStores(/*inner=*/false);
    }
  }

  void emitAcrossResults() {
    auto forEachVector = [&](function_ref<void(int64_t)> body) {
      forEachTile(builder, spans[*vectorLoop], width * unroll,
                  [&](const Index &begin, int64_t count) {
                    point[*vectorLoop] = begin;
                    body(count);
                  });
    };
    if (!rowLoop)
      return forEachVector([&](int64_t count) { emitColumns(count); });

    SmallVector<VectorArray> tiles;
    for (LoadOp load : transposedLoads)
      tiles.emplace_back(frame, load.getType(), width, width);
    forEachTile(builder, spans[*rowLoop], width,
                [&](const Index &firstRow, int64_t rows) {
                  forEachVector([&](int64_t count) {
                    emitTransposedTile(tiles, firstRow, rows, count);
                  });
                });
  }

  void emitTransposedTile(ArrayRef<VectorArray> tiles, const Index &firstRow,
                          int64_t rows, int64_t count) {
    point[*rowLoop] = firstRow;
    for (auto [load, tile] : llvm::zip_equal(transposedLoads, tiles))
      for (auto [row, vector] : llvm::enumerate(
               evaluateTransposed(frame, nest, variance, load, point, *rowLoop,
                                  {width, rows}, *vectorLoop, count)))
        tile.store(vector, static_cast<int64_t>(row));
    forEachTile(builder, Span::whole(rows), 1, [&](const Index &row, int64_t) {
      point[*rowLoop] = firstRow + row;
      Evaluator evaluator = at(vectorLoop, 0, count);
      for (auto [load, tile] : llvm::zip_equal(transposedLoads, tiles))
        evaluator.bind(load, tile.load(row));
      evaluator.emitStores(/*inner=*/false);
    });
  }

  /// Runs the ordered loops, and returns a vector of partial results for each
  /// reduction.
  Values emitRow(ArrayRef<Combiner> combiners) {
    Values partials;
    for (int64_t copy = 0; copy < unroll; ++copy)
      for (const Combiner &combiner : combiners)
        partials.push_back(broadcast(
            builder, arith::ConstantOp::create(builder, combiner.identity),
            width));
    partials = emitSums([&](bool isGuarded) {
      return forEachPoint(
          builder, innerLoops, spans, point, partials, [&](ValueRange carried) {
            return forEachTile(
                builder, spans[*vectorLoop], width * unroll, carried,
                [&](const Index &begin, int64_t count, ValueRange values) {
                  point[*vectorLoop] = begin;
                  return emitStep(count, values, isGuarded);
                });
          });
    });
    size_t count = combiners.size();
    for (size_t index = count; index < partials.size(); ++index)
      partials[index % count] = combiners[index % count].combine(
          builder, partials[index % count], partials[index]);
    partials.truncate(count);
    return partials;
  }

  /// Emits the ordered loops with vectors along one of them.
  void emitAlongRows() {
    SmallVector<Combiner> combiners;
    for (ReduceOp reduce : reduces)
      if (std::optional<Combiner> combiner = Combiner::match(reduce))
        combiners.push_back(*combiner);

    // `collapse` turns the partial results of a reduction into its terms'
    // total.
    auto finish = [&](Evaluator evaluator,
                      function_ref<Value(size_t, Combine)> collapse) {
      for (auto [index, reduce] : llvm::enumerate(reduces)) {
        const Combiner &combiner = combiners[index];
        auto combine = [&](Value a, Value b) {
          return combiner.combine(builder, a, b);
        };
        Value total = collapse(index, combine);
        evaluator.bind(
            reduce, combine(evaluator.evaluateLanes(reduce.getInit()), total));
      }
      evaluator.emitStores(/*inner=*/false);
    };
    if (!rowLoop) {
      Values partials = emitRow(combiners);
      return finish(at(std::nullopt, 0, 1), [&](size_t index, Combine combine) {
        return reduceLanes(builder, partials[index], combine);
      });
    }

    // Collapse a register's worth of rows at once, which also leaves what
    // follows the reduction with whole vectors.
    SmallVector<VectorArray> tiles;
    for (ReduceOp reduce : reduces)
      tiles.emplace_back(frame, reduce.getType(), width, width);
    auto emitRows = [&](const Index &firstRow, int64_t rows) {
      forEachTile(builder, Span::whole(rows), 1,
                  [&](const Index &row, int64_t) {
                    point[*rowLoop] = firstRow + row;
                    for (auto [tile, partial] :
                         llvm::zip_equal(tiles, emitRow(combiners)))
                      tile.store(partial, row);
                  });
      point[*rowLoop] = firstRow;
      finish(at(rowLoop, 0, rows), [&](size_t index, Combine combine) {
        Values partials;
        for (int64_t row : llvm::seq(width))
          partials.push_back(row < rows ? tiles[index].load(row) : partials[0]);
        return reduceRows(builder, partials, combine);
      });
    };
    forEachTile(builder, spans[*rowLoop], width, emitRows);
  }

  KernelFrame &frame;
  ImplicitLocOpBuilder &builder;
  NestOp nest;
  Variance variance;
  ArrayRef<int64_t> extents;
  SmallVector<ReduceOp> reduces;
  bool triesUnguarded;

  /// The loop that vectors lie along. There is none in scalar code.
  std::optional<unsigned> vectorLoop;
  /// A parallel loop that is walked `width` rows at a time, to transpose them.
  std::optional<unsigned> rowLoop;
  SmallVector<LoadOp> transposedLoads;
  /// The other parallel loops, and the other ordered ones.
  SmallVector<unsigned> outerLoops, innerLoops;
  int64_t width = 1;
  /// The vectors that one step handles.
  int64_t unroll = 1;

  ArrayRef<Span> spans;
  Point point;
};
} // namespace

void kernel::emitMap(KernelFrame &frame, NestOp nest) {
  MapEmitter(frame, nest).emit();
}
