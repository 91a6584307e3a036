//===- ControlFlow.cpp - Batching rules of loops and branches -------------===//
//
// Where entries disagree about a condition, a region runs for all of them if it
// must for any. An entry that sits it out is given the values of one that does
// not. So it fails no check, makes no NaN and runs no longer than that one, and
// no mask has to be passed on.
//
//===----------------------------------------------------------------------===//

#include "Batching/Functions.h"
#include "Batching/Rules.h"
#include "Dialect/Transforms/Slices.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace topos;
using namespace topos::batching;

using Values = SmallVector<Value>;
using Operands = SmallVector<Batched>;

static Values getValues(ArrayRef<Batched> operands) {
  return llvm::map_to_vector(operands, [](Batched x) { return x.value; });
}

/// `values`, which are batches where `models` are.
static Operands label(ValueRange values, ArrayRef<Batched> models) {
  Operands labelled;
  for (auto [value, model] : llvm::zip_equal(values, models))
    labelled.push_back({value, model.varies});
  return labelled;
}

/// Makes a batch of each operand whose model is one, or of each if there are no
/// models. Returns whether any was not.
static bool widen(Batcher &batcher, MutableArrayRef<Batched> operands,
                  ArrayRef<Batched> models = {}) {
  bool hasChanged = false;
  for (auto [position, operand] : llvm::enumerate(operands)) {
    if (operand.varies || (!models.empty() && !models[position].varies))
      continue;
    operand = {batcher.toBatch(operand), true};
    hasChanged = true;
  }
  return hasChanged;
}

/// Batches the one block of `from` into `to`, for arguments like `models`.
/// Leaves the builder at its end, where a terminator is yet to come.
static Operands fill(Batcher &batcher, Region &to, Region &from,
                     ArrayRef<Batched> models) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  Block *block = b.createBlock(&to);
  for (Batched model : models)
    block->addArgument(model.value.getType(), b.getLoc());
  return batcher.run(from.front(), label(block->getArguments(), models));
}

/// Copies `op` around the blocks of `regions`.
static void rebuild(Batcher &batcher, Operation *op, ValueRange operands,
                    ArrayRef<Batched> results,
                    MutableArrayRef<Region> regions) {
  OperationState state(op->getLoc(), op->getName(), operands,
                       ValueRange(getValues(results)).getTypes(),
                       op->getAttrs());
  for (Region &region : regions)
    state.addRegion()->takeBody(region);
  Operation *copy = batcher.getBuilder().create(state);
  batcher.setAll(op->getResults(), label(copy->getResults(), results));
}

//===----------------------------------------------------------------------===//
// Entries that disagree
//===----------------------------------------------------------------------===//

static Value holdsForAny(Expr mask) {
  Expr any = mask.convert(IntegerType::get(mask.getType().getContext(), 32))
                 .max(0)
                 .compare(Predicate::Gt, 0);
  return mask.create<tensor::ExtractOp>(any, ValueRange());
}

static bool hasStaticEntries(RankedTensorType batch) {
  return ShapedType::isStaticShape(batch.getShape().drop_front());
}

static Batched choose(Batcher &batcher, Expr mask, Batched onTrue,
                      Batched onFalse) {
  Expr first = mask.with(batcher.toBatch(onTrue));
  return {mask.spreadBehind(first).where(first,
                                         mask.with(batcher.toBatch(onFalse))),
          true};
}

namespace {
/// While it lives, the entries outside `mask` see the values of the first that
/// is inside, in all that the regions use from outside.
class StandIns {
public:
  StandIns(Batcher &batcher, Expr mask, MutableArrayRef<Region> regions)
      : batcher(batcher), mask(mask) {
    Type wide = batcher.getBuilder().getI64Type();
    first = mask.convert(wide).apply<ArgmaxAlongOp>(int64_t{0}, wide);
    getUsedValuesDefinedAbove(regions, captured);
    originals = batcher.lookupAll(captured.getArrayRef());
    // Those entries have cotangents of 0. Where a rule may make more of them,
    // they get their own copies of shared floats too, which pass nothing on.
    bool mayLeak = batcher.getFunctions().reachesNonlinearRule(
        regions.front().getParentOp());
    for (auto [value, original] : llvm::zip_equal(captured, originals)) {
      bool isCopied = mayLeak && getElementTypeOrSelf(value).isFloat();
      batcher.set(value,
                  apply(isCopied ? Batched{batcher.toBatch(original), true}
                                 : original));
    }
  }
  StandIns(const StandIns &) = delete;
  ~StandIns() { batcher.setAll(captured.getArrayRef(), originals); }

