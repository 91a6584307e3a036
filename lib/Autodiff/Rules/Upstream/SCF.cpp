//===- SCF.cpp - Rules of structured control flow -------------------------===//

#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Loops.h"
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

static void yieldAlso(Block &block, ValueRange values) {
  Operation *yield = block.getTerminator();
  yield->insertOperands(yield->getNumOperands(), values);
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

static SmallVector<Value> getTangents(ValueRange values, ForwardSweep &sweep) {
  return llvm::map_to_vector(
      values, [&](Value value) { return sweep.getTangentOrZero(value); });
}

/// Sweeps over `block`, which yields the results of `op`.
static LogicalResult pullBackBody(Operation *op, Block &block,
                                  ReverseSweep &sweep) {
  for (auto [yielded, result] :
       llvm::zip_equal(getYielded(block), op->getResults()))
    sweep.contribute(yielded, sweep.getCotangent(result));
  return sweep.sweep(block);
}

/// Makes `op` yield and return the tangents of its results at `positions`.
static LogicalResult pushThroughBodies(Operation *op,
                                       ArrayRef<unsigned> positions,
                                       ValueRange extraOperands,
                                       ForwardSweep &sweep) {
  OpBuilder::InsertionGuard guard(sweep.getBuilder());
  for (Region &region : op->getRegions()) {
    Block &block = region.front();
    if (failed(sweep.sweep(block)))
      return failure();
    sweep.getBuilder().setInsertionPoint(block.getTerminator());
    yieldAlso(block, getTangents(pick(getYielded(block), positions), sweep));
  }
  Operation *extended = sweep.extendOp(
      op, extraOperands, getCotangentTypes(pick(op->getResults(), positions)));
  for (auto [position, tangent] : llvm::zip_equal(
           positions, extended->getResults().take_back(positions.size())))
    sweep.setTangent(extended->getResult(position), tangent);
  return success();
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

/// Returns the 16-bit values that `loop` hands on unchanged. Their cotangents
/// add up in f32 only once the body takes them from outside instead.
static SmallVector<BlockArgument> findNarrowInvariants(scf::ForOp loop) {
  return llvm::filter_to_vector(
      loop.getRegionIterArgs(), [&](BlockArgument carried) {
        return isNarrow(carried.getType()) && !carried.hasOneUse() &&
               loop.getTiedLoopYieldedValue(carried)->get() == carried;
      });
}

static void takeFromOutside(scf::ForOp loop, BlockArgument invariant,
                            RewriterBase &rewriter) {
  Value init = loop.getTiedLoopInit(invariant)->get();
  OpOperand *yielded = loop.getTiedLoopYieldedValue(invariant);
  rewriter.replaceUsesWithIf(invariant, init,
                             [&](OpOperand &use) { return &use != yielded; });
  rewriter.replaceAllUsesWith(loop.getTiedLoopResult(invariant), init);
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
    SmallVector<unsigned> positions = llvm::filter_to_vector(
        llvm::seq(op->getNumResults()),
        [&](unsigned at) { return sweep.isActive(op->getResult(at)); });
    return pushThroughBodies(op, positions, {}, sweep);
  }
};

struct IfRule : YieldingRule<IfRule, scf::IfOp> {
  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    reads.push_back(cast<scf::IfOp>(op).getCondition());
  }

  /// Each branch of the reversal yields the new totals of what the op captures.
  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    OpBuilder &builder = sweep.getBuilder();
    Location loc = sweep.getLoc();
    SmallVector<Value> captures = sweep.getActivity().getActiveCaptures(op);
    SmallVector<Value> held = llvm::map_to_vector(
        captures, [&](Value capture) { return sweep.getCotangent(capture); });
    auto backward =
        scf::IfOp::create(builder, loc, getCotangentTypes(captures),
                          sweep.read(op->getOperand(0)), /*addThenBlock=*/true,
                          /*addElseBlock=*/true);

    SmallVector<Value> residuals;
    for (unsigned side : {0, 1}) {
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
    setCotangents(captures, backward.getResults(), sweep);
    if (failed(checkCanSave(op, residuals)))
      return failure();
    if (!residuals.empty())
      returnResiduals(op, residuals, backward, sweep);
    return success();
  }

  static void returnResiduals(Operation *op, ValueRange residuals,
                              scf::IfOp backward, ReverseSweep &sweep) {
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
    if (op->hasAttr(attr::kCheckpoint) && usesMemory(op))
      return "a checkpoint is run again, so it cannot use memrefs";
    return {};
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

  StringRef getObstacle(Operation *op) const {
    if (fitsIndex(cast<scf::ForOp>(op).getInductionVar().getType()))
      return {};
    return "its counter has more than 64 bits";
  }

  bool needsDecomposition(Operation *op, const Activity &) const {
    return op->hasAttr(attr::kCheckpoint) ||
           !findNarrowInvariants(cast<scf::ForOp>(op)).empty();
  }
  void decompose(Self loop, RewriterBase &rewriter) const {
    for (BlockArgument invariant : findNarrowInvariants(loop))
      takeFromOutside(loop, invariant, rewriter);
    if (loop->hasAttr(attr::kCheckpoint))
      splitIntoCheckpoints(loop, rewriter);
  }

  void getReads(Self loop, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    reads.append({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
  }

  static SmallVector<unsigned> getActiveCarries(scf::ForOp loop,
                                                const Sweep &sweep) {
    return llvm::filter_to_vector(
        llvm::seq(loop.getNumResults()), [&](unsigned at) {
          return sweep.isActive(loop.getResult(at)) ||
                 sweep.isActive(loop.getRegionIterArg(at));
        });
  }

  /// The reversal carries the cotangents of what the loop carries, and then the
  /// totals of what it captures.
  LogicalResult reverse(Self loop, ReverseSweep &sweep) const {
    OpBuilder &builder = sweep.getBuilder();
    Location loc = sweep.getLoc();
    SmallVector<unsigned> carries = getActiveCarries(loop, sweep);
    SmallVector<Value> captures = sweep.getActivity().getActiveCaptures(loop);
    auto withCaptures = [&](ValueRange carried) {
      SmallVector<Value> values = pick(carried, carries);
      llvm::append_range(values, captures);
      return getCotangents(values, sweep);
    };
    auto distribute = [&](ValueRange carried, ValueRange cotangents) {
      setCotangents(captures, cotangents.take_back(captures.size()), sweep);
      for (auto [at, cotangent] : llvm::zip_first(carries, cotangents))
        sweep.contribute(carried[at], cotangent);
    };

    OpBuilder before(loop);
    Trips trips(before, loop);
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
    distribute(loop.getInitArgs(), backward.getResults());
    return saveResiduals(loop, trips, backward, number, sweep);
  }

  LogicalResult forward(Self loop, ForwardSweep &sweep) const {
    SmallVector<unsigned> carries = getActiveCarries(loop, sweep);
    OpBuilder::InsertionGuard guard(sweep.getBuilder());
    sweep.getBuilder().setInsertionPoint(loop);
    SmallVector<Value> inits =
        getTangents(pick(loop.getInitArgs(), carries), sweep);
    for (auto [at, init] : llvm::zip_equal(carries, inits)) {
      Value carried = loop.getBody()->getArgument(at + 1);
      sweep.setTangent(
          carried, loop.getBody()->addArgument(init.getType(), loop->getLoc()));
    }
    return pushThroughBodies(loop, carries, inits, sweep);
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
    if (isCounted(cast<scf::WhileOp>(op)))
      return {};
    return "its trip count depends on the data that it computes";
  }

  bool needsDecomposition(Operation *, const Activity &) const { return true; }
  void decompose(Operation *op, RewriterBase &rewriter) const {
    convertToFor(cast<scf::WhileOp>(op), rewriter);
  }
};
} // namespace

void topos::registerSCFDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, scf::SCFDialect *) {
    attachRules<IfRule, RegionRule, ForRule, WhileRule>(*context);
  });
}
