//===- SinkSums.cpp - Sums over a loop's trips after the loop -------------===//
//
// The reversal of a recurrent layer adds a thin product to each weight's
// gradient on every trip, and so reads and writes all of it each time. One deep
// product after the loop does that once.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

#define DEBUG_TYPE "topos-sink-sums"

ALWAYS_ENABLED_STATISTIC(numSunk, "Sums moved behind their loop");

namespace topos {
#define GEN_PASS_DEF_SINKSUMSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Returns `index`, which may be null, as a linear function of the trip.
static std::optional<Access> getPerTrip(Value index, scf::ForOp loop,
                                        NestOp nest) {
  Access access = Access::zero(1);
  bool isLinear = true;
  auto addTrip = [&](Value term, const Size &scale) {
    isLinear &=
        term == loop.getInductionVar() && llvm::isInt<48>(scale.getStatic());
    access.strides[0] += isLinear ? scale : 0;
  };
  if (index)
    addLinear(access, index, 1, nest.getBody(),
              [&](Value term, const Size &scale) {
                addLinear(access, term, scale, loop.getBody(), addTrip);
              });
  return isLinear ? std::optional(access) : std::nullopt;
}

namespace {
/// A carried tensor that starts at zero, and to which each trip only adds a
/// reduction. Its last value is one long sum.
struct Sum {
  unsigned position;
  NestOp nest;
  /// The load of the carried tensor, and the zero that it starts from.
  LoadOp total;
  TypedAttr zero;
  /// The loads of tensors that exist after the loop, and how they move.
  SmallVector<std::pair<LoadOp, Access>, 0> outerLoads;
  /// The loads of tensors that a trip makes.
  SmallVector<LoadOp> innerLoads;
};

class SumSinker {
public:
  SumSinker(scf::ForOp loop, int64_t trips)
      : loop(loop), trips(trips), builder(loop) {}

  void run(Numerics numerics) {
    SmallVector<Sum, 0> sums;
    for (unsigned position : llvm::seq(loop.getNumResults()))
      if (std::optional<Sum> sum = match(position);
          sum && mayReorderReductions(sum->nest, numerics))
        sums.push_back(std::move(*sum));
    for (Sum &sum : sums)
      if (!repaysStacks(sum))
        DECLINE(sum.nest, "the sum is small, or gains many terms per trip");
      else if (!reserveStacks(sum))
        DECLINE(sum.nest, "its stacks would take too much memory");
      else
        for (LoadOp load : sum.innerLoads)
          stacked.insert(load.getTensor());
    // Sums that would repay no stack still gain from those of the others.
    llvm::erase_if(sums, [&](Sum &sum) {
      return sum.innerLoads.empty() || countNewBytes(sum) != 0;
    });
    if (sums.empty())
      return;

    numSunk += sums.size();
    addStacks();
    for (Sum &sum : sums)
      loop.getResult(sum.position).replaceAllUsesWith(buildWhole(sum));
    eraseFromLoop(sums);
  }

private:
  std::optional<Sum> match(unsigned position) {
    Value carried = loop.getRegionIterArg(position);
    Value next = loop.getYieldedValues()[position];
    auto nest = next.getDefiningOp<NestOp>();
    TypedAttr zero = getZeroFill(loop.getInitArgs()[position]);
    if (!nest || !isStatic(nest) || nest->getParentOp() != loop ||
        nest.getNumResults() != 1 || !next.hasOneUse() ||
        !carried.hasOneUse() || !zero)
      return std::nullopt;

    StoreOp store = nest.getStore(0);
    auto total = dyn_cast<LoadOp>(*carried.user_begin());
    auto add = store.getValue().getDefiningOp<arith::AddFOp>();
    if (!total || !add || !total->hasOneUse() || *total->user_begin() != add ||
        !isComplete(store) || !isSamePosition(total, store))
      return std::nullopt;
    Value addend = add.getLhs() == total ? add.getRhs() : add.getLhs();
    auto reduce = addend.getDefiningOp<ReduceOp>();
    std::optional<Combiner> combiner =
        reduce ? Combiner::match(reduce) : std::nullopt;
    // In 16 bits, one long sum would stall where two short ones do not.
    if (!combiner || !isa<arith::AddFOp>(combiner->op) ||
        !isa<Float32Type, Float64Type>(reduce.getType()) ||
        !matchPattern(reduce.getInit(), m_AnyZeroFloat()))
      return std::nullopt;

    Sum sum{position, nest, total, zero, {}, {}};
    if (collectLoads(sum, combiner->term))
      return sum;
    DECLINE(nest, "its terms could not be computed after the loop");
    return std::nullopt;
  }