  Batched apply(Batched x) const {
    if (!x.varies)
      return x;
    return choose(batcher, mask, x,
                  {mask.with(x.value).apply<DetachOp>().at(0, first)});
  }

private:
  Batcher &batcher;
  Expr mask;
  Value first;
  SetVector<Value> captured;
  Operands originals;
};
} // namespace

/// A batch of `type`. Its entries are empty if their extents are dynamic.
static Value createZeros(Batcher &batcher, RankedTensorType type) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  SmallVector<Value> sizes = getDynamicSizes(getSize(batcher));
  if (!hasStaticEntries(type))
    sizes.resize(type.getNumDynamicDims(),
                 arith::ConstantIndexOp::create(b, 0));
  auto empty = tensor::EmptyOp::create(b, type, sizes);
  Value zeros = wrap(batcher, empty).constant(0);
  empty.erase();
  return zeros;
}

/// What `region` yields for the entries in `mask`.
static Values runIfAny(Batcher &batcher, Expr mask, Region &region) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  Values yielded;
  auto run = [&](OpBuilder &, Location) {
    StandIns standIns(batcher, mask, region);
    Operands results = batcher.run(region.front(), {});
    widen(batcher, results);
    scf::YieldOp::create(b, yielded = getValues(results));
  };
  auto skip = [&](OpBuilder &, Location) {
    scf::YieldOp::create(b, llvm::map_to_vector(yielded, [&](Value x) {
                           return createZeros(batcher, getTensorType(x));
                         }));
  };
  return scf::IfOp::create(b, holdsForAny(mask), run, skip).getResults();
}

/// The condition and what it forwards are carried, so the first region runs
/// once ahead of the loop, and then at the end of each trip.
static LogicalResult runWhileAny(scf::WhileOp op, Batcher &batcher) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  Operands first =
      batcher.run(*op.getBeforeBody(), batcher.lookupAll(op.getInits()));
  widen(batcher, first);
  auto test = [&](OpBuilder &, Location, ValueRange held) {
    scf::ConditionOp::create(b, holdsForAny(wrap(batcher, held.front())), held);
  };
  auto trip = [&](OpBuilder &, Location, ValueRange held) {
    Expr mask = wrap(batcher, held.front());
    StandIns standIns(batcher, mask, op->getRegions());
    Operands old = label(held, first);
    Operands given = llvm::map_to_vector(
        llvm::drop_begin(old), [&](Batched x) { return standIns.apply(x); });
    Operands next = batcher.run(*op.getBeforeBody(),
                                batcher.run(*op.getAfterBody(), given));
    for (auto [value, kept] : llvm::zip_equal(next, old))
      value = choose(batcher, mask, value, kept);
    scf::YieldOp::create(b, getValues(next));
  };
  Values starts = getValues(first);
  auto loop = scf::WhileOp::create(b, ValueRange(starts).getTypes(), starts,
                                   test, trip);
  loop->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  batcher.setAll(op->getResults(),
                 ArrayRef(label(loop.getResults(), first)).drop_front());
  return success();
}

//===----------------------------------------------------------------------===//
// The rules
//===----------------------------------------------------------------------===//

/// For a branch whose first operand is shared.
static LogicalResult batchBranches(Operation *op, Batcher &batcher) {
  if (batcher.varies(op->getOperand(0)))
    return failure();
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  OpBuilder::InsertPoint outside = b.saveInsertionPoint();
  auto regions = std::make_unique<Region[]>(op->getNumRegions());
  SmallVector<std::pair<Block *, Operands>> exits;
  Operands models(op->getNumResults());
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    Operands yielded =
        fill(batcher, regions[region.getRegionNumber()], region, {});
    for (auto [model, value] : llvm::zip_equal(models, yielded))
      model.varies |= value.varies;
    exits.emplace_back(b.getBlock(), yielded);
  }
  for (auto &[block, yielded] : exits) {
    b.setInsertionPointToEnd(block);
    widen(batcher, yielded, models);
    scf::YieldOp::create(b, getValues(yielded));
  }
  b.restoreInsertionPoint(outside);
  rebuild(batcher, op, batcher.lookup(op->getOperand(0)).value,
          exits.front().second, {regions.get(), op->getNumRegions()});
  return success();
}

