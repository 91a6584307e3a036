//===- SCF.cpp - Rules of structured control flow -------------------------===//

#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Loops/Carries.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Loops.h"
#include "Support/ParallelLoops.h"
#include "topos/Autodiff/Differentiator.h"
#include "topos/Autodiff/Models.h"
#include "topos/Autodiff/Residuals.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/DebugLog.h"

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-autodiff"

static OperandRange getYielded(Block &block) {
  return block.getTerminator()->getOperands();
}

static SmallVector<Value> pick(ValueRange values,
                               ArrayRef<unsigned> positions) {
  return llvm::map_to_vector(positions,
                             [&](unsigned at) -> Value { return values[at]; });
}

static SmallVector<Type> getCotangentTypes(ValueRange values) {
  return llvm::map_to_vector(values.getTypes(), getCotangentType);
}

static SmallVector<Value> getCotangents(ValueRange values,
                                        ReverseSweep &sweep) {
  return llvm::map_to_vector(
      values, [&](Value value) { return sweep.getCotangentOrZero(value); });
}

static void setCotangents(ValueRange values, ValueRange totals,
                          ReverseSweep &sweep) {
  for (auto [value, total] : llvm::zip_equal(values, totals))
    sweep.setCotangent(value, total);
}

static void contribute(ValueRange values, ValueRange cotangents,
                       ReverseSweep &sweep) {
  for (auto [value, cotangent] : llvm::zip_equal(values, cotangents))
    sweep.contribute(value, cotangent);
}

static SmallVector<Value> getTangents(ValueRange values, ForwardSweep &sweep) {
  return llvm::map_to_vector(
      values, [&](Value value) { return sweep.getTangentOrZero(value); });
}

static void setTangents(ValueRange values, ValueRange tangents,
                        ForwardSweep &sweep) {
  for (auto [value, tangent] : llvm::zip_equal(values, tangents))
    sweep.setTangent(value, tangent);
}

/// The positions at which a value of `a` or of `b` is active.
static SmallVector<unsigned> findActive(ValueRange a, ValueRange b,
                                        const Sweep &sweep) {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(a.size()), [&](unsigned at) {
        return sweep.isActive(a[at]) || sweep.isActive(b[at]);
      });
}

/// Gives each of `carries` a new argument of `block` as its tangent.
static void addTangentArguments(Block &block, ValueRange carries,
                                ForwardSweep &sweep) {
  for (Value carry : carries)
    sweep.setTangent(carry, block.addArgument(getCotangentType(carry.getType()),
                                              sweep.getLoc()));
}

/// Sweeps over `block`, and makes it also yield the tangents of those operands
/// of its terminator that are at `positions` of `yielded`.
static LogicalResult pushThroughBlock(Block &block, OperandRange yielded,
                                      ArrayRef<unsigned> positions,
                                      ForwardSweep &sweep) {
  if (failed(sweep.sweep(block)))
    return failure();
  OpBuilder::InsertionGuard guard(sweep.getBuilder());
  sweep.getBuilder().setInsertionPoint(block.getTerminator());
  yieldAlso(block, getTangents(pick(yielded, positions), sweep));
  return success();
}

/// Replaces `op` by one that returns the tangents of its results at
/// `positions`.
static void returnTangents(Operation *op, ArrayRef<unsigned> positions,
                           ValueRange extraOperands, ForwardSweep &sweep) {
  Operation *extended = sweep.extendOp(
      op, extraOperands, getCotangentTypes(pick(op->getResults(), positions)));
  setTangents(pick(extended->getResults(), positions),
              extended->getResults().take_back(positions.size()), sweep);
}

/// Sweeps over `block`, which yields the results of `op`.
static LogicalResult pullBackBody(Operation *op, Block &block,
                                  ReverseSweep &sweep) {
  for (auto [yielded, result] :
       llvm::zip_equal(getYielded(block), op->getResults()))
    sweep.contribute(yielded, sweep.getCotangent(result));
  return sweep.sweep(block);
}

/// Builds a value of `type` that nothing will read.
static Value createPlaceholder(OpBuilder &builder, Location loc, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor) {
    if (TypedAttr zero = builder.getZeroAttr(type))
      return arith::ConstantOp::create(builder, loc, zero);
    Value empty =
        createPlaceholder(builder, loc, RankedTensorType::get({}, type));
    return tensor::ExtractOp::create(builder, loc, empty, ValueRange());
  }
  SmallVector<Value> extents;
  if (!tensor.hasStaticShape())
    extents.assign(tensor.getNumDynamicDims(),
                   arith::ConstantIndexOp::create(builder, loc, 0));
  return tensor::EmptyOp::create(builder, loc, type, extents);
}