  /// Finds what `term` reads. Fails if it cannot be computed after the loop.
  bool collectLoads(Sum &sum, Value term) {
    Block *body = sum.nest.getBody();
    bool isAvailable = true;
    auto follow = [&](Value value) {
      isAvailable &=
          value.getParentBlock() == body || loop.isDefinedOutsideOfLoop(value);
      return findDefinition(value, body);
    };
    Operation *root = follow(term);
    if (!root)
      return false;
    for (Operation *op : getSlice(root, [&](OpOperand &use) {
           return isa<LoadOp>(use.getOwner()) ? nullptr : follow(use.get());
         })) {
      auto load = dyn_cast<LoadOp>(op);
      if (!load) {
        isAvailable &= !isa<CarryOp, ReduceOp>(op);
      } else if (loop.isDefinedOutsideOfLoop(load.getTensor())) {
        std::optional<Access> perTrip =
            getPerTrip(load.getOffset(), loop, sum.nest);
        // A factor that stands still would no longer make a contraction.
        if (!perTrip || (!perTrip->getLoops() && load.getAccess().getLoops()))
          return false;
        sum.outerLoads.emplace_back(load, *perTrip);
      } else {
        isAvailable &= !load.getOffset() && hasStaticShape(load.getTensor());
        sum.innerLoads.push_back(load);
      }
    }
    return isAvailable;
  }

  /// What each trip would have to stack for `sum` alone.
  int64_t countNewBytes(Sum &sum) const {
    int64_t bytes = 0;
    for (LoadOp load : sum.innerLoads)
      if (!stacked.contains(load.getTensor()))
        bytes += countBytes(load.getTensor());
    return bytes;
  }

  bool repaysStacks(Sum &sum) const {
    int64_t bytes = countBytes(sum.total.getTensor());
    return bytes >= std::max(cost::kMinSunkBytes, 2 * countNewBytes(sum)) &&
           countPoints(sum.nest.getExtents(), getOrderedLoops(sum.nest)) <=
               cost::kMaxSunkTerms;
  }

  /// Takes the memory for the stacks of `sum` from the loop's budget.
  bool reserveStacks(Sum &sum) {
    for (auto &[load, perTrip] : sum.outerLoads)
      if (perTrip.getLoops() && walked.insert(load.getTensor()).second)
        budget += countBytes(load.getTensor()) / trips * cost::kMaxStackGrowth;
    int64_t bytes = countNewBytes(sum);
    if (bytes > budget)
      return false;
    budget -= bytes;
    return true;
  }

  /// Copies `tensor` to this trip's row of `stack`.
  Value push(Value tensor, Value stack) {
    Location loc = tensor.getLoc();
    int64_t size = cast<ShapedType>(tensor.getType()).getNumElements();
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(tensor);
    NestOp copy = startNest(builder, loc, {size}, 0);
    Access flat = Access::loop(0, 1);
    Value slot = arith::MulIOp::create(
        builder, loc, loop.getInductionVar(),
        arith::ConstantIndexOp::create(builder, loc, size));
    Value element = createLoad(builder, loc, tensor, flat);
    return finishNest(copy,
                      createStore(builder, loc, element, stack, flat, slot))
        .getResult(0);
  }

