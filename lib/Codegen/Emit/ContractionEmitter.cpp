//===- ContractionEmitter.cpp - Emits contractions in register tiles ------===//

#include "Emit/ContractionPlan.h"
#include "Emit/Emitters.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// An epilogue up to this long is repeated for each accumulator. A longer one
/// runs in a loop, which keeps the code small.
constexpr int64_t kMaxUnrolledEpilogue = 3;

namespace {
/// The part of the result that is in registers, from the emitter's point.
struct Tile {
  int64_t rows;
  int64_t columns;
};

class ContractionEmitter {
public:
  ContractionEmitter(KernelFrame &frame, NestOp nest, const Variance &variance,
                     ContractionPlan &plan)
      : frame(frame), builder(frame.builder), nest(nest), variance(variance),
        plan(plan), point(nest.getNumLoops()) {}

  void emit() {
    Type type = plan.reduce.getType();
    if (plan.packs)
      panel =
          VectorArray(frame, type, plan.width,
                      plan.chunks.getNumPoints(plan.depthLoops) * plan.vectors);
    if (isChunked() || hasLongEpilogue())
      sums = VectorArray(
          frame, type, plan.width,
          (isChunked() ? plan.tasks.getNumPoints(plan.rowLoops) : plan.rows) *
              plan.vectors);

    frame.distribute(nest, plan.tasks, [&](MutableArrayRef<Span> piece) {
      spans = piece;
      forEachPoint(builder, plan.batchLoops, spans, point, [&] {
        forEachTile(builder, spans[plan.columnLoop], plan.getColumns(),
                    [&](const Index &column, int64_t columns) {
                      point[plan.columnLoop] = column;
                      isChunked() ? emitChunkedPanel(columns)
                                  : emitPanel(columns);
                    });
      });
    });
  }

private:
  bool isChunked() const { return plan.chunks.getNumPieces() > 1; }

  bool hasLongEpilogue() const {
    int64_t instructions = 0;
    for (Operation &op : *NestOp(nest).getBody())
      if (!variance.isInner(&op))
        instructions += estimateInstructions(&op);
    return instructions > kMaxUnrolledEpilogue;
  }

  int64_t countVectors(int64_t columns) const {
    return llvm::divideCeilSigned(columns, plan.width);
  }

  /// Numbers the current point of `loops` within their spans, in row-major
  /// order.
  Index flatten(ArrayRef<unsigned> loops, const Point &at) const {
    Index number;
    for (unsigned loop : loops)
      number = number * spans[loop].size + (at[loop] - spans[loop].begin);
    return number;
  }

  /// Evaluates `count` columns, `row` and `column` away from the point.
  Evaluator at(const Index &row, const Index &column, int64_t count) {
    Point moved = point;
    if (!plan.rowLoops.empty())
      moved[plan.rowLoops.back()] = moved[plan.rowLoops.back()] + row;
    moved[plan.columnLoop] = moved[plan.columnLoop] + column;
    return {frame,           nest,
            variance,        moved,
            plan.columnLoop, {plan.width, std::min(plan.width, count)}};
  }

  /// Visits the accumulators of `tile`, unrolled, in row-major order.
  void
  forEachAccumulator(Tile tile,
                     function_ref<void(int64_t row, int64_t vector)> body) {
    for (int64_t row : llvm::seq(tile.rows))
      for (int64_t vector : llvm::seq(countVectors(tile.columns)))
        body(row, vector);
  }

  Evaluator atAccumulator(Tile tile, const Index &row, int64_t vector) {
    return at(row, vector * plan.width, tile.columns - (vector * plan.width));
  }

  void forEachRowTile(int64_t rows, function_ref<void(int64_t)> body) {
    if (plan.rowLoops.empty())
      return body(1);
    unsigned tiled = plan.rowLoops.back();
    forEachPoint(builder, ArrayRef(plan.rowLoops).drop_back(), spans, point,
                 [&] {
                   forEachTile(builder, spans[tiled], rows,
                               [&](const Index &row, int64_t count) {
                                 point[tiled] = row;
                                 body(count);
                               });
                 });
  }

