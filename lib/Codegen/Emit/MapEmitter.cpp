//===- MapEmitter.cpp - Emits maps, reductions and updates ----------------===//

#include "Codegen/Emit/Evaluator.h"

#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
class MapEmitter {
public:
  MapEmitter(KernelFrame &frame, NestOp nest)
      : frame(frame), builder(frame.builder), nest(nest), variance(nest),
        reduces(nest.getOps<ReduceOp>()),
        vectorLoop(nest.getTileAttr().getLoop()),
        rowLoop(nest.getTileAttr().getRowLoop()),
        width(nest.getTileAttr().getWidth()),
        unroll(nest.getTileAttr().getVectors()), point(nest.getNumLoops()) {
    for (unsigned loop : llvm::seq(nest.getNumLoops()))
      if (loop != vectorLoop && loop != rowLoop)
        (isOrdered(loop) ? innerLoops : outerLoops).push_back(loop);
  }

  void emit() {
    frame.distribute(nest, [&](MutableArrayRef<Span> piece) {
      spans = piece;
      forEachPoint(builder, outerLoops, spans, point, [&] {
        if (!vectorLoop)
          emitColumns(1);
        else if (rowLoop && isUpdate(nest))
          emitSpacedUpdate();
        else if (!isOrdered(*vectorLoop))
          emitAcrossResults();
        else
          emitAlongRows();
      });
    });
  }

private:
  bool isOrdered(unsigned loop) { return loop >= nest.getNumParallel(); }

  /// Evaluates at `point`, moved on along `loop` by `skip` of `count` steps.
  Evaluator at(std::optional<unsigned> loop, int64_t skip, Count count) {
    if (!loop)
      return {frame, nest, variance, point};
    Point moved = point;
    moved[*loop] = moved[*loop] + skip;
    return {frame, nest, variance, moved, *loop, Lanes::of(width, count, skip)};
  }

