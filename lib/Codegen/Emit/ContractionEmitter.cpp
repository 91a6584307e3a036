//===- ContractionEmitter.cpp - Emits contractions in register tiles ------===//

#include "Codegen/Emit/Evaluator.h"
#include "Codegen/Emit/Matrices.h"
#include "Codegen/Emit/Packing.h"

#include "Codegen/CostModel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
/// The part of the result that is in registers, from the cursor's point.
struct Tile {
  int64_t rows;
  Count columns;
};

class ContractionEmitter {
public:
  ContractionEmitter(KernelFrame &frame, NestOp nest, const Variance &variance,
                     const ContractionSchedule &plan)
      : frame(frame), builder(frame.builder), nest(nest), plan(plan),
        reduce(plan.sum.getDefiningOp<ReduceOp>()),
        cursor{frame, nest, variance, plan, {}, Point(nest.getNumLoops())} {}

  void emit() {
    if (plan.packsB)
      packedB.emplace(cursor);
    if (plan.packedLoopOfA)
      packedA.emplace(cursor);
    if (plan.usesMatrices && packedA && packedB)
      matrices.emplace(cursor, *packedA, *packedB);
    if (plan.isChunked() || plan.loopsEpilogue)
      sums = VectorArray(
          frame, plan.sum.getType(), plan.width,
          plan.vectors *
              (plan.isChunked()
                   ? plan.panels * plan.tasks.getNumPoints(plan.rowLoops)
                   : plan.rows));

    frame.distribute(nest, [&](MutableArrayRef<Span> piece) {
      cursor.spans = piece;
      cursor.forEachPoint(plan.batchLoops, [&] {
        cursor.forEachPart(plan.columnLoop, plan.panels * plan.getColumns(),
                           plan.getColumns(), [&] { emitColumns(); });
      });
    });
  }

private:
  int64_t countVectors(Count columns) const {
    return llvm::divideCeilSigned(columns.most, plan.width);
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
    return cursor.at(row, vector * plan.width,
                     Lanes::of(plan.width, tile.columns, vector * plan.width));
  }

  /// Visits the tiles of the current spans, and packs what they read. The
  /// panels are innermost, so that a tile's rows of A stay in L1.
  void forEachRegisterTile(function_ref<void(Tile)> body) {
    auto forEachPanel = [&](int64_t rows) {
      cursor.forEachRun(plan.columnLoop, plan.getColumns(),
                        [&](Count columns) { body({rows, columns}); });
    };
    if (packedB)
      packedB->pack();
    if (plan.rowLoops.empty())
      return forEachPanel(1);
    if (plan.stacksRows()) {
      for (unsigned loop : ArrayRef(plan.rowLoops).take_back(2))
        cursor.point[loop] = Index();
      return cursor.forEachPoint(ArrayRef(plan.rowLoops).drop_back(2),
                                 [&] { forEachPanel(plan.rows); });
    }
    unsigned tiled = plan.rowLoops.back();
    cursor.forEachPoint(ArrayRef(plan.rowLoops).drop_back(), [&] {
      if (!packedA)
        return cursor.forEachTile(tiled, plan.rows, forEachPanel);
      cursor.forEachPart(tiled, plan.band, plan.rows, [&] {
        packedA->pack();
        cursor.forEachTile(tiled, plan.rows, forEachPanel);
      });
    });
  }

  Value loadB(Tile tile, int64_t vector) {
    return packedB && !hasFewRows
               ? packedB->load(vector)
               : atAccumulator(tile, 0, vector).evaluateLanes(plan.b);
  }

