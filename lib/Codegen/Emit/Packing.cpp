//===- Packing.cpp - Copies a contraction's operands to scratch -----------===//

#include "Codegen/Emit/Packing.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace topos::kernel;

Evaluator Cursor::at(const Index &row, const Index &column, Lanes lanes) const {
  Point moved = point;
  Index rest = row;
  if (plan.stacksRows()) {
    Size length = spans[plan.rowLoops.back()].size;
    Index &outer = moved[plan.rowLoops.end()[-2]];
    Index runs = row.floorDiv(frame.builder, length);
    outer = outer + runs;
    rest = row - runs * length;
  }
  if (!plan.rowLoops.empty())
    moved[plan.rowLoops.back()] = moved[plan.rowLoops.back()] + rest;
  moved[plan.columnLoop] = moved[plan.columnLoop] + column;
  return {frame, nest, variance, moved, plan.columnLoop, lanes};
}

void Cursor::forEachTile(unsigned loop, int64_t tile,
                         function_ref<void(int64_t)> body) {
  kernel::forEachTile(frame.builder, spans[loop], tile,
                      [&](const Index &begin, int64_t count) {
                        point[loop] = begin;
                        body(count);
                      });
}

void Cursor::forEachRun(unsigned loop, int64_t tile,
                        function_ref<void(Count)> body) {
  kernel::forEachRun(frame.builder, spans[loop], tile, plan.width,
                     [&](const Index &begin, Count count) {
                       point[loop] = begin;
                       body(count);
                     });
}

Values Cursor::forEachRunOfSteps(ValueRange carried, PointBuilder body) {
  unsigned last = plan.depthLoops.back();
  auto takeRun = [&](const Index &first, int64_t, ValueRange values) {
    point[last] = first;
    return body(values);
  };
  return kernel::forEachPoint(
      frame.builder, ArrayRef(plan.depthLoops).drop_back(), spans, point,
      carried, [&](ValueRange values) {
        return kernel::forEachTile(frame.builder, spans[last],
                                   plan.getStepsAtOnce(), values, takeRun);
      });
}

void Cursor::forEachPart(unsigned loop, int64_t size, int64_t tile,
                         function_ref<void()> body) {
  forEachSpan(frame.builder, Span(spans[loop]), size, tile,
              [&](const Span &part) {
                llvm::SaveAndRestore narrowed(spans[loop], part);
                body();
              });
}

PackedColumns::PackedColumns(Cursor &cursor)
    : cursor(cursor), plan(cursor.plan),
      depth(plan.chunks.getNumPoints(plan.depthLoops)),
      panels(cursor.frame, plan.b.getType(), plan.width,
             plan.panels * depth * plan.vectors) {}

Index PackedColumns::locate() const {
  ImplicitLocOpBuilder &builder = cursor.frame.builder;
  Index column = cursor.getOffset(plan.columnLoop), panel, vector;
  if (plan.panels > 1)
    panel = column.floorDiv(builder, plan.getColumns());
  // A dynamic loop takes its last panel a vector at a time.
  if (!cursor.spans[plan.columnLoop].extent.isStatic())
    vector = column.floorDiv(builder, plan.width) - panel * plan.vectors;
  return (panel * depth + cursor.getOffset(plan.depthLoops)) * plan.vectors +
         vector;
}

Value PackedColumns::load(int64_t vector) const {
  return panels.load(locate() + vector);
}

Address PackedColumns::locateSteps(int64_t vector) const {
  return panels.locate(locate() + vector, plan.getColumns());
}

void PackedColumns::pack() {
  if (plan.transposedLoop)
    return cursor.forEachRun(
        plan.columnLoop, plan.getColumns(),
        [&](Count columns) { packTransposed(*plan.transposedLoop, columns); });
  // The panels are filled side by side, so that B is read in long runs.
  cursor.forEachPoint(plan.depthLoops, [&] {
    cursor.forEachRun(plan.columnLoop, plan.getColumns(), [&](Count columns) {
      Index first = locate();
      for (int64_t column = 0; column < columns.most; column += plan.width)
        panels.store(
            cursor.at(0, column, Lanes::of(plan.width, columns, column))
                .evaluateLanes(plan.b),
            first + (column / plan.width));
    });
  });
}

