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
    int64_t rows = std::min(tile.getRows(), nest.getExtents()[rowLoop]);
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

  /// Moves the point over the span of `loop`, and gives each step's size.
  void forEachStep(unsigned loop, int64_t size,
                   function_ref<void(int64_t)> body) {
    forEachTile(builder, spans[loop], size,
                [&](const Index &begin, int64_t count) {
                  point[loop] = begin;
                  body(count);
                });
  }

  /// Visits the squares of the tile in the order of a transposed tensor.
  void forEachSquare(function_ref<void(int64_t rows, int64_t columns)> body) {
    forEachStep(columnLoop, width, [&](int64_t columns) {
      forEachStep(rowLoop, width, [&](int64_t rows) { body(rows, columns); });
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
  Evaluator down(int64_t row, int64_t column, int64_t count) {
    Point moved = point;
    moved[rowLoop] = moved[rowLoop] + row;
    moved[columnLoop] = moved[columnLoop] + column;
    return {frame, nest,    variance,
            moved, rowLoop, {width, std::min(width, count)}};
  }

  Values readSquare(MemoryOpInterface load, int64_t rows, int64_t columns) {
    Value value = load->getResult(0);
    if (!isInterleaved(load, columnLoop, rowLoop, width))
      return evaluateTransposed(frame, nest, variance, value, point, rowLoop,
                                {width, rows}, columnLoop, columns);
    Values runs;
    for (int64_t done = 0; done < rows * columns; done += width)
      runs.push_back(down(done, 0, (rows * columns) - done).evaluate(value));
    runs.resize(rows, Value(runs.back()));
    return deinterleave(builder, runs);
  }

  void writeSquare(StoreOp store, Values rows, int64_t columns) {
    auto count = static_cast<int64_t>(rows.size());
    if (isInterleaved(store, columnLoop, rowLoop, width)) {
      Values runs = interleave(builder, rows);
      for (int64_t done = 0; done < count * columns; done += width)
        down(done, 0, (count * columns) - done)
            .write(store, runs[done / width]);
      return;
    }
    rows.resize(width, Value(rows.back()));
    rows = transpose(builder, rows);
    for (int64_t column : llvm::seq(columns))
      down(0, column, count).write(store, rows[column]);
  }

  void emitVector(int64_t count) {
    Evaluator evaluator(frame, nest, variance, point, columnLoop,
                        {width, count});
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
      forEachSquare([&](int64_t rows, int64_t columns) {
        Index place = locate();
        for (Value row : readSquare(load.first, rows, columns))
          load.second.store(row, std::exchange(place, place + pitch));
      });
    forEachStep(rowLoop, 1, [&](int64_t) {
      forEachStep(columnLoop, width, [&](int64_t count) { emitVector(count); });
    });
    for (Staged &store : stores)
      forEachSquare([&](int64_t rows, int64_t columns) {
        Index place = locate();
        Values vectors;
        for (int64_t row : llvm::seq(rows))
          vectors.push_back(store.second.load(place + (row * pitch)));
        writeSquare(cast<StoreOp>(*store.first), vectors, columns);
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