  //===--------------------------------------------------------------------===//
  // Packing
  //===--------------------------------------------------------------------===//

  void pack(int64_t columns) {
    if (!plan.packs)
      return;
    if (plan.transposedLoop)
      return packTransposed(*plan.transposedLoop, columns);
    forEachPoint(builder, plan.depthLoops, spans, point, [&] {
      Tile step{1, columns};
      forEachAccumulator(step, [&](int64_t, int64_t vector) {
        panel.store(atAccumulator(step, 0, vector).evaluateLanes(plan.b),
                    flatten(plan.depthLoops, point) * plan.vectors + vector);
      });
    });
  }

  void packTransposed(unsigned along, int64_t columns) {
    SmallVector<unsigned> others = plan.depthLoops;
    llvm::erase(others, along);
    auto packVector = [&](const Index &vector, int64_t count) {
      forEachPoint(builder, others, spans, point, [&] {
        forEachTile(builder, spans[along], plan.width,
                    [&](const Index &first, int64_t steps) {
                      Point corner = point;
                      corner[along] = first;
                      corner[plan.columnLoop] =
                          corner[plan.columnLoop] + vector * plan.width;
                      for (Value row : evaluateTransposed(
                               frame, nest, variance, plan.b, corner, along,
                               {plan.width, steps}, plan.columnLoop, count)) {
                        panel.store(row, flatten(plan.depthLoops, corner) *
                                                 plan.vectors +
                                             vector);
                        corner[along] = corner[along] + 1;
                      }
                    });
      });
    };
    forEachVector(columns, packVector);
  }

  /// Loops over the vectors of `columns`, giving each one's number and lanes.
  void forEachVector(int64_t columns,
                     function_ref<void(const Index &, int64_t)> body) {
    int64_t full = columns / plan.width;
    if (full != 0)
      forEachTile(
          builder, Span::whole(full), 1,
          [&](const Index &vector, int64_t) { body(vector, plan.width); });
    if (int64_t rest = columns % plan.width)
      body(full, rest);
  }

  //===--------------------------------------------------------------------===//
  // Tiles
  //===--------------------------------------------------------------------===//

  Value multiplyAdd(Value a, Value b, Value sum) {
    if (frame.numerics == Numerics::Fast && frame.target.hasFma)
      return math::FmaOp::create(builder, a, b, sum);
    return arith::AddFOp::create(builder, sum,
                                 arith::MulFOp::create(builder, a, b));
  }

  bool isDistant(MemoryOpInterface op) const {
    return 2 * countBytes(op.getTensor()) > frame.target.l2CacheBytes;
  }

  /// Adds the current span of the depth to `accumulators`.
  Values accumulate(Tile tile, ValueRange accumulators) {
    auto step = [&](ValueRange carried) {
      Values b, next;
      for (int64_t vector : llvm::seq(countVectors(tile.columns)))
        b.push_back(
            plan.packs
                ? panel.load(flatten(plan.depthLoops, point) * plan.vectors +
                             vector)
                : atAccumulator(tile, 0, vector).evaluateLanes(plan.b));
      for (int64_t row : llvm::seq(tile.rows)) {
        Value a = atAccumulator(tile, row, 0).evaluateLanes(plan.a);
        for (Value vector : b)
          next.push_back(multiplyAdd(a, vector, carried[next.size()]));
      }
      return next;
    };
    return forEachPoint(builder, plan.depthLoops, spans, point, accumulators,
                        step);
  }

  void finish(Evaluator evaluator, Value sum) {
    evaluator.bind(plan.reduce, sum);
    evaluator.emitStores(/*inner=*/false);
  }

  /// Runs the epilogue of one row, whose sums start at `first` in scratch.
  void finishRow(const Index &row, int64_t columns, const Index &first) {
    forEachVector(columns, [&](const Index &vector, int64_t count) {
      finish(at(row, vector * plan.width, count), sums.load(first + vector));
    });
  }