  /// Gives the loop one more result for each stacked tensor.
  void addStacks() {
    SmallVector<Value> empties;
    for (Value tensor : stacked) {
      auto type = cast<ShapedType>(tensor.getType());
      empties.push_back(tensor::EmptyOp::create(builder, tensor.getLoc(),
                                                {trips, type.getNumElements()},
                                                type.getElementType()));
    }
    auto pushAll = [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
      SmallVector<Value> next;
      for (auto [tensor, stack] : llvm::zip_equal(stacked, carried))
        next.push_back(push(tensor, stack));
      return next;
    };
    loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
        builder, empties, /*replaceInitOperandUsesInLoop=*/false, pushAll));
    builder.setInsertionPointAfter(loop);
    // A stacked tensor that the loop carries is a new value now.
    for (auto [pushed, stack] :
         llvm::zip_equal(loop.getYieldedValues().take_back(empties.size()),
                         loop.getResults().take_back(empties.size())))
      stacks.map(
          getStore(pushed).getValue().getDefiningOp<LoadOp>().getTensor(),
          stack);
  }

  /// Builds `sum` over all trips, which are its first ordered loop.
  Value buildWhole(Sum &sum) {
    NestOp nest = sum.nest;
    Location loc = nest.getLoc();
    unsigned tripLoop = nest.getNumParallel();
    Sizes extents = nest.getExtents();
    extents.insert(extents.begin() + tripLoop, trips);
    LoopMap map(nest.getNumLoops(), extents);
    for (unsigned old : llvm::seq(nest.getNumLoops()))
      map.oldLoops[old].strides[old + (old >= tripLoop)] = 1;

    OpBuilder::InsertionGuard guard(builder);
    IRMapping mapping;
    StoreOp store = nest.getStore(0);
    mapping.map(
        store.getTensor(),
        tensor::EmptyOp::create(builder, loc, store.getType(), ValueRange()));
    NestOp whole = startNest(builder, loc, extents, nest.getOrdered() + 1);
    Value zero = arith::ConstantOp::create(builder, loc, sum.zero);
    cloneBody(builder, nest, map, mapping);
    mapping.lookup(sum.total.getResult()).replaceAllUsesWith(zero);

    auto redirect = [&](LoadOp original, Value tensor, const Access &perTrip) {
      auto load = cast<LoadOp>(mapping.lookup(original.getOperation()));
      Access access = load.getAccess();
      access.strides[tripLoop] = perTrip.strides[0];
      access.start += perTrip.start;
      load.setAccess(access);
      load.getTensorMutable().assign(tensor);
      load.getOffsetMutable().clear();
    };
    for (auto &[load, perTrip] : sum.outerLoads)
      redirect(load, load.getTensor(), perTrip);
    for (LoadOp load : sum.innerLoads) {
      Access rows = Access::zero(1);
      rows.strides[0] = load.getTensor().getType().getNumElements();
      redirect(load, stacks.lookup(load.getTensor()), rows);
    }
    return finishNest(whole, mapping.lookup(store.getResult())).getResult(0);
  }

  void eraseFromLoop(MutableArrayRef<Sum> sums) {
    BitVector erased(loop.getNumResults());
    Block *body = loop.getBody();
    for (Sum &sum : llvm::reverse(sums)) {
      body->getTerminator()->eraseOperand(sum.position);
      eraseNest(sum.nest);
      body->eraseArgument(loop.getNumInductionVars() + sum.position);
      loop.getInitArgsMutable().erase(sum.position);
      erased.set(sum.position);
    }
    builder.eraseOpResults(loop, erased);
  }

  scf::ForOp loop;
  int64_t trips;
  IRRewriter builder;
  /// The tensors that each trip stacks, and the loop's result for each.
  SetVector<Value> stacked;
  IRMapping stacks;
  /// The tensors that have added to the bytes that a trip may still stack.
  DenseSet<Value> walked;
  int64_t budget = 0;
};

struct SinkSumsPass : topos::impl::SinkSumsPassBase<SinkSumsPass> {
  using SinkSumsPassBase::SinkSumsPassBase;

  void runOnOperation() override {
    getOperation().walk([&](scf::ForOp loop) {
      std::optional<int64_t> trips = getConstantIntValue(loop.getUpperBound());
      if (trips > 1 && loop.getInductionVar().getType().isIndex() &&
          isZeroInteger(loop.getLowerBound()) && isOneInteger(loop.getStep()))
        SumSinker(loop, *trips).run(numerics);
    });
  }
};
} // namespace
