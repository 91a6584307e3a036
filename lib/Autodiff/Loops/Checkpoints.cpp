//===- Checkpoints.cpp - Loops that run again instead of saving -----------===//

#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Loops.h"
#include "Autodiff/Loops/Slice.h"
#include "Autodiff/Loops/Stacks.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace topos;

//===----------------------------------------------------------------------===//
// Recomputed code
//===----------------------------------------------------------------------===//

/// The slice of `loop` that gives the carries whose entry in `uses` is used.
static Slice sliceUsed(scf::ForOp loop, ValueRange uses) {
  SmallVector<Value> roots;
  for (auto [value, carry] : llvm::zip_equal(uses, loop.getRegionIterArgs()))
    if (!value.use_empty())
      roots.push_back(carry);
  return {loop, roots};
}

/// Replaces `loop` by one that carries only what its used results need.
static void dropUnusedCarries(scf::ForOp loop) {
  Slice slice = sliceUsed(loop, loop.getResults());
  ValueRange carried = loop.getRegionIterArgs();
  SmallVector<Value> results = slice.select(carried, loop.getResults());
  if (results.size() == carried.size())
    return;
  OpBuilder builder(loop);
  auto smaller = scf::ForOp::create(
      builder, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(),
      loop.getStep(), slice.select(carried, loop.getInitArgs()),
      [&](OpBuilder &inner, Location loc, Value variable, ValueRange state) {
        scf::YieldOp::create(inner, loc,
                             slice.copyTrip(inner, loop, variable, state));
      },
      loop.getUnsignedCmp());
  smaller->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  for (auto [from, to] : llvm::zip_equal(results, smaller.getResults()))
    from.replaceAllUsesWith(to);
  loop.erase();
}

void topos::pruneRecomputation(Block &block) {
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(block.without_terminator()));
  for (Operation *op : llvm::reverse(ops)) {
    if (op->use_empty())
      op->erase();
    else if (auto loop = dyn_cast<scf::ForOp>(op))
      dropUnusedCarries(loop);
  }
}

//===----------------------------------------------------------------------===//
// The square root
//===----------------------------------------------------------------------===//

void topos::splitIntoCheckpoints(scf::ForOp loop, RewriterBase &rewriter) {
  Location loc = loop.getLoc();
  Indices index(rewriter, loc);
  Trips trips(rewriter, loop);
  Value length = index.root(trips.getCount());
  // This is 1, unless the step is not positive, which has to stay an error.
  Value step = index.min(index.cast(loop.getStep(), loop.getUnsignedCmp()),
                         rewriter.getIndexAttr(1), loop.getUnsignedCmp());
  scf::ForOp segments =
      createCountedLoop(rewriter, loc, index.ceilDiv(trips.getCount(), length),
                        loop.getInitArgs());
  segments.setStep(step);

  rewriter.setInsertionPointToStart(segments.getBody());
  auto checkpoint = scf::ExecuteRegionOp::create(
      rewriter, loc, loop.getResultTypes(), /*no_inline=*/true);
  checkpoint->setAttr(attr::kCheckpoint, rewriter.getUnitAttr());
  scf::YieldOp::create(rewriter, loc, checkpoint.getResults());

  rewriter.createBlock(&checkpoint.getRegion());
  Value first =
      arith::MulIOp::create(rewriter, loc, segments.getInductionVar(), length);
  Value left = arith::SubIOp::create(rewriter, loc, trips.getCount(), first);
  scf::ForOp steps = createCountedLoop(
      rewriter, loc, arith::MinSIOp::create(rewriter, loc, left, length),
      segments.getRegionIterArgs());
  scf::YieldOp::create(rewriter, loc, steps.getResults());

  rewriter.setInsertionPointToStart(steps.getBody());
  SmallVector<Value> arguments(steps.getBody()->getArguments());
  arguments[0] = trips.toValue(rewriter, index.add(first, arguments[0]));
  rewriter.mergeBlocks(loop.getBody(), steps.getBody(), arguments);
  rewriter.replaceOp(loop, segments);
}

bool topos::isSegment(scf::ForOp loop) {
  auto min = loop.getUpperBound().getDefiningOp<arith::MinSIOp>();
  auto left = min ? min.getLhs().getDefiningOp<arith::SubIOp>() : nullptr;
  auto first = left ? left.getRhs().getDefiningOp<arith::MulIOp>() : nullptr;
  return first && first.getRhs() == min.getRhs() && min.getType().isIndex() &&
         loop->getParentOp()->hasAttr(attr::kCheckpoint) &&
         isOneInteger(loop.getStep());
}

