//===- CountedWhile.cpp - While loops whose trips can be counted ----------===//

#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Loops.h"
#include "Autodiff/Loops/Slice.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace topos;

static Slice sliceCondition(scf::WhileOp loop) {
  return {loop, {loop.getConditionOp().getCondition()}};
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

Value topos::countTrips(scf::WhileOp loop, OpBuilder &builder) {
  Value count = matchCount(loop, builder);
  return count ? count : runCounter(loop, builder);
}

void topos::convertToFor(scf::WhileOp loop, Value count,
                         RewriterBase &rewriter) {
  rewriter.setInsertionPoint(loop);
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
