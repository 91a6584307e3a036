//===- LoopResiduals.cpp - What a loop saves for its reversal -------------===//

#include "Autodiff/Loops/Carries.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Loops.h"
#include "Autodiff/Loops/Slice.h"
#include "Autodiff/Loops/Stacks.h"
#include "topos/Autodiff/Models.h"
#include "topos/Autodiff/Residuals.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <algorithm>
#include <optional>

using namespace mlir;
using namespace topos;

bool topos::canSave(Type type) {
  if (isa<DifferentiableTypeInterface>(type) && !isa<TensorType>(type))
    return TensorType::isValidElementType(type);
  return isa<RankedTensorType, FloatType, IntegerType, IndexType, VectorType,
             ComplexType>(type);
}

bool topos::mustRecompute(Operation *op) {
  return !llvm::all_of(op->getResultTypes(), canSave) &&
         getEffectsRecursively(op).has_value() && !usesMemory(op) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>);
}

LogicalResult topos::checkCanSave(Operation *op, ValueRange residuals) {
  for (Value residual : residuals) {
    if (canSave(residual.getType()))
      continue;
    InFlightDiagnostic error = emitError(op->getLoc())
                               << "cannot differentiate '" << op->getName()
                               << "': a value of type " << residual.getType()
                               << " would have to be saved in a tensor";
    error.attachNote(residual.getLoc()) << "a derivative rule reads this value";
    return error;
  }
  return success();
}

static bool usesOnly(Operation *op, function_ref<bool(Value)> isAllowed) {
  return !usesAny(op, [&](Value value) {
    return !op->isAncestor(value.getParentBlock()->getParentOp()) &&
           !isAllowed(value);
  });
}

/// Returns what `reversal` needs of `body`, a block of `loop`, but for what is
/// the same on every trip. `variable`, if not null, is left to the caller.
static FailureOr<SmallVector<Value>>
findTripResiduals(LoopLikeOpInterface loop, Block &body, Block &reversal,
                  Value variable = nullptr) {
  SmallVector<BlockArgument> fixed =
      llvm::filter_to_vector(body.getArguments(), [](BlockArgument carry) {
        return !!getInvariantValue(carry);
      });
  DenseSet<Value> invariants(fixed.begin(), fixed.end());
  auto isInvariant = [&](Value value) {
    return loop.isDefinedOutsideOfLoop(value) || invariants.contains(value);
  };
  for (Operation &op : body.without_terminator())
    if (!isa<LoopLikeOpInterface>(op) && isMemoryEffectFree(&op) &&
        usesOnly(&op, isInvariant))
      invariants.insert_range(op.getResults());

  SmallVector<Value> known(fixed.begin(), fixed.end());
  if (variable)
    known.push_back(variable);
  SmallVector<Value> residuals =
      findResiduals(body, reversal, known, [&](Operation *op) {
        return llvm::any_of(op->getResults(), isInvariant) || mustRecompute(op);
      });
  for (BlockArgument carry : fixed)
    replaceUsesIn(reversal, carry, getInvariantValue(carry));
  if (failed(checkCanSave(loop, residuals)))
    return failure();
  return residuals;
}

static void replaceAllIn(Block &block, ValueRange from, ValueRange to) {
  for (auto [old, replacement] : llvm::zip_equal(from, to))
    replaceUsesIn(block, old, replacement);
}

void topos::yieldAlso(Block &block, ValueRange values) {
  Operation *terminator = block.getTerminator();
  terminator->insertOperands(terminator->getNumOperands(), values);
}

SmallVector<Value> topos::addArgumentsLike(Block &block, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) -> Value {
    return block.addArgument(value.getType(), value.getLoc());
  });
}

//===----------------------------------------------------------------------===//
// scf.for
//===----------------------------------------------------------------------===//

/// The number of trips, or a bound on it that is in plain sight: a constant, or
/// the length that all but the last of a checkpointed loop's segments have.
static OpFoldResult getCapacity(scf::ForOp loop, const Trips &trips) {
  std::optional<int64_t> most = getConstantIntValue(trips.getCount());
  if (auto min = loop.getUpperBound().getDefiningOp<arith::MinSIOp>();
      min && !most && !loop.getUnsignedCmp() &&
      isZeroInteger(loop.getLowerBound())) {
    most = getConstantIntValue(min.getRhs());
    if (!most && isSegment(loop))
      return min.getRhs();
  }
  if (!most)
    return trips.getCount();
  return Builder(loop).getIndexAttr(std::max<int64_t>(*most, 1));
}