  /// Emits one step of the ordered loops for `count` elements along the vector
  /// loop. Each vector has its own accumulators in `carried`.
  Values emitStep(Count count, ValueRange carried, bool isGuarded) {
    Values next = carried;
    Value *accumulator = next.begin();
    for (int64_t skip = 0; skip < count.most; skip += width) {
      Evaluator evaluator = at(vectorLoop, skip, count);
      if (!isGuarded)
        evaluator.skipGuards();
      for (auto [index, reduce] : llvm::enumerate(reduces))
        evaluator.bind(reduce.getCarry(), accumulator[index]);
      for (ReduceOp reduce : reduces) {
        Value value = evaluator.evaluateLanes(reduce.getNext());
        if (!evaluator.getLanes().isFull() && isOrdered(*vectorLoop))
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
    if (!nest.getUnguarded())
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

  Values emitOrderedLoops(Count count, ValueRange totals) {
    return emitSums([&](bool isGuarded) {
      return forEachPoint(builder, innerLoops, spans, point, totals,
                          [&](ValueRange carried) {
                            return emitStep(count, carried, isGuarded);
                          });
    });
  }

  /// Moves the point over the vector loop, `size` elements at a time.
  void forEachRun(int64_t size, function_ref<void(Count)> body) {
    kernel::forEachRun(builder, spans[*vectorLoop], size, width,
                       [&](const Index &begin, Count count) {
                         point[*vectorLoop] = begin;
                         body(count);
                       });
  }

  /// Runs each chunk of the ordered loops for all columns, before the next.
  void emitChunks() {
    SmallVector<VectorArray> sums;
    for (ReduceOp reduce : reduces)
      sums.emplace_back(
          frame, reduce.getType(), width,
          llvm::divideCeilSigned(spans[*vectorLoop].size.getStatic(), width));
    auto getVector = [&] {
      return flatten(*vectorLoop, spans, point).floorDiv(builder, width);
    };
    forEachRun(width, [&](Count count) {
      for (auto [reduce, sum] : llvm::zip_equal(reduces, sums))
        sum.store(at(vectorLoop, 0, count).evaluateLanes(reduce.getInit()),
                  getVector());
    });
    auto continueColumns = [&](Count count) {
      Index first = getVector();
      Values totals;
      for (int64_t vector :
           llvm::seq(llvm::divideCeilSigned(count.most, width)))
        for (const VectorArray &sum : sums)
          totals.push_back(sum.load(first + vector));
      for (auto [index, total] :
           llvm::enumerate(emitOrderedLoops(count, totals)))
        sums[index % sums.size()].store(
            total, first + static_cast<int64_t>(index / sums.size()));
    };
    Grid chunks(nest.getExtents(), nest.getChunksAttr());
    forEachTile(builder, Span::whole(countPieces(builder, chunks, spans)), 1,
                [&](const Index &chunk, int64_t) {
                  selectPiece(builder, chunks, chunk, spans);
                  forEachRun(width * unroll, continueColumns);
                });
    forEachRun(width, [&](Count count) {
      Evaluator evaluator = at(vectorLoop, 0, count);
      for (auto [reduce, sum] : llvm::zip_equal(reduces, sums))
        evaluator.bind(reduce, sum.load(getVector()));
      evaluator.emitStores(/*inner=*/false);
    });
  }

  /// Emits `count` results along the vector loop, each lane with its own.
  void emitColumns(Count count) {
    SmallVector<Evaluator, 0> vectors;
    Values totals;
    for (int64_t skip = 0; skip < count.most; skip += width) {
      vectors.push_back(at(vectorLoop, skip, count));
      for (ReduceOp reduce : reduces)
        totals.push_back(vectors.back().evaluateLanes(reduce.getInit()));
    }
    if (nest.getOrdered() != 0)
      totals = emitOrderedLoops(count, totals);
    const Value *total = totals.begin();
    for (Evaluator &evaluator : vectors) {
      for (ReduceOp reduce : reduces)
        evaluator.bind(reduce, *total++);
      evaluator.emitStores(/*inner=*/false);
    }
  }

  void emitAcrossResults() {
    if (nest.getChunks())
      return emitChunks();
    forEachRun(width * unroll, [&](Count count) { emitColumns(count); });
  }

  /// Takes each step of an update for several rows, before the next step.
  void emitSpacedUpdate() {
    auto emitRows = [&](const Span &rows) {
      forEachPoint(builder, innerLoops, spans, point, [&] {
        forEachTile(builder, rows, 1, [&](const Index &row, int64_t) {
          point[*rowLoop] = row;
          forEachRun(width * unroll, [&](Count count) {
            emitStep(count, {}, /*isGuarded=*/true);
          });
        });
      });
    };
    forEachSpan(builder, spans[*rowLoop], nest.getTileAttr().getRows(), 1,
                emitRows);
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
            return kernel::forEachRun(
                builder, spans[*vectorLoop], width * unroll, width, carried,
                [&](const Index &begin, Count count, ValueRange values) {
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
    auto emitRows = [&](const Index &firstRow, Count rows) {
      Span used = Span::whole(rows.most);
      if (rows.rest) {
        used.from = Index().materialize(builder);
        used.to = rows.rest;
      }
      forEachTile(builder, used, 1, [&](const Index &row, int64_t) {
        point[*rowLoop] = firstRow + row;
        for (auto [tile, partial] : llvm::zip_equal(tiles, emitRow(combiners)))
          tile.store(partial, row);
      });
      point[*rowLoop] = firstRow;
      finish(at(rowLoop, 0, rows), [&](size_t index, Combine combine) {
        Values partials;
        for (int64_t row : llvm::seq(width))
          partials.push_back(row < rows.most ? tiles[index].load(row)
                                             : partials[0]);
        return reduceRows(builder, partials, combine);
      });
    };
    kernel::forEachRun(builder, spans[*rowLoop], width, width, emitRows);
  }

  KernelFrame &frame;
  ImplicitLocOpBuilder &builder;
  NestOp nest;
  Variance variance;
  SmallVector<ReduceOp> reduces;

  /// The loop that vectors lie along. There is none in scalar code.
  std::optional<unsigned> vectorLoop;
  /// A parallel loop that is walked several rows at a time.
  std::optional<unsigned> rowLoop;
  int64_t width;
  /// The vectors that one step handles.
  int64_t unroll;
  /// The other parallel loops, and the other ordered ones.
  SmallVector<unsigned> outerLoops, innerLoops;

  MutableArrayRef<Span> spans;
  Point point;
};
} // namespace

void kernel::emitMap(KernelFrame &frame, NestOp nest) {
  MapEmitter(frame, nest).emit();
}