  /// Takes the two steps from the cursor. Two rows of one vector are two
  /// squares.
  Values addSquares(Tile tile, Values squares) {
    unsigned step = plan.depthLoops.back();
    Index first = cursor.point[step];
    int64_t vectors = countVectors(tile.columns);
    SmallVector<Values> b;
    for (int64_t vector : llvm::seq(vectors)) {
      cursor.point[step] = first + 1;
      Value second = loadB(tile, vector);
      cursor.point[step] = first;
      b.push_back(interleave(builder, {loadB(tile, vector), second}));
    }
    auto loadA = [&](int64_t row) {
      Point point = cursor.point;
      if (row != 0)
        point[plan.rowLoops.back()] = point[plan.rowLoops.back()] + row;
      return Evaluator(frame, nest, cursor.variance, point, step, {2, 2})
          .evaluateLanes(plan.a);
    };
    for (int64_t row = 0; row < tile.rows; row += 2) {
      Value upper = loadA(row), lower = loadA(std::min(row + 1, tile.rows - 1));
      Value a = vector::ShuffleOp::create(builder, upper, lower,
                                          ArrayRef<int64_t>{0, 1, 2, 3});
      for (int64_t vector : llvm::seq(vectors))
        for (int64_t half : {0, 1}) {
          Value &sums = squares[((row + half) * vectors) + vector];
          sums = SquareDotOp::create(builder, sums.getType(), sums, a,
                                     b[vector][half]);
        }
    }
    return squares;
  }

  Values accumulateSquares(Tile tile, ValueRange accumulators) {
    int64_t vectors = countVectors(tile.columns);
    // From rows to squares, and back.
    auto regroup = [&](Values all) {
      for (int64_t row = 0; row < tile.rows; row += 2)
        for (int64_t at : llvm::seq(row * vectors, (row + 1) * vectors))
          std::tie(all[at], all[at + vectors]) =
              swapRuns(builder, all[at], all[at + vectors], 2);
      return all;
    };
    // An odd last row shares its squares with a copy of itself.
    Values totals = accumulators;
    if (tile.rows % 2 != 0)
      llvm::append_range(totals, accumulators.take_back(vectors));
    totals = regroup(
        cursor.forEachRunOfSteps(regroup(totals), [&](ValueRange squares) {
          return addSquares(tile, squares);
        }));
    totals.truncate(accumulators.size());
    return totals;
  }

