//===- TransposingEmitter.cpp - Emits maps of tensors in two orders -------===//
//
// A tile of each transposed tensor waits in scratch, in the order of the
// others. So the body runs on plain vectors, and every tensor is read and
// written in long runs.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Emit/Evaluator.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
class TransposingEmitter {
public:
  TransposingEmitter(KernelFrame &frame, NestOp nest)
      : frame(frame), builder(frame.builder), nest(nest), variance(nest),
        tile(nest.getTileAttr()), columnLoop(tile.getLoop().value_or(0)),
        rowLoop(tile.getRowLoop().value_or(0)), width(tile.getWidth()),
        // An odd number of vectors spreads the rows over all sets of a cache.
        pitch(tile.getVectors() | 1), point(nest.getNumLoops()) {}

  void emit() {
    Size extent = nest.getExtents()[rowLoop];
    int64_t rows =
        isLess(extent, tile.getRows()) ? extent.getStatic() : tile.getRows();
    for (auto op : nest.getOps<MemoryOpInterface>())
      if (op.getTransposed())
        (isa<LoadOp>(op) ? loads : stores)
            .emplace_back(op, VectorArray(frame,
                                          getElementTypeOrSelf(op.getTensor()),
                                          width, rows * pitch));
    auto outerLoops = llvm::to_vector(llvm::seq(nest.getNumLoops()));
    llvm::erase(outerLoops, rowLoop);
    llvm::erase(outerLoops, columnLoop);
    frame.distribute(nest, [&](MutableArrayRef<Span> piece) {
      spans = piece;
      forEachPoint(builder, outerLoops, spans, point, [&] {
        forEachPart(rowLoop, tile.getRows(), [&] {
          forEachPart(columnLoop, tile.getVectors() * width,
                      [&] { emitTile(); });
        });
      });
    });
  }

private:
  /// A transposed load or store, and its tile.
  using Staged = std::pair<MemoryOpInterface, VectorArray>;

  /// Narrows the span of `loop` to each of its parts of `size`.
  void forEachPart(unsigned loop, int64_t size, function_ref<void()> body) {
    forEachSpan(builder, Span(spans[loop]), size, width, [&](const Span &part) {
      llvm::SaveAndRestore narrowed(spans[loop], part);
      body();
    });
  }

  /// Moves the point over the span of `loop`, a vector at a time.
  void forEachStep(unsigned loop, function_ref<void(Count)> body) {
    forEachRun(builder, spans[loop], width, width,
               [&](const Index &begin, Count count) {
                 point[loop] = begin;
                 body(count);
               });
  }

  /// Visits the squares of the tile in the order of a transposed tensor.
  void forEachSquare(function_ref<void(Count rows, Count columns)> body) {
    forEachStep(columnLoop, [&](Count columns) {
      forEachStep(rowLoop, [&](Count rows) { body(rows, columns); });
    });
  }

  /// The place in a tile of the vector at the point.
  Index locate() {
    Index vector = flatten(columnLoop, spans, point).floorDiv(builder, width);
    return flatten(rowLoop, spans, point) * pitch + vector;
  }

  /// Evaluates `count` elements down the rows, from `row` and `column` past the
  /// point. Where rows are interleaved, those past the last are the next
  /// column.
  Evaluator down(int64_t row, const Index &column, Count count) {
    Point moved = point;
    moved[rowLoop] = moved[rowLoop] + row;
    moved[columnLoop] = moved[columnLoop] + column;
    return {frame, nest, variance, moved, rowLoop, Lanes::of(width, count)};
  }

  Values readSquare(MemoryOpInterface load, Count rows, Count columns) {
    Value value = load->getResult(0);
    if (!isInterleaved(load, columnLoop, rowLoop, width))
      return evaluateTransposed(frame, nest, variance, value, point, rowLoop,
                                Lanes::of(width, rows), columnLoop, columns);
    Values runs;
    int64_t size = rows.most * columns.most;
    for (int64_t done = 0; done < size; done += width)
      runs.push_back(down(done, 0, size - done).evaluate(value));
    runs.resize(rows.most, Value(runs.back()));
    return deinterleave(builder, runs);
  }

  void writeSquare(StoreOp store, Values rows, Count count, Count columns) {
    if (isInterleaved(store, columnLoop, rowLoop, width)) {
      Values runs = interleave(builder, rows);
      int64_t size = count.most * columns.most;
      for (int64_t done = 0; done < size; done += width)
        down(done, 0, size - done).write(store, runs[done / width]);
      return;
    }
    rows.resize(width, Value(rows.back()));
    rows = transpose(builder, rows);
    // Columns past a run-time end go to the last one, ahead of its own values.
    for (int64_t step : llvm::seq(columns.most)) {
      int64_t column = columns.rest ? columns.most - 1 - step : step;
      down(0, clampStep(builder, column, columns), count)
          .write(store, rows[column]);
    }
  }

  void emitVector(Count count) {
    Evaluator evaluator(frame, nest, variance, point, columnLoop,
                        Lanes::of(width, count));
    Index place = locate();
    for (auto &[load, staged] : loads)
      evaluator.bind(load->getResult(0), staged.load(place));
    for (auto &[store, staged] : stores)
      staged.store(evaluator.evaluateLanes(cast<StoreOp>(*store).getValue()),
                   place);
    evaluator.emitStores(/*inner=*/false);
  }

  void emitTile() {
    for (Staged &load : loads)
      forEachSquare([&](Count rows, Count columns) {
        Index place = locate();
        for (Value row : readSquare(load.first, rows, columns))
          load.second.store(row, std::exchange(place, place + pitch));
      });
    forEachPoint(builder, rowLoop, spans, point, [&] {
      forEachStep(columnLoop, [&](Count count) { emitVector(count); });
    });
    for (Staged &store : stores)
      forEachSquare([&](Count rows, Count columns) {
        Index place = locate();
        Values vectors;
        for (int64_t row : llvm::seq(rows.most))
          vectors.push_back(store.second.load(place + (row * pitch)));
        writeSquare(cast<StoreOp>(*store.first), vectors, rows, columns);
      });
  }

  KernelFrame &frame;
  ImplicitLocOpBuilder &builder;
  NestOp nest;
  Variance variance;
  TileAttr tile;
  unsigned columnLoop, rowLoop;
  int64_t width;
  /// The vectors from one row of a tile to the next.
  int64_t pitch;
  SmallVector<Staged> loads, stores;
  MutableArrayRef<Span> spans;
  Point point;
};
} // namespace

void kernel::emitTransposingMap(KernelFrame &frame, NestOp nest) {
  TransposingEmitter(frame, nest).emit();
}
