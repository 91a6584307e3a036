//===- LoopRewrites.cpp - Loops recast as other loops ---------------------===//

#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace topos;

namespace {
/// The ops and arguments of a loop's blocks on which some values depend.
class Slice {
public:
  /// `getOrigin` maps a block argument to the value that it is handed, if any.
  Slice(Operation *loop, SmallVector<Value> worklist,
        function_ref<Value(BlockArgument)> getOrigin) {
    while (!worklist.empty()) {
      Value value = worklist.pop_back_val();
      if (!value || value.getParentBlock()->getParentOp() != loop)
        continue;
      if (auto argument = dyn_cast<BlockArgument>(value)) {
        if (arguments.insert(argument).second)
          worklist.push_back(getOrigin(argument));
      } else if (ops.insert(value.getDefiningOp()).second) {
        value.getDefiningOp()->walk([&](Operation *nested) {
          llvm::append_range(worklist, nested->getOperands());
        });
      }
    }
  }

  /// Returns those of `values` whose position in `keys` is in the slice.
  SmallVector<Value> select(ValueRange keys, ValueRange values) const {
    SmallVector<Value> selected;
    for (auto [key, value] : llvm::zip_equal(keys, values))
      if (arguments.contains(key))
        selected.push_back(value);
    return selected;
  }

  /// Copies the slice's part of `block`, given its arguments among `keys`.
  IRMapping copy(OpBuilder &builder, Block &block, ValueRange keys,
                 ValueRange selected, IRMapping mapping = {}) const {
    mapping.map(select(keys, keys), selected);
    for (Operation &op : block)
      if (ops.contains(&op))
        builder.clone(op, mapping);
    return mapping;
  }

  DenseSet<Operation *> ops;
  DenseSet<Value> arguments;
};
} // namespace

static SmallVector<Value> lookUp(const IRMapping &mapping, ValueRange values) {
  return llvm::map_to_vector(
      values, [&](Value value) { return mapping.lookupOrDefault(value); });
}

//===----------------------------------------------------------------------===//
// Checkpoints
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

/// Replaces `loop` by one that carries only what its used results need.
static void dropUnusedCarries(scf::ForOp loop) {
  SmallVector<Value> roots;
  for (auto [result, carried] :
       llvm::zip_equal(loop.getResults(), loop.getRegionIterArgs()))
    if (!result.use_empty())
      roots.push_back(carried);
  Slice slice(loop, roots, [&](BlockArgument argument) {
    OpOperand *yielded = loop.getTiedLoopYieldedValue(argument);
    return yielded ? yielded->get() : Value();
  });

  ValueRange carried = loop.getRegionIterArgs();
  SmallVector<Value> results = slice.select(carried, loop.getResults());
  if (results.size() == carried.size())
    return;
  OpBuilder builder(loop);
  auto smaller = scf::ForOp::create(
      builder, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(),
      loop.getStep(), slice.select(carried, loop.getInitArgs()),
      [&](OpBuilder &inner, Location loc, Value variable,
          ValueRange arguments) {
        IRMapping mapping;
        mapping.map(loop.getInductionVar(), variable);
        mapping =
            slice.copy(inner, *loop.getBody(), carried, arguments, mapping);
        scf::YieldOp::create(
            inner, loc,
            lookUp(mapping, slice.select(carried, loop.getYieldedValues())));
      },
      loop.getUnsignedCmp());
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
// While loops
//===----------------------------------------------------------------------===//

static Slice sliceCondition(scf::WhileOp loop) {
  return {loop,
          {loop.getConditionOp().getCondition()},
          [&](BlockArgument argument) {
            unsigned position = argument.getArgNumber();
            return argument.getOwner() == loop.getBeforeBody()
                       ? loop.getYieldOp().getOperand(position)
                       : loop.getConditionOp().getArgs()[position];
          }};
}

bool topos::isCounted(scf::WhileOp loop) {
  Slice slice = sliceCondition(loop);
  return llvm::all_of(slice.ops, isMemoryEffectFree) &&
         llvm::all_of(slice.arguments, [](Value argument) {
           return getElementTypeOrSelf(argument).isIntOrIndex();
         });
}

/// Whether a counter below `bound` can go up by `step` without wrapping around.
static bool staysInRange(Value bound, const APInt &step) {
  if (step.isOne())
    return true;
  APInt limit;
  return matchPattern(bound, m_ConstantInt(&limit)) &&
         limit.sle(APInt::getSignedMaxValue(step.getBitWidth()) - (step - 1));
}

/// Returns the trip count of `while (i < bound) i += step`, or null.
static Value matchCount(scf::WhileOp loop, OpBuilder &builder) {
  scf::ConditionOp condition = loop.getConditionOp();
  auto test = condition.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::slt)
    return nullptr;
  auto counter = dyn_cast<BlockArgument>(test.getLhs());
  if (!counter || counter.getOwner() != loop.getBeforeBody() ||
      !loop.isDefinedOutsideOfLoop(test.getRhs()))
    return nullptr;
  unsigned position = counter.getArgNumber();
  auto next =
      loop.getYieldOp().getOperand(position).getDefiningOp<arith::AddIOp>();
  auto current = next ? dyn_cast<BlockArgument>(next.getLhs()) : nullptr;
  APInt stride;
  if (!current || current.getOwner() != loop.getAfterBody() ||
      condition.getArgs()[current.getArgNumber()] != counter ||
      !fitsIndex(counter.getType()) ||
      !matchPattern(next.getRhs(), m_ConstantInt(&stride)) ||
      !stride.isStrictlyPositive() || !staysInRange(test.getRhs(), stride))
    return nullptr;
  Value step = builder.clone(*next.getRhs().getDefiningOp())->getResult(0);
  return Trips(builder, loop.getLoc(), loop.getInits()[position], test.getRhs(),
               step, /*isUnsigned=*/false)
      .getCount();
}