LogicalResult topos::saveResiduals(scf::ForOp forward, const Trips &trips,
                                   scf::ForOp backward, Value number,
                                   ReverseSweep &sweep) {
  Block &body = *forward.getBody(), &reversal = *backward.getBody();
  Value variable = forward.getInductionVar();
  FailureOr<SmallVector<Value>> residuals =
      findTripResiduals(forward, body, reversal, variable);
  if (failed(residuals))
    return failure();

  Stacks stacks(forward, *residuals, getCapacity(forward, trips));
  OpBuilder builder(forward);
  SmallVector<Value> saved = stacks.create(builder);
  if (!saved.empty()) {
    builder.setInsertionPoint(body.getTerminator());
    Value trip = trips.toNumber(builder, variable);
    yieldAlso(body, stacks.push(builder, addArgumentsLike(body, saved), trip,
                                *residuals));
    Operation *saving =
        sweep.extendOp(forward, saved, ValueRange(saved).getTypes());
    builder.setInsertionPointAfter(saving);
    saved = stacks.trim(builder, saving->getResults().take_back(saved.size()),
                        trips.getCount());
  }

  number.getDefiningOp()->moveBefore(&reversal.front());
  builder.setInsertionPointAfterValue(number);
  if (llvm::any_of(variable.getUsers(),
                   [&](Operation *user) { return backward->isAncestor(user); }))
    replaceUsesIn(reversal, variable, trips.toValue(builder, number));
  replaceAllIn(reversal, *residuals, stacks.fetch(builder, saved, number));
  return success();
}

//===----------------------------------------------------------------------===//
// scf.while
//===----------------------------------------------------------------------===//

/// Bufferization updates a tensor in place only if it has one position in both
/// blocks. So the counter is repeated until they have as many arguments.
scf::WhileOp topos::addCounter(scf::WhileOp loop, Sweep &sweep) {
  Block &before = *loop.getBeforeBody(), &after = *loop.getAfterBody();
  unsigned count = 1 + std::max(loop.getNumOperands(), loop.getNumResults());
  OpBuilder builder(loop);
  Indices index(builder, loop.getLoc());
  SmallVector<Value> zeros(count - loop.getNumOperands(), index.constant(0));
  SmallVector<Value> passed(count - loop.getNumResults(),
                            addArgumentsLike(before, zeros).back());
  yieldAlso(before, passed);
  builder.setInsertionPoint(after.getTerminator());
  Value next = index.add(addArgumentsLike(after, passed).back(),
                         builder.getIndexAttr(1));
  yieldAlso(after, SmallVector<Value>(zeros.size(), next));
  return cast<scf::WhileOp>(
      sweep.extendOp(loop, zeros, ValueRange(passed).getTypes()));
}

/// Moves the first block of `loop` into an inner loop, which takes all trips
/// for which the stacks have room. Upstream's bufferization copies a tensor
/// whenever it goes round an `scf.while` in which it may grow, and that is now
/// rare. The stacks follow the `counter`, and the second block has yet to yield
/// them.
static void nestTripsThatFit(scf::WhileOp loop, unsigned counter,
                             const Stacks &stacks, ValueRange pushed) {
  Block &before = *loop.getBeforeBody(), &after = *loop.getAfterBody();
  Location loc = loop.getLoc();
  scf::ConditionOp condition = loop.getConditionOp();
  OpBuilder builder(loop.getContext());
  SmallVector<Type> types(after.getArgumentTypes());
  types.push_back(builder.getI1Type());
  auto inner = scf::WhileOp::create(builder, loc, types, before.getArguments(),
                                    /*beforeBuilder=*/nullptr,
                                    /*afterBuilder=*/nullptr);
  Block &test = *inner.getBeforeBody();
  test.getOperations().splice(test.end(), before.getOperations());
  replaceAllIn(test, before.getArguments(), test.getArguments());
  Value goesOn = condition.getCondition();
  builder.setInsertionPoint(condition);
  ValueRange counted = test.getArguments().drop_front(counter);
  Value fits = Stacks::hasRoom(builder, counted.drop_front(), counted.front());
  condition.getConditionMutable().set(
      arith::AndIOp::create(builder, loc, goesOn, fits));
  yieldAlso(test, goesOn);

  IRMapping mapping;
  ValueRange entries = inner.getAfterArguments();
  mapping.map(after.getArguments(), entries.drop_back());
  builder.setInsertionPointToEnd(inner.getAfterBody());
  for (Operation &op : after)
    builder.clone(op, mapping);
  builder.setInsertionPoint(inner.getYieldOp());
  yieldAlso(*inner.getAfterBody(),
            stacks.push(builder, entries.slice(counter + 1, counted.size() - 1),
                        entries[counter], lookUp(mapping, pushed),
                        /*mayGrow=*/false));

  builder.setInsertionPointToEnd(&before);
  builder.insert(inner);
  scf::ConditionOp::create(builder, loc, inner.getResults().back(),
                           inner.getResults().drop_back());
}