//===----------------------------------------------------------------------===//
// The logarithm
//===----------------------------------------------------------------------===//
//
// To undo trip k, the reversal holds the states before those trips whose number
// is k with its lowest bits cleared: for 0b1011 those are 0, 0b1000, 0b1010 and
// 0b1011. Each lies on the stack at the count of its set bits. From k + 1 to k
// one state is dropped, and a run from the one below it fills in the new ones.

/// Builds a loop from `lower` to `upper`, whose `trip` returns what it carries.
static ValueRange
repeat(OpBuilder &builder, Location loc, Value lower, Value upper,
       ValueRange inits,
       function_ref<SmallVector<Value>(Value, ValueRange)> trip) {
  auto loop = scf::ForOp::create(builder, loc, lower, upper,
                                 Indices(builder, loc).constant(1), inits);
  OpBuilder::InsertionGuard guard(builder);
  loop.getBody()->clear();
  builder.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(builder, loc,
                       trip(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

FailureOr<scf::ForOp>
topos::recomputeTrips(scf::ForOp swept, scf::ForOp forward, const Trips &trips,
                      scf::ForOp backward, Value number, ReverseSweep &sweep) {
  Location loc = forward.getLoc();
  Block &body = *swept.getBody(), &reversal = *backward.getBody();
  body.getTerminator()->setOperands({});
  pruneRecomputation(body);
  Slice slice = sliceUsed(forward, swept.getRegionIterArgs());
  auto select = [&](ValueRange values) {
    return slice.select(forward.getRegionIterArgs(), values);
  };
  SmallVector<Value> carries = select(forward.getRegionIterArgs());
  if (failed(checkCanSave(forward, carries)))
    return failure();

  OpBuilder builder(backward);
  Indices index(builder, loc);
  OpFoldResult one = builder.getIndexAttr(1);
  Value depth = index.add(
      index.log2(index.max(trips.getCount(), one, /*isUnsigned=*/true)), one);
  Stacks stacks(forward, carries, getAsOpFoldResult(depth));
  Value zero = index.constant(0);
  SmallVector<Value> first = stacks.push(builder, stacks.create(builder), zero,
                                         select(forward.getInitArgs()));

  builder.setInsertionPointAfterValue(number);
  Value isFirst = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq,
                                        backward.getInductionVar(), zero);
  Value held = arith::SelectOp::create(
      builder, loc, isFirst, zero,
      arith::AndIOp::create(builder, loc, number, index.add(number, one)));
  SmallVector<Value> inits = addArgumentsLike(reversal, first);
  inits.push_back(held);
  auto advance = [&](Value trip, ValueRange state) {
    return slice.copyTrip(builder, forward, trips.toValue(builder, trip),
                          state);
  };
  auto addState = [&](Value level, ValueRange carried) {
    ValueRange lower = carried.drop_back();
    Value from = carried.back(), bit = index.log2(index.sub(number, from));
    Value to = index.add(
        from,
        arith::ShLIOp::create(builder, loc, index.get(one), bit).getResult());
    ValueRange state = repeat(builder, loc, from, to,
                              stacks.fetch(builder, lower, level), advance);
    SmallVector<Value> next =
        stacks.push(builder, lower, index.add(level, one), state);
    next.push_back(to);
    return next;
  };
  Value top = index.countBits(number);
  ValueRange filled =
      repeat(builder, loc, index.countBits(held), top, inits, addState)
          .drop_back();
  yieldAlso(reversal, filled);

  for (auto [carry, value] :
       llvm::zip_equal(select(swept.getRegionIterArgs()),
                       stacks.fetch(builder, filled, top)))
    carry.replaceAllUsesWith(value);
  swept.getInductionVar().replaceAllUsesWith(trips.toValue(builder, number));
  reversal.getOperations().splice(builder.getInsertionPoint(),
                                  body.getOperations(), body.begin(),
                                  body.getTerminator()->getIterator());
  sweep.replaceOp(swept, forward);
  return cast<scf::ForOp>(
      sweep.extendOp(backward, first, ValueRange(first).getTypes()));
}