  /// Asks for what the epilogue of `tile` will touch, to arrive during its
  /// depth. The hardware does not foresee such short pieces of many rows.
  void prefetchEpilogue(Tile tile) {
    SmallVector<MemoryOpInterface> distant;
    for (auto op : nest.getOps<MemoryOpInterface>())
      if (!variance.isInner(op) && !variance.of(op.getOffset()) &&
          op.getAccess().strides[plan.columnLoop] == 1 &&
          variance.of(op->getResult(0)) == getParallelLoops(nest) &&
          isDistant(op))
        distant.push_back(op);
    if (distant.empty())
      return;
    forEachTile(builder, Span::whole(tile.rows), 1,
                [&](const Index &row, int64_t) {
                  for (int64_t vector : llvm::seq(countVectors(tile.columns))) {
                    Evaluator evaluator = atAccumulator(tile, row, vector);
                    for (MemoryOpInterface op : distant)
                      evaluator.prefetch(op);
                  }
                });
  }

  void emitTile(Tile tile) {
    prefetchEpilogue(tile);
    Values totals;
    forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
      totals.push_back(atAccumulator(tile, row, vector)
                           .evaluateLanes(plan.reduce.getInit()));
    });
    totals = accumulate(tile, totals);

    bool inLoop = hasLongEpilogue();
    const Value *total = totals.begin();
    forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
      if (inLoop)
        sums.store(*total++, (row * plan.vectors) + vector);
      else
        finish(atAccumulator(tile, row, vector), *total++);
    });
    if (inLoop)
      forEachTile(builder, Span::whole(tile.rows), 1,
                  [&](const Index &row, int64_t) {
                    finishRow(row, tile.columns, row * plan.vectors);
                  });
  }

  void emitPanel(int64_t columns) {
    pack(columns);
    forEachRowTile(plan.rows, [&](int64_t rows) { emitTile({rows, columns}); });
  }

  void emitChunkedPanel(int64_t columns) {
    auto locateSum = [&](int64_t row, const Index &vector) {
      return (flatten(plan.rowLoops, point) + row) * plan.vectors + vector;
    };
    forEachRowTile(1, [&](int64_t) {
      forEachVector(columns, [&](const Index &vector, int64_t count) {
        sums.store(at(0, vector * plan.width, count)
                       .evaluateLanes(plan.reduce.getInit()),
                   locateSum(0, vector));
      });
    });

    auto continueTile = [&](int64_t rows) {
      Tile tile{rows, columns};
      Values totals;
      forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
        totals.push_back(sums.load(locateSum(row, vector)));
      });
      totals = accumulate(tile, totals);
      const Value *total = totals.begin();
      forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
        sums.store(*total++, locateSum(row, vector));
      });
    };
    forEachTile(builder, Span::whole(plan.chunks.getNumPieces()), 1,
                [&](const Index &chunk, int64_t) {
                  plan.chunks.select(builder, chunk, spans);
                  pack(columns);
                  forEachRowTile(plan.rows, continueTile);
                });

    forEachRowTile(1, [&](int64_t) { finishRow(0, columns, locateSum(0, 0)); });
  }

  KernelFrame &frame;
  ImplicitLocOpBuilder &builder;
  NestOp nest;
  const Variance &variance;
  ContractionPlan &plan;

  /// B, packed: the vectors of one step in depth after another.
  VectorArray panel;
  /// Accumulators that have left their registers.
  VectorArray sums;
  MutableArrayRef<Span> spans;
  Point point;
};
} // namespace

LogicalResult kernel::emitContraction(KernelFrame &frame, NestOp nest) {
  Variance variance(nest);
  std::optional<ContractionPlan> plan =
      ContractionPlan::choose(nest, variance, frame.target, frame.numerics);
  if (!plan)
    return failure();
  plan->cutTasks(frame.getWantedTasks(plan->cycles));
  ContractionEmitter(frame, nest, variance, *plan).emit();
  return success();
}