/// Whether `use` only takes an invariant carry round its loop.
static bool handsOn(OpOperand &use, Operation *loop) {
  Operation *user = use.getOwner();
  if (user->getParentOp() != loop || !user->hasTrait<OpTrait::IsTerminator>())
    return false;
  return isa<scf::ConditionOp>(user) ||
         getInvariantValue(cast<LoopLikeOpInterface>(loop)
                               .getRegionIterArgs()[use.getOperandNumber()]);
}

/// Returns the 16-bit values that `loop` hands on unchanged. Their cotangents
/// add up in f32 only once the body takes them from outside instead.
static SmallVector<BlockArgument> findNarrowInvariants(Operation *loop) {
  SmallVector<BlockArgument> found;
  for (Region &region : loop->getRegions())
    for (BlockArgument carry : region.getArguments())
      if (isNarrow(carry.getType()) && getInvariantValue(carry) &&
          !llvm::all_of(carry.getUses(),
                        [&](OpOperand &use) { return handsOn(use, loop); }))
        found.push_back(carry);
  return found;
}

static void takeNarrowInvariantsFromOutside(Operation *loop,
                                            RewriterBase &rewriter) {
  for (BlockArgument carry : findNarrowInvariants(loop))
    rewriter.replaceUsesWithIf(
        carry, getInvariantValue(carry),
        [&](OpOperand &use) { return !handsOn(use, loop); });
  // The results are the last values of the carries of the last block.
  auto last = loop->getRegions().back().getArguments();
  for (auto [result, carry] : llvm::zip_equal(
           loop->getResults(), last.take_back(loop->getNumResults())))
    if (Value outer = getInvariantValue(carry);
        outer && isNarrow(outer.getType()))
      rewriter.replaceAllUsesWith(result, outer);
}

/// Whether `op` is to keep a logarithmic number of states.
static bool isLogarithmic(Operation *op) {
  auto kind = op->getAttrOfType<StringAttr>(attr::kCheckpoint);
  return kind && kind == "log";
}

static StringRef getCheckpointObstacle(Operation *op) {
  Attribute mark = op->getAttr(attr::kCheckpoint);
  if (mark && !isa<UnitAttr>(mark) &&
      !(isa<LoopLikeOpInterface>(op) && isLogarithmic(op)))
    return "'topos.checkpoint' takes no value, or \"log\" on a loop";
  if (mark && usesMemory(op))
    return "a checkpoint is run again, so it cannot use memrefs";
  return {};
}

namespace {
/// For an op whose results are what one of its regions yields.
template <typename Model, typename Op>
struct YieldingRule : Rule<Model, Op> {
  void describeFlow(Operation *op, Flow &flow) const {
    for (Region &region : op->getRegions()) {
      if (region.hasOneBlock())
        flow.connect(getYielded(region.front()), op->getResults());
      else if (!region.empty())
        flow.assumeWorst();
    }
  }

  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    SmallVector<unsigned> positions =
        findActive(op->getResults(), op->getResults(), sweep);
    for (Region &region : op->getRegions())
      if (failed(pushThroughBlock(region.front(), getYielded(region.front()),
                                  positions, sweep)))
        return failure();
    returnTangents(op, positions, {}, sweep);
    return success();
  }
};

