//===- ScatterEmitter.cpp - Emits scatters, whose tasks own rows ----------===//
//
// Each task reads all the offsets in order, and updates only the rows that it
// owns. So no two tasks meet, and each row gets its terms in their order.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Emit/Evaluator.h"

#include "Codegen/CostModel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
class ScatterEmitter {
public:
  ScatterEmitter(KernelFrame &frame, NestOp nest)
      : frame(frame), builder(frame.builder), nest(nest), variance(nest),
        vectorLoop(nest.getTileAttr().getLoop().value_or(0)),
        width(nest.getTileAttr().getWidth()),
        owners(static_cast<int64_t>(nest.getOwners().value_or(1))),
        spans(frame.getSpans(nest)), point(nest.getNumLoops()) {}

  void emit() {
    Span trips = spans.back();
    owned = frame.allocateScratch(
        builder.getIndexType(),
        trips.size.isStatic()
            ? std::min(trips.size.getStatic(), cost::kScatterBatch)
            : cost::kScatterBatch);
    frame.forEachTask(owners, [&](const Index &task) {
      Value owner = task.materialize(builder);
      forEachSpan(
          builder, trips, cost::kScatterBatch, 1,
          [&](const Span &batch) { emitOwned(pickOwned(batch, owner)); });
    });
  }

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(builder, value);
  }

  Evaluator atTrip(const Index &trip) {
    point.back() = trip;
    return {frame, nest, variance, point};
  }

  /// Owners take turns by a page or so, which spreads frequent neighbours.
  Value findOwner(Value offset) {
    StoreOp store = nest.getStore(0);
    int64_t row = countPoints(nest.getExtents(), getParallelLoops(nest));
    int64_t page =
        cost::kPageBytes / getStorageBytes(store.getValue().getType());
    Value turn = arith::ShRUIOp::create(
        builder, offset, constant(llvm::Log2_64(std::max(row, page))));
    return arith::AndIOp::create(builder, turn, constant(owners - 1));
  }

  /// Lists the trips of `batch` whose rows `owner` has, and counts them. A
  /// branch for each would be a guess, and would keep the rows' loads from
  /// overlapping.
  Value pickOwned(const Span &batch, Value owner) {
    auto pick = [&](const Index &trip, int64_t, ValueRange count) -> Values {
      memref::StoreOp::create(builder, trip.materialize(builder), owned, count);
      Value offset = atTrip(trip).evaluate(nest.getStore(0).getOffset());
      Value isOwn = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                                          findOwner(offset), owner);
      return {
          arith::AddIOp::create(builder, count[0],
                                arith::IndexCastUIOp::create(
                                    builder, builder.getIndexType(), isOwn))};
    };
    return forEachTile(builder, batch, 1, constant(0), pick).front();
  }

  void emitOwned(Value count) {
    Value zero = constant(0), one = constant(1);
    Value last = arith::SubIOp::create(builder, count, one);
    auto loop = scf::ForOp::create(builder, zero, count, one);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(loop.getBody());
    Value ahead = arith::AddIOp::create(builder, loop.getInductionVar(),
                                        constant(cost::kRowsAhead));
    ahead = arith::MinSIOp::create(builder, ahead, last);
    Value next = memref::LoadOp::create(builder, owned, ahead);
    emitRow(memref::LoadOp::create(builder, owned, loop.getInductionVar()),
            next);
  }

  /// What is the same in the whole row of `trip`. The stores would keep LLVM
  /// from loading that only once.
  SmallVector<std::pair<Value, Value>> evaluateUniform(Value trip) {
    Evaluator evaluator = atTrip(trip);
    SmallVector<std::pair<Value, Value>> uniform;
    for (Operation &op : *nest.getBody())
      for (Value result : op.getResults())
        if (!isa<StoreOp>(op) && variance.of(result) == getOrderedLoops(nest))
          uniform.emplace_back(result, evaluator.evaluate(result));
    return uniform;
  }

  /// Updates the row of `trip`, and asks the cache for those of `next`.
  void emitRow(Value trip, Value next) {
    auto now = evaluateUniform(trip), later = evaluateUniform(next);
    auto emitVector = [&](const Index &begin, Count count) {
      point[vectorLoop] = begin;
      auto at = [&](Value number, ArrayRef<std::pair<Value, Value>> uniform) {
        point.back() = number;
        Evaluator evaluator(frame, nest, variance, point, vectorLoop,
                            Lanes::of(width, count));
        for (auto [value, emitted] : uniform)
          evaluator.bind(value, emitted);
        return evaluator;
      };
      for (auto op : nest.getOps<MemoryOpInterface>())
        if (op.getPrefetched())
          at(next, later).prefetch(op);
      at(trip, now).emitStores(/*inner=*/true);
    };
    auto others = llvm::to_vector(llvm::seq(nest.getNumParallel()));
    llvm::erase(others, vectorLoop);
    forEachPoint(builder, others, spans, point, [&] {
      forEachRun(builder, spans[vectorLoop], width, width, emitVector);
    });
  }

  KernelFrame &frame;
  ImplicitLocOpBuilder &builder;
  NestOp nest;
  Variance variance;
  unsigned vectorLoop;
  int64_t width, owners;
  SmallVector<Span, 0> spans;
  Point point;
  /// The trips of the current batch that the task owns.
  Value owned;
};
} // namespace

void kernel::emitScatter(KernelFrame &frame, NestOp nest) {
  ScatterEmitter(frame, nest).emit();
}