/// Counts the trips of `loop` by running only what its condition depends on.
static Value runCounter(scf::WhileOp loop, OpBuilder &builder) {
  Slice slice = sliceCondition(loop);
  ValueRange before = loop.getBeforeArguments(),
             after = loop.getAfterArguments();
  Indices index(builder, loop.getLoc());
  Value one = index.constant(1);

  SmallVector<Value> inits = slice.select(before, loop.getInits());
  inits.push_back(index.constant(0));
  SmallVector<Type> types(ValueRange(slice.select(after, after)).getTypes());
  types.push_back(one.getType());

  auto test = [&](OpBuilder &inner, Location loc, ValueRange arguments) {
    scf::ConditionOp condition = loop.getConditionOp();
    IRMapping mapping =
        slice.copy(inner, *loop.getBeforeBody(), before, arguments.drop_back());
    SmallVector<Value> passed =
        lookUp(mapping, slice.select(after, condition.getArgs()));
    passed.push_back(arguments.back());
    scf::ConditionOp::create(
        inner, loc, mapping.lookupOrDefault(condition.getCondition()), passed);
  };
  auto advance = [&](OpBuilder &inner, Location loc, ValueRange arguments) {
    IRMapping mapping =
        slice.copy(inner, *loop.getAfterBody(), after, arguments.drop_back());
    SmallVector<Value> next =
        lookUp(mapping, slice.select(before, loop.getYieldOp().getOperands()));
    next.push_back(arith::AddIOp::create(inner, loc, arguments.back(), one));
    scf::YieldOp::create(inner, loc, next);
  };
  return scf::WhileOp::create(builder, loop.getLoc(), types, inits, test,
                              advance)
      .getResults()
      .back();
}

void topos::convertToFor(scf::WhileOp loop, RewriterBase &rewriter) {
  Value count = matchCount(loop, rewriter);
  if (!count)
    count = runCounter(loop, rewriter);
  scf::ForOp counted =
      createCountedLoop(rewriter, loop.getLoc(), count, loop.getInits());
  counted->setDiscardableAttrs(loop->getDiscardableAttrDictionary());

  // The first block yields the condition too, and runs one more time.
  rewriter.setInsertionPointToStart(counted.getBody());
  SmallVector<Value> passed =
      copyBlock(rewriter, *loop.getBeforeBody(), counted.getRegionIterArgs());
  scf::YieldOp::create(rewriter, loop.getLoc(),
                       copyBlock(rewriter, *loop.getAfterBody(),
                                 ValueRange(passed).drop_front()));
  rewriter.setInsertionPoint(loop);
  passed = copyBlock(rewriter, *loop.getBeforeBody(), counted.getResults());
  rewriter.replaceOp(loop, ValueRange(passed).drop_front());
}