/// For an op whose one operand picks the region that runs.
template <typename Op>
struct BranchRule : YieldingRule<BranchRule<Op>, Op> {
  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    reads.push_back(op->getOperand(0));
  }

  /// Each branch of the reversal yields the new totals of what the op captures.
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    OpBuilder &builder = sweep.getBuilder();
    Location loc = sweep.getLoc();
    SmallVector<Value> captures = sweep.getActivity().getActiveCaptures(op);
    SmallVector<Value> held = llvm::map_to_vector(
        captures, [&](Value capture) { return sweep.getCotangent(capture); });
    OperationState state(loc, op->getName(), sweep.read(op->getOperand(0)),
                         getCotangentTypes(captures));
    if (auto choice = dyn_cast<scf::IndexSwitchOp>(op))
      state.addAttribute(choice.getCasesAttrName(), choice.getCasesAttr());
    while (state.regions.size() < op->getNumRegions())
      state.addRegion()->emplaceBlock();
    Operation *backward = builder.create(state);

    SmallVector<Value> residuals;
    for (unsigned side : llvm::seq(op->getNumRegions())) {
      Block &branch = op->getRegion(side).front();
      Block &reversal = backward->getRegion(side).front();
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToStart(&reversal);
      setCotangents(captures, held, sweep);
      if (failed(pullBackBody(op, branch, sweep)))
        return failure();
      scf::YieldOp::create(builder, loc, getCotangents(captures, sweep));
      llvm::append_range(residuals,
                         findResiduals(branch, reversal, {}, mustRecompute));
    }
    setCotangents(captures, backward->getResults(), sweep);
    if (failed(checkCanSave(op, residuals)))
      return failure();
    if (!residuals.empty())
      returnResiduals(op, residuals, backward, sweep);
    return success();
  }

  static void returnResiduals(Operation *op, ValueRange residuals,
                              Operation *backward, ReverseSweep &sweep) {
    for (Region &region : op->getRegions()) {
      OpBuilder builder(region.front().getTerminator());
      for (Value residual : residuals)
        yieldAlso(region.front(), residual.getParentRegion() == &region
                                      ? residual
                                      : createPlaceholder(builder, op->getLoc(),
                                                          residual.getType()));
    }
    Operation *saving = sweep.extendOp(op, {}, residuals.getTypes());
    for (auto [residual, saved] : llvm::zip_equal(
             residuals, saving->getResults().take_back(residuals.size())))
      for (Region &reversal : backward->getRegions())
        replaceUsesIn(reversal.front(), residual, saved);
  }
};

/// A marked region is a checkpoint. Any other is as good as inlined.
struct RegionRule : YieldingRule<RegionRule, scf::ExecuteRegionOp> {
  StringRef getObstacle(Operation *op) const {
    if (!op->getRegion(0).hasOneBlock())
      return "it has unstructured control flow";
    return getCheckpointObstacle(op);
  }

  bool needsDecomposition(Operation *op, const Activity &) const {
    return !op->hasAttr(attr::kCheckpoint);
  }
  void decompose(Operation *op, RewriterBase &) const { inlineRegionOp(op); }

  /// A copy stays in the forward sweep. The op itself, of whose values the
  /// activity is known, moves here to be the recomputation.
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    LDBG() << op->getLoc() << ": a checkpoint is recomputed";
    Operation *copy = OpBuilder(op).clone(*op);
    OpBuilder &builder = sweep.getBuilder();
    op->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
    Block &body = op->getRegion(0).front();
    if (failed(pullBackBody(op, body, sweep)))
      return failure();

    body.getTerminator()->setOperands({});
    pruneRecomputation(body);
    op->getBlock()->getOperations().splice(op->getIterator(),
                                           body.getOperations(), body.begin(),
                                           body.getTerminator()->getIterator());
    sweep.replaceOp(op, copy);
    return success();
  }
};

struct ForRule : Rule<ForRule, scf::ForOp> {
  void describeFlow(Self loop, Flow &flow) const {
    flow.connect(loop.getInitArgs(), loop.getRegionIterArgs());
    flow.connect(loop.getYieldedValues(), loop.getRegionIterArgs());
    flow.connect(loop.getYieldedValues(), loop.getResults());
    APInt lower, upper;
    if (!matchPattern(loop.getLowerBound(), m_ConstantInt(&lower)) ||
        !matchPattern(loop.getUpperBound(), m_ConstantInt(&upper)) ||
        (loop.getUnsignedCmp() ? lower.uge(upper) : lower.sge(upper)))
      flow.connect(loop.getInitArgs(), loop.getResults());
  }

  StringRef getObstacle(Self loop) const {
    if (!fitsIndex(loop.getInductionVar().getType()))
      return "its counter has more than 64 bits";
    return getCheckpointObstacle(loop);
  }

  bool needsDecomposition(Self loop, const Activity &) const {
    return isa_and_present<UnitAttr>(loop->getAttr(attr::kCheckpoint)) ||
           !findNarrowInvariants(loop).empty();
  }
  void decompose(Self loop, RewriterBase &rewriter) const {
    takeNarrowInvariantsFromOutside(loop, rewriter);
    if (isa_and_present<UnitAttr>(loop->getAttr(attr::kCheckpoint)))
      splitIntoCheckpoints(loop, rewriter);
  }