  /// Adds the current span of the depth to `accumulators`.
  Values accumulate(Tile tile, ValueRange accumulators) {
    if (plan.usesSquares)
      return accumulateSquares(tile, accumulators);
    if (matrices) {
      Values totals = matrices->multiply(tile.rows, countVectors(tile.columns));
      for (auto [total, earlier] : llvm::zip_equal(totals, accumulators))
        total = arith::AddFOp::create(builder, earlier, total);
      return totals;
    }
    bool hasVectorsOfA = cursor.variance.of(plan.a) & loopBit(plan.columnLoop);
    auto step = [&](ValueRange carried) {
      Values b, next;
      for (int64_t vector : llvm::seq(countVectors(tile.columns)))
        b.push_back(loadB(tile, vector));
      Value a;
      forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
        if (packedA && vector == 0)
          a = broadcast(builder, packedA->load(row), plan.width);
        else if (vector == 0 || hasVectorsOfA)
          a = atAccumulator(tile, row, vector).evaluateLanes(plan.a);
        next.push_back(multiplyAdd(builder, a, b[vector], carried[next.size()],
                                   plan.usesFma));
      });
      return next;
    };
    return forEachPoint(builder, plan.depthLoops, cursor.spans, cursor.point,
                        accumulators, step);
  }

  /// An update adds each finished sum to what it holds, so those start empty.
  Value start(Evaluator evaluator) {
    if (reduce)
      return evaluator.evaluateLanes(reduce.getInit());
    TypedAttr zero = builder.getFloatAttr(plan.sum.getType(), -0.0);
    return broadcast(builder, arith::ConstantOp::create(builder, zero),
                     plan.width);
  }

  void finish(Evaluator evaluator, Value sum) {
    evaluator.bind(plan.sum, sum);
    evaluator.emitStores(/*inner=*/!reduce);
  }

  /// The tiles of some rows cover one run of `op`. Each asks for its share of a
  /// later run, so that the lines arrive in order.
  void prefetchAhead(Tile tile, MemoryOpInterface op) {
    SmallVector<int64_t> extents = estimate(nest.getExtents());
    int64_t bytes = getStorageBytes(getElementTypeOrSelf(op.getTensor()));
    Point point = cursor.point;
    // Earlier rows have fetched all but the far end of a window.
    for (unsigned loop : plan.depthLoops)
      point[loop] = isLess(0, op.getStrides()[loop]) ? extents[loop] - 1 : 0;
    Index &position = point[plan.columnLoop];
    position =
        position * tile.rows + std::max(cost::kLookaheadBytes / bytes,
                                        plan.rows * extents[plan.columnLoop]);
    int64_t line = kBufferAlignment / bytes;
    for (int64_t done = 0; done < tile.rows * tile.columns.most; done += line) {
      Evaluator(frame, nest, cursor.variance, point).prefetch(op);
      position = position + line;
    }
  }

  void prefetch(Tile tile) {
    SmallVector<MemoryOpInterface> distant;
    for (auto op : nest.getOps<MemoryOpInterface>()) {
      if (op.getPrefetched() && cost::looksAhead(plan, op))
        prefetchAhead(tile, op);
      else if (op.getPrefetched() &&
               (isa<StoreOp>(op) || !cursor.variance.isInner(op)))
        distant.push_back(op);
    }
    if (distant.empty())
      return;
    forEachRow(tile, [&](const Index &row) {
      for (int64_t vector : llvm::seq(countVectors(tile.columns))) {
        Evaluator evaluator = atAccumulator(tile, row, vector);
        for (MemoryOpInterface op : distant)
          evaluator.prefetch(op);
      }
    });
  }

  void forEachRow(Tile tile, function_ref<void(const Index &)> body) {
    forEachTile(builder, Span::whole(tile.rows), 1,
                [&](const Index &row, int64_t) { body(row); });
  }

  /// Emits `tile` over the whole depth.
  void emitTile(Tile tile) {
    prefetch(tile);
    Values totals;
    forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
      totals.push_back(start(atAccumulator(tile, row, vector)));
    });
    totals = accumulate(tile, totals);

    const Value *total = totals.begin();
    forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
      if (plan.loopsEpilogue)
        sums.store(*total++, (row * plan.vectors) + vector);
      else
        finish(atAccumulator(tile, row, vector), *total++);
    });
    if (!plan.loopsEpilogue)
      return;
    forEachRow(tile, [&](const Index &row) {
      forEachVector(builder, tile.columns, plan.width,
                    [&](const Index &vector, Count count) {
                      finish(cursor.at(row, vector * plan.width,
                                       Lanes::of(plan.width, count)),
                             sums.load(row * plan.vectors + vector));
                    });
    });
  }

  /// Builds a branch on whether `number` is at most `limit`.
  void branchOn(const Size &number, int64_t limit, function_ref<void()> ifSo,
                function_ref<void()> ifNot) {
    Value isSmall = arith::CmpIOp::create(builder, arith::CmpIPredicate::ule,
                                          Index(number).materialize(builder),
                                          Index(limit).materialize(builder));
    auto branch = scf::IfOp::create(builder, isSmall, /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(branch.thenBlock());
    ifSo();
    builder.setInsertionPointToStart(branch.elseBlock());
    ifNot();
  }

  /// Emits the current spans. A dynamic number of rows may be too small to
  /// repay packing, as when a model generates one token.
  void emitColumns() {
    Size rows = 1;
    for (unsigned loop : plan.rowLoops)
      rows *= cursor.spans[loop].extent;
    if (rows.isStatic() || !packedB || plan.transposedLoop || packedA ||
        plan.usesSquares || !plan.b.getDefiningOp<LoadOp>())
      return emitPanels();
    auto emitEachRow = [&] {
      llvm::SaveAndRestore few(hasFewRows, true);
      cursor.forEachRun(plan.columnLoop, plan.getColumns(), [&](Count columns) {
        cursor.forEachPoint(plan.rowLoops, [&] { emitTile({1, columns}); });
      });
    };
    branchOn(rows, cost::kMostUnpackedRows, emitEachRow, [&] { emitPanels(); });
  }

  /// Does so as planned. A dynamic depth is seldom longer than one chunk,
  /// and its sums then need not pass through scratch.
  void emitPanels() {
    auto emitWhole = [&] {
      forEachRegisterTile([&](Tile tile) { emitTile(tile); });
    };
    if (!plan.isChunked())
      return emitWhole();
    // Chunks narrow the spans of the depth.
    SmallVector<Span, 0> spans(cursor.spans);
    llvm::SaveAndRestore narrowed(cursor.spans, MutableArrayRef(spans));
    Size chunks = countPieces(builder, plan.chunks, cursor.spans);
    if (!chunks.getAsSymbol())
      return emitChunks(chunks);
    auto emitOne = [&] {
      for (unsigned loop : plan.chunks.getCutLoops())
        cursor.spans[loop].size = plan.chunks.getSize(loop);
      emitWhole();
    };
    branchOn(chunks, 1, emitOne, [&] { emitChunks(chunks); });
  }

  /// Emits the current spans one chunk of the depth after another.
  void emitChunks(const Size &count) {
    // The spans of the rows narrow to a band while its tiles run.
    SmallVector<Span, 0> whole(cursor.spans);
    auto locateSum = [&](int64_t row) {
      return (flatten(plan.rowLoops, whole, cursor.point) + row) *
                 (plan.panels * plan.vectors) +
             cursor.getOffset(plan.columnLoop).floorDiv(builder, plan.width);
    };
    auto forEachSum = [&](function_ref<void(Evaluator)> body) {
      cursor.forEachPoint(plan.rowLoops, [&] {
        cursor.forEachRun(plan.columnLoop, plan.width, [&](Count count) {
          body(cursor.at(0, 0, Lanes::of(plan.width, count)));
        });
      });
    };
    auto continueTile = [&](Tile tile) {
      Values totals;
      forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
        totals.push_back(sums.load(locateSum(row) + vector));
      });
      totals = accumulate(tile, totals);
      const Value *total = totals.begin();
      forEachAccumulator(tile, [&](int64_t row, int64_t vector) {
        sums.store(*total++, locateSum(row) + vector);
      });
    };

    forEachSum([&](Evaluator evaluator) {
      sums.store(start(std::move(evaluator)), locateSum(0));
    });
    forEachTile(builder, Span::whole(count), 1,
                [&](const Index &chunk, int64_t) {
                  selectPiece(builder, plan.chunks, chunk, cursor.spans);
                  forEachRegisterTile(continueTile);
                });
    forEachSum([&](Evaluator evaluator) {
      finish(std::move(evaluator), sums.load(locateSum(0)));
    });
  }

  KernelFrame &frame;
  ImplicitLocOpBuilder &builder;
  NestOp nest;
  const ContractionSchedule &plan;
  /// Null in an update.
  ReduceOp reduce;

  Cursor cursor;
  std::optional<PackedRows> packedA;
  std::optional<PackedColumns> packedB;
  std::optional<MatrixUnit> matrices;
  /// Accumulators that have left their registers.
  VectorArray sums;
  /// Whether B is now read where it lies.
  bool hasFewRows = false;
};
} // namespace

void kernel::emitContraction(KernelFrame &frame, NestOp nest) {
  Variance variance(nest);
  if (auto plan = ContractionSchedule::read(nest, variance))
    return ContractionEmitter(frame, nest, variance, *plan).emit();
  llvm_unreachable("the verifier has read this schedule");
}