/// Only the second block pushes, so that all stacks are equally high. The first
/// block passes its residuals on, and those of its last run are results. The
/// reversal mirrors that.
LogicalResult topos::saveResiduals(scf::WhileOp forward, scf::WhileOp backward,
                                   Value number, ReverseSweep &sweep) {
  Block &before = *forward.getBeforeBody(), &after = *forward.getAfterBody();
  Block &undoBefore = *backward.getBeforeBody(),
        &undoAfter = *backward.getAfterBody();
  FailureOr<SmallVector<Value>> early =
      findTripResiduals(forward, before, undoBefore);
  FailureOr<SmallVector<Value>> late =
      findTripResiduals(forward, after, undoAfter);
  if (failed(early) || failed(late))
    return failure();
  if (early->empty() && late->empty())
    return success();

  // What is passed on, and is a residual of both blocks, is saved once.
  SmallVector<Value> pushed(*early);
  SmallVector<size_t> slots;
  for (Value residual : *late) {
    auto carry = dyn_cast<BlockArgument>(residual);
    const Value *same =
        llvm::find(pushed, carry ? getHandedValue(carry) : residual);
    slots.push_back(same - pushed.begin());
    if (same == pushed.end())
      pushed.push_back(residual);
  }

  Stacks stacks(forward, pushed, /*capacity=*/nullptr);
  OpBuilder builder(forward);
  SmallVector<Value> empty = stacks.create(builder);
  unsigned counter = forward.getNumResults() - 1;
  yieldAlso(before, addArgumentsLike(before, empty));
  SmallVector<Value> carried = addArgumentsLike(after, empty);
  SmallVector<unsigned> positions;
  for (Value &residual : MutableArrayRef(pushed).take_front(early->size())) {
    OperandRange passed = forward.getConditionOp().getArgs();
    positions.push_back(llvm::find(passed, residual) - passed.begin());
    if (positions.back() == passed.size()) {
      yieldAlso(before, residual);
      addArgumentsLike(after, residual);
    }
    residual = after.getArgument(positions.back());
  }
  if (!stacks.isAnyRagged())
    nestTripsThatFit(forward, counter, stacks, pushed);
  builder.setInsertionPoint(after.getTerminator());
  yieldAlso(after,
            stacks.push(builder, carried, after.getArgument(counter), pushed));
  Operation *saving = sweep.extendOp(
      forward, empty, TypeRange(after.getArguments()).drop_front(counter + 1));

  builder.setInsertionPointAfter(saving);
  SmallVector<Value> saved = stacks.trim(
      builder, saving->getResults().slice(counter + 1, empty.size()),
      saving->getResult(counter));
  number.getDefiningOp()->moveBefore(&undoAfter.front());
  builder.setInsertionPointAfterValue(number);
  SmallVector<Value> fetched = stacks.fetch(builder, saved, number);
  for (auto [residual, slot] : llvm::zip_equal(*late, slots))
    replaceUsesIn(undoAfter, residual, fetched[slot]);

  for (unsigned position : positions)
    backward.getInitsMutable().append(saving->getResult(position));
  replaceAllIn(undoBefore, *early, addArgumentsLike(undoBefore, *early));
  yieldAlso(undoAfter, ArrayRef(fetched).take_front(early->size()));
  return success();
}