  void getReads(Self loop, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    reads.append({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
  }

  /// The reversal carries the cotangents of what the loop carries, and then the
  /// totals of what it captures.
  LogicalResult reverse(Self loop, ReverseSweep &sweep) const {
    OpBuilder &builder = sweep.getBuilder();
    Location loc = sweep.getLoc();
    SmallVector<unsigned> carries =
        findActive(loop.getResults(), loop.getRegionIterArgs(), sweep);
    SmallVector<Value> captures = sweep.getActivity().getActiveCaptures(loop);
    auto withCaptures = [&](ValueRange carried) {
      SmallVector<Value> values = pick(carried, carries);
      llvm::append_range(values, captures);
      return getCotangents(values, sweep);
    };
    auto distribute = [&](ValueRange carried, ValueRange cotangents) {
      setCotangents(captures, cotangents.take_back(captures.size()), sweep);
      contribute(pick(carried, carries), cotangents.take_front(carries.size()),
                 sweep);
    };

    OpBuilder before(loop);
    Trips trips(before, loop);
    scf::ForOp unswept;
    if (isLogarithmic(loop))
      unswept = cast<scf::ForOp>(before.clone(*loop.getOperation()));
    Value last =
        Indices(builder, loc).sub(trips.getCount(), builder.getIndexAttr(1));
    scf::ForOp backward = createCountedLoop(builder, loc, trips.getCount(),
                                            withCaptures(loop.getResults()));

    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(backward.getBody());
    Value number =
        arith::SubIOp::create(builder, loc, last, backward.getInductionVar());
    distribute(loop.getYieldedValues(), backward.getRegionIterArgs());
    if (failed(sweep.sweep(*loop.getBody())))
      return failure();
    scf::YieldOp::create(builder, loc, withCaptures(loop.getRegionIterArgs()));

    builder.setInsertionPointAfter(backward);
    if (!unswept) {
      distribute(loop.getInitArgs(), backward.getResults());
      return saveResiduals(loop, trips, backward, number, sweep);
    }
    LDBG() << loc << ": the trips of a loop are recomputed";
    FailureOr<scf::ForOp> recomputing =
        recomputeTrips(loop, unswept, trips, backward, number, sweep);
    if (failed(recomputing))
      return failure();
    distribute(unswept.getInitArgs(), recomputing->getResults().take_front(
                                          carries.size() + captures.size()));
    return success();
  }

  LogicalResult forward(Self loop, ForwardSweep &sweep) const {
    SmallVector<unsigned> carries =
        findActive(loop.getResults(), loop.getRegionIterArgs(), sweep);
    OpBuilder::InsertionGuard guard(sweep.getBuilder());
    sweep.getBuilder().setInsertionPoint(loop);
    SmallVector<Value> inits =
        getTangents(pick(loop.getInitArgs(), carries), sweep);
    Block &body = *loop.getBody();
    addTangentArguments(body, pick(loop.getRegionIterArgs(), carries), sweep);
    if (failed(pushThroughBlock(body, getYielded(body), carries, sweep)))
      return failure();
    returnTangents(loop, carries, inits, sweep);
    return success();
  }
};

struct WhileRule : Rule<WhileRule, scf::WhileOp> {
  void describeFlow(Self loop, Flow &flow) const {
    flow.connect(loop.getInits(), loop.getBeforeArguments());
    flow.connect(loop.getConditionOp().getArgs(), loop.getAfterArguments());
    flow.connect(loop.getConditionOp().getArgs(), loop.getResults());
    flow.connect(loop.getYieldOp().getOperands(), loop.getBeforeArguments());
  }

  StringRef getObstacle(Operation *op) const {
    return getCheckpointObstacle(op);
  }

  /// An `scf.for` knows beforehand how much it saves.
  bool needsDecomposition(Self loop, const Activity &) const {
    return isCounted(loop) || !findNarrowInvariants(loop).empty();
  }
  void decompose(Self loop, RewriterBase &rewriter) const {
    takeNarrowInvariantsFromOutside(loop, rewriter);
    if (isCounted(loop))
      convertToFor(loop, countTrips(loop, rewriter), rewriter);
  }

  /// The positions at which the first block takes a derivative, and those at
  /// which it passes one on.
  struct Carries {
    Carries(scf::WhileOp loop, const Sweep &sweep)
        : taken(findActive(loop.getBeforeArguments(), loop.getBeforeArguments(),
                           sweep)),
          passed(
              findActive(loop.getResults(), loop.getAfterArguments(), sweep)) {}
    SmallVector<unsigned> taken, passed;
  };

  /// The reversal is an `scf.while` too, whose blocks each undo the same block
  /// of the loop. It carries the number of the trip, the totals of what the
  /// loop captures, and then the cotangents of what it carries.
  LogicalResult reverse(Self loop, ReverseSweep &sweep) const {
    if (loop->hasAttr(attr::kCheckpoint))
      return reverseAsFor(loop, sweep);

    OpBuilder &builder = sweep.getBuilder();
    Location loc = sweep.getLoc();
    Indices index(builder, loc);
    Carries carries(loop, sweep);
    SmallVector<Value> captures = sweep.getActivity().getActiveCaptures(loop);
    auto collect = [&](Value number, ValueRange carried) {
      SmallVector<Value> state = {number};
      llvm::append_range(state, getCotangents(captures, sweep));
      llvm::append_range(state, getCotangents(carried, sweep));
      return state;
    };
    auto distribute = [&](ValueRange state, ValueRange carried) {
      setCotangents(captures, state.slice(1, captures.size()), sweep);
      contribute(carried, state.take_back(carried.size()), sweep);
    };

    SmallVector<Value> taken = pick(loop.getBeforeArguments(), carries.taken);
    SmallVector<Value> inits =
        collect(index.constant(0), pick(loop.getResults(), carries.passed));
    SmallVector<Type> types(
        ValueRange(inits).drop_back(carries.passed.size()).getTypes());
    llvm::append_range(types, getCotangentTypes(taken));
    auto backward = scf::WhileOp::create(builder, loc, types, inits,
                                         /*beforeBuilder=*/nullptr,
                                         /*afterBuilder=*/nullptr);

    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(backward.getBeforeBody());
    ValueRange state = backward.getBeforeArguments();
    distribute(state, pick(loop.getConditionOp().getArgs(), carries.passed));
    if (failed(sweep.sweep(*loop.getBeforeBody())))
      return failure();
    Value goesOn =
        arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sgt,
                              state.front(), index.constant(0));
    scf::ConditionOp::create(builder, loc, goesOn,
                             collect(state.front(), taken));

    builder.setInsertionPoint(backward);
    Value one = index.constant(1);
    builder.setInsertionPointToStart(backward.getAfterBody());
    state = backward.getAfterArguments();
    Value number = index.sub(state.front(), one);
    distribute(state, pick(loop.getYieldOp().getOperands(), carries.taken));
    if (failed(sweep.sweep(*loop.getAfterBody())))
      return failure();
    scf::YieldOp::create(
        builder, loc,
        collect(number, pick(loop.getAfterArguments(), carries.passed)));

    builder.setInsertionPointAfter(backward);
    distribute(backward.getResults(), pick(loop.getInits(), carries.taken));
    scf::WhileOp counting = addCounter(loop, sweep);
    backward->setOperand(0, counting.getResults().back());
    return saveResiduals(counting, backward, number, sweep);
  }

  /// A checkpointed loop saves nothing but its count. Its reversal is that of
  /// an `scf.for` with so many trips, so no second run can stop on another
  /// trip.
  static LogicalResult reverseAsFor(scf::WhileOp loop, ReverseSweep &sweep) {
    Location loc = sweep.getLoc();
    LDBG() << loc << ": a checkpointed loop runs again, with its trips counted";
    auto scope = sweep.create<scf::ExecuteRegionOp>(TypeRange());
    IRRewriter rewriter(loop.getContext());
    Block &block = *rewriter.createBlock(&scope.getRegion());
    auto copy = cast<scf::WhileOp>(rewriter.clone(*loop));
    copy->setOperands(addArgumentsLike(block, loop.getInits()));

    // The total that a capture holds is its seed, which keeps the order of
    // sums.
    SmallVector<Value> captures = sweep.getActivity().getActiveCaptures(loop);
    SmallVector<Value> outputs, seeds;
    auto addSeeds = [&](ValueRange values, ValueRange originals) {
      for (auto [value, original] : llvm::zip_equal(values, originals)) {
        if (Value seed = sweep.getCotangent(original)) {
          outputs.push_back(value);
          seeds.push_back(seed);
        }
      }
    };
    addSeeds(captures, captures);
    addSeeds(copy.getResults(), loop.getResults());
    auto yield = scf::YieldOp::create(rewriter, loc, outputs);
    SmallVector<unsigned> varied = Carries(loop, sweep).taken;
    loop = addCounter(loop, sweep);
    convertToFor(copy, loop.getResults().back(), rewriter);

    SmallVector<Value> wrt = captures;
    llvm::append_range(wrt, pick(block.getArguments(), varied));
    rewriter.setInsertionPoint(yield);
    Differentiator::Derivatives found = sweep.getDifferentiator().pullBack(
        rewriter, yield.getOperands(), seeds, wrt);
    if (failed(found))
      return failure();

    yield->setOperands(
        llvm::filter_to_vector(*found, [](Value v) { return !!v; }));
    pruneRecomputation(block);
    // Pruning replaces loops, so the cotangents are taken from their user.
    unsigned next = 0;
    for (Value &cotangent : *found)
      if (cotangent)
        cotangent = yield.getOperand(next++);
    yield->setOperands({});
    inlineRegionOp(scope, loop.getInits().take_front(block.getNumArguments()));
    ArrayRef<Value> cotangents = *found;
    setCotangents(captures, cotangents.take_front(captures.size()), sweep);
    contribute(pick(loop.getInits(), varied),
               cotangents.take_back(varied.size()), sweep);
    return success();
  }

  LogicalResult forward(Self loop, ForwardSweep &sweep) const {
    Carries carries(loop, sweep);
    OpBuilder::InsertionGuard guard(sweep.getBuilder());
    sweep.getBuilder().setInsertionPoint(loop);
    SmallVector<Value> inits =
        getTangents(pick(loop.getInits(), carries.taken), sweep);
    Block &before = *loop.getBeforeBody(), &after = *loop.getAfterBody();
    addTangentArguments(before, pick(before.getArguments(), carries.taken),
                        sweep);
    addTangentArguments(after, pick(after.getArguments(), carries.passed),
                        sweep);
    if (failed(pushThroughBlock(before, loop.getConditionOp().getArgs(),
                                carries.passed, sweep)) ||
        failed(
            pushThroughBlock(after, getYielded(after), carries.taken, sweep)))
      return failure();
    returnTangents(loop, carries.passed, inits, sweep);
    return success();
  }
};

/// For a parallel loop, which is differentiated as a nest of `scf.for`.
template <typename Model, typename Op>
struct NestRule : Rule<Model, Op> {
  bool needsDecomposition(Operation *, const Activity &) const { return true; }
  void decompose(Operation *op, RewriterBase &rewriter) const {
    convertToFor(cast<Op>(op), rewriter);
  }
};

struct ForallRule : NestRule<ForallRule, scf::ForallOp> {
  void describeFlow(Self loop, Flow &flow) const {
    flow.connect(loop.getOutputs(), loop.getRegionOutArgs());
    flow.connect(loop.getRegionOutArgs(), loop.getResults());
    for (auto insertion :
         loop.getTerminator().getOps<tensor::ParallelInsertSliceOp>())
      flow.connect(insertion.getSource(), insertion.getDest());
  }

  StringRef getObstacle(Self loop) const {
    if (llvm::all_of(loop.getTerminator().getYieldingOps(),
                     llvm::IsaPred<tensor::ParallelInsertSliceOp>))
      return {};
    return "it combines its results by an op other than "
           "'tensor.parallel_insert_slice'";
  }
};

struct ParallelRule : NestRule<ParallelRule, scf::ParallelOp> {
  void describeFlow(Self loop, Flow &flow) const {
    Operation *reduce = loop.getBody()->getTerminator();
    for (auto [reduction, init, term, result] :
         llvm::zip_equal(reduce->getRegions(), loop.getInitVals(),
                         reduce->getOperands(), loop.getResults())) {
      Value combined = getYielded(reduction.front()).front();
      flow.connect({init, term}, reduction.getArguments());
      flow.connect({init, combined}, {result, result});
      flow.connect(combined, reduction.getArgument(0));
    }
  }
};
} // namespace

void topos::registerSCFDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, scf::SCFDialect *) {
    attachToEach<BranchRule, scf::IfOp, scf::IndexSwitchOp>(*context);
    attachRules<RegionRule, ForRule, WhileRule, ForallRule, ParallelRule>(
        *context);
  });
}