/// Chooses between what the two sides of a branch have given. One that has not
/// run does not know the dynamic extents of its entries.
static Value join(Batcher &batcher, Expr mask, Value onTrue, Value onFalse) {
  auto chooseEach = [&] {
    return choose(batcher, mask, {onTrue, true}, {onFalse, true}).value;
  };
  if (hasStaticEntries(getTensorType(onTrue)))
    return chooseEach();
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  auto branch = [&](Value condition, function_ref<Value()> then, Value other) {
    return scf::IfOp::create(
               b, condition,
               [&](OpBuilder &, Location) { scf::YieldOp::create(b, then()); },
               [&](OpBuilder &, Location) { scf::YieldOp::create(b, other); })
        .getResult(0);
  };
  auto withTrue = [&] {
    return branch(holdsForAny(mask.compare(Predicate::Eq, 0)), chooseEach,
                  onTrue);
  };
  return branch(holdsForAny(mask), withTrue, onFalse);
}

static LogicalResult batchIf(scf::IfOp op, Batcher &batcher) {
  if (!batcher.varies(op.getCondition()))
    return batchBranches(op, batcher);
  Expr mask = wrap(batcher, batcher.getBatch(op.getCondition()));
  Values onTrue = runIfAny(batcher, mask, op.getThenRegion()), onFalse;
  if (op.elseBlock())
    onFalse =
        runIfAny(batcher, mask.compare(Predicate::Eq, 0), op.getElseRegion());
  for (auto [result, first, second] :
       llvm::zip_equal(op.getResults(), onTrue, onFalse))
    batcher.setBatch(result, join(batcher, mask, first, second));
  return success();
}

// A loop is built anew for as long as a trip shows that another carry varies.

static LogicalResult batchFor(scf::ForOp op, Batcher &batcher) {
  Operands operands = batcher.lookupAll(op.getOperands());
  if (operands[0].varies || operands[1].varies || operands[2].varies)
    return failure();
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  OpBuilder::InsertPoint outside = b.saveInsertionPoint();
  MutableArrayRef<Batched> carries = MutableArrayRef(operands).drop_front(3);
  while (true) {
    Region body;
    // The step has the counter's type.
    Operands next =
        fill(batcher, body, op.getRegion(), ArrayRef(operands).drop_front(2));
    widen(batcher, next, carries);
    scf::YieldOp::create(b, getValues(next));
    b.restoreInsertionPoint(outside);
    if (!widen(batcher, carries, next)) {
      rebuild(batcher, op, getValues(operands), carries, body);
      return success();
    }
  }
}

static LogicalResult batchWhile(scf::WhileOp op, Batcher &batcher) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  OpBuilder::InsertPoint outside = b.saveInsertionPoint();
  Operands carries = batcher.lookupAll(op.getInits());
  while (true) {
    std::array<Region, 2> regions;
    Operands forwarded = fill(batcher, regions[0], op.getBefore(), carries);
    Batched goesOn = forwarded.front();
    if (goesOn.varies) {
      b.restoreInsertionPoint(outside);
      return runWhileAny(op, batcher);
    }
    forwarded.erase(forwarded.begin());
    scf::ConditionOp::create(b, goesOn.value, getValues(forwarded));
    Operands next = fill(batcher, regions[1], op.getAfter(), forwarded);
    widen(batcher, next, carries);
    scf::YieldOp::create(b, getValues(next));
    b.restoreInsertionPoint(outside);
    if (!widen(batcher, carries, next)) {
      rebuild(batcher, op, getValues(carries), forwarded, regions);
      return success();
    }
  }
}

void batching::attachControlFlowRules(MLIRContext &context) {
  attach<batchIf, scf::IfOp>(context);
  attach<batchBranches, scf::IndexSwitchOp>(context);
  attach<batchFor, scf::ForOp>(context);
  attach<batchWhile, scf::WhileOp>(context);
}