void PackedColumns::packTransposed(unsigned along, Count columns) {
  SmallVector<unsigned> others = plan.depthLoops;
  llvm::erase(others, along);
  auto packSquare = [&](const Index &vector, Count count, Count steps) {
    Point corner = cursor.point;
    Index first = locate() + vector;
    corner[plan.columnLoop] = corner[plan.columnLoop] + vector * plan.width;
    int64_t stride =
        plan.vectors *
        plan.chunks.getNumPoints(
            ArrayRef(plan.depthLoops)
                .drop_until([&](unsigned loop) { return loop == along; })
                .drop_front());
    for (Value step : evaluateTransposed(
             cursor.frame, cursor.nest, cursor.variance, plan.b, corner, along,
             Lanes::of(plan.width, steps), plan.columnLoop, count)) {
      panels.store(step, first);
      first = first + stride;
    }
  };
  forEachVector(cursor.frame.builder, columns, plan.width,
                [&](const Index &vector, Count count) {
                  cursor.forEachPoint(others, [&] {
                    cursor.forEachRun(along, plan.width, [&](Count steps) {
                      packSquare(vector, count, steps);
                    });
                  });
                });
}

PackedRows::PackedRows(Cursor &cursor) : cursor(cursor), plan(cursor.plan) {
  // An odd number of vectors spreads a stride over all the sets of a cache.
  auto pad = [&](int64_t count) {
    return (llvm::divideCeilSigned(count, plan.width) | 1) * plan.width;
  };
  int64_t depth = plan.chunks.getNumPoints(plan.depthLoops);
  if (plan.packsAlongRows() && !plan.usesMatrices)
    depthStride = pad(plan.band);
  else
    rowStride = pad(depth);
  // A matrix reads all of its rows, also those whose sums nobody takes.
  int64_t rows = plan.band + (plan.usesMatrices ? kMatrixSide : 0);
  buffer = cursor.frame.allocateScratch(
      plan.a.getType(), std::max(depth * depthStride, rows * rowStride));
}

Address PackedRows::locate(int64_t row) const {
  Index position = (cursor.getOffset(plan.rowLoops.back()) + row) * rowStride +
                   cursor.getOffset(plan.depthLoops) * depthStride;
  return {buffer, position.materialize(cursor.frame.builder)};
}

Value PackedRows::load(int64_t row) const {
  return loadLanes(cursor.frame.builder, locate(row), Lanes());
}

Address PackedRows::locateRows(int64_t row) const {
  Address address = locate(row);
  address.stride = rowStride;
  return address;
}

void PackedRows::packTransposed() {
  unsigned rowLoop = plan.rowLoops.back(), step = plan.depthLoops.back();
  auto packSquare = [&](int64_t rows, int64_t steps) {
    int64_t row = 0;
    for (Value run : evaluateTransposed(
             cursor.frame, cursor.nest, cursor.variance, plan.a, cursor.point,
             rowLoop, {plan.width, rows}, step, steps))
      storeLanes(cursor.frame.builder, run, locate(row++), {plan.width, steps});
  };
  cursor.forEachPoint(ArrayRef(plan.depthLoops).drop_back(), [&] {
    cursor.forEachTile(step, plan.width, [&](int64_t steps) {
      cursor.forEachTile(rowLoop, plan.width,
                         [&](int64_t rows) { packSquare(rows, steps); });
    });
  });
}

void PackedRows::pack() {
  if (plan.usesMatrices && plan.packsAlongRows())
    return packTransposed();
  unsigned along = *plan.packedLoopOfA;
  SmallVector<unsigned> others = {plan.rowLoops.back()};
  llvm::append_range(others, plan.depthLoops);
  llvm::erase(others, along);
  cursor.forEachPoint(others, [&] {
    cursor.forEachRun(along, plan.width, [&](Count count) {
      Lanes lanes = Lanes::of(plan.width, count);
      Evaluator evaluator(cursor.frame, cursor.nest, cursor.variance,
                          cursor.point, along, lanes);
      storeLanes(cursor.frame.builder, evaluator.evaluateLanes(plan.a),
                 locate(0), lanes);
    });
  });
}
