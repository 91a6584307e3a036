//===- InnerProductEmitter.cpp - Emits tiles with lanes along the depth ---===//

#include "Codegen/Emit/Evaluator.h"

#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
class InnerProductEmitter {
public:
  InnerProductEmitter(KernelFrame &frame, NestOp nest, const Variance &variance,
                      const Contraction &contraction, unsigned rowLoop,
                      unsigned columnLoop)
      : frame(frame), builder(frame.builder), nest(nest), variance(variance),
        contraction(contraction), tile(nest.getTileAttr()),
        depthLoops(nest.getProductsAttr().getDepthLoops()), rowLoop(rowLoop),
        columnLoop(columnLoop), point(nest.getNumLoops()) {}

  void emit() {
    auto outerLoops = llvm::filter_to_vector(
        llvm::seq(nest.getNumParallel()),
        [&](unsigned loop) { return loop != rowLoop && loop != columnLoop; });
    auto emitRows = [&](const Index &row, int64_t rows) {
      point[rowLoop] = row;
      forEachTile(builder, spans[columnLoop], tile.getVectors(),
                  [&](const Index &column, int64_t columns) {
                    point[columnLoop] = column;
                    finish(accumulate(rows, columns), columns);
                  });
    };
    frame.distribute(nest, [&](MutableArrayRef<Span> piece) {
      spans = piece;
      forEachPoint(builder, outerLoops, spans, point, [&] {
        forEachTile(builder, spans[rowLoop], tile.getRows(), emitRows);
      });
    });
  }

private:
  Evaluator at(int64_t row, int64_t column, unsigned loop, Lanes lanes) {
    Point moved = point;
    moved[rowLoop] = moved[rowLoop] + row;
    moved[columnLoop] = moved[columnLoop] + column;
    return {frame, nest, variance, moved, loop, lanes};
  }

  /// Replaces the first `count` lanes of `vector` by `zero`.
  Value clearLanes(Value vector, int64_t count, double zero) {
    if (count == 0)
      return vector;
    Value scalar = arith::ConstantOp::create(
        builder, builder.getFloatAttr(contraction.sum.getType(), zero));
    return arith::SelectOp::create(
        builder, createMask(builder, {tile.getWidth(), count}),
        broadcast(builder, scalar, tile.getWidth()), vector);
  }

  /// Adds one vector of products to each of `sums`, which are row-major. Its
  /// first lanes may be `repeated`, and then add -0, which changes nothing.
  Values addProducts(Values sums, int64_t columns, int64_t repeated) {
    Lanes lanes{tile.getWidth(), tile.getWidth()};
    int64_t rows = llvm::range_size(sums) / columns;
    // The first sum that needs the same vector of `factor` as `sum` does.
    auto findFirstUser = [&](Value factor, int64_t sum) {
      LoopSet loops = variance.of(factor);
      return ((loops & loopBit(rowLoop)) ? sum - (sum % columns) : 0) +
             ((loops & loopBit(columnLoop)) ? sum % columns : 0);
    };
    DenseMap<std::pair<Value, int64_t>, Value> known;
    auto evaluate = [&](Value factor, int64_t sum, double zero) {
      Value &vector = known[{factor, findFirstUser(factor, sum)}];
      if (!vector)
        vector = clearLanes(
            at(sum / columns, sum % columns, depthLoops.back(), lanes)
                .evaluateLanes(factor),
            repeated, zero);
      return vector;
    };

    // The factor with fewer vectors stays in registers. Each vector of the
    // other is used up before the next is loaded.
    auto order = llvm::to_vector(llvm::seq(rows * columns));
    Value passing =
        *llvm::max_element(contraction.factors, [&](Value x, Value y) {
          auto count = [&](Value factor) {
            return llvm::count_if(order, [&](int64_t sum) {
              return findFirstUser(factor, sum) == sum;
            });
          };
          return count(x) < count(y);
        });
    llvm::stable_sort(order, [&](int64_t x, int64_t y) {
      return findFirstUser(passing, x) < findFirstUser(passing, y);
    });
    for (int64_t sum : order) {
      Value a = evaluate(contraction.factors[0], sum, -0.0);
      Value b = evaluate(contraction.factors[1], sum, 0.0);
      sums[sum] = multiplyAdd(builder, a, b, sums[sum],
                              nest.getProductsAttr().getFma());
    }
    return sums;
  }

  Values accumulate(int64_t rows, int64_t columns) {
    Value zero = arith::ConstantOp::create(
        builder, builder.getFloatAttr(contraction.sum.getType(), -0.0));
    Values zeros(rows * columns, broadcast(builder, zero, tile.getWidth()));
    auto step = [&](const Index &begin, int64_t count, ValueRange sums) {
      // A last, shorter vector steps back, which spares its loads a mask.
      int64_t repeated = tile.getWidth() - count;
      point[depthLoops.back()] = begin - repeated;
      return addProducts(sums, columns, repeated);
    };
    return forEachPoint(builder, depthLoops.drop_back(), spans, point, zeros,
                        [&](ValueRange sums) {
                          return forEachTile(builder, spans[depthLoops.back()],
                                             tile.getWidth(), sums, step);
                        });
  }

  /// Collapses each row of `sums` into one vector along the columns.
  void finish(ArrayRef<Value> sums, int64_t columns) {
    auto reduce = contraction.sum.getDefiningOp<ReduceOp>();
    auto add = [&](Value a, Value b) -> Value {
      return arith::AddFOp::create(builder, a, b);
    };
    auto width = static_cast<int64_t>(llvm::PowerOf2Ceil(tile.getVectors()));
    for (int64_t row = 0; !sums.empty();
         ++row, sums = sums.drop_front(columns)) {
      Values partials(sums.take_front(columns));
      partials.resize(width, sums[columns - 1]);
      Value total = reduceRows(builder, partials, add);
      Evaluator evaluator = at(row, 0, columnLoop, {width, columns});
      evaluator.bind(reduce,
                     add(evaluator.evaluateLanes(reduce.getInit()), total));
      evaluator.emitStores(/*inner=*/false);
    }
  }

  KernelFrame &frame;
  ImplicitLocOpBuilder &builder;
  NestOp nest;
  const Variance &variance;
  const Contraction &contraction;
  TileAttr tile;
  /// The lanes lie along the last.
  ArrayRef<unsigned> depthLoops;
  unsigned rowLoop, columnLoop;

  MutableArrayRef<Span> spans;
  Point point;
};
} // namespace

void kernel::emitInnerProducts(KernelFrame &frame, NestOp nest) {
  Variance variance(nest);
  std::optional<Contraction> contraction = Contraction::match(nest, variance);
  std::optional<unsigned> rowLoop = nest.getTileAttr().getRowLoop();
  std::optional<unsigned> columnLoop = nest.getTileAttr().getColumnLoop();
  if (!contraction || !rowLoop || !columnLoop)
    llvm_unreachable("the verifier has read this schedule");
  InnerProductEmitter(frame, nest, variance, *contraction, *rowLoop,
                      *columnLoop)
      .emit();
}
