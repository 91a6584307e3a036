//===- JoinSums.cpp - Adds terms straight to where their sums go ----------===//
//
// The input gradient of a convolution is a product that gives every window, and
// a fold of those along each axis. Joined, they store no window, whatever the
// stride, the dilation and the groups. No term is added that was not there, as
// padding the cotangent with zeros would do, so infinities stay where they are.
//
// A sum over several axes is a sum of sums too, and becomes one reduction.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Reduction.h"

#include "mlir/IR/Matchers.h"

#define DEBUG_TYPE "topos-join-sums"

ALWAYS_ENABLED_STATISTIC(numJoined,
                         "Sums joined with the sum of their results");

namespace topos {
#define GEN_PASS_DEF_JOINSUMSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The term that `nest` sums, if it only sums from zero into its one result.
static Value findTerm(NestOp nest) {
  StoreOp store = nest.getStore(0);
  if (nest.getNumResults() != 1 || store.getOffset())
    return nullptr;
  if (isUpdate(nest))
    return getZeroFill(store.getTensor()) ? getAddedTerm(nest) : nullptr;
  auto reduce = store.getValue().getDefiningOp<ReduceOp>();
  return reduce && isComplete(store) && isContraction(nest) &&
                 matchPattern(reduce.getInit(), m_AnyZeroFloat())
             ? Combiner::match(reduce)->term
             : nullptr;
}

/// The parallel loops first, and then the others in the order of memory.
static SmallVector<unsigned>
orderLoops(const Access &target, ArrayRef<Size> extents, unsigned &numOrdered) {
  auto order = llvm::to_vector(llvm::seq<unsigned>(extents.size()));
  auto rank = [&](unsigned loop) {
    return std::tuple(target.separates(loop, extents),
                      std::abs(target.strides[loop].estimate()),
                      extents[loop].estimate());
  };
  llvm::stable_sort(order,
                    [&](unsigned a, unsigned b) { return rank(a) > rank(b); });
  // Only the last ordered loop can have vectors, and a window is short.
  if (size_t count = order.size(); count > 1 &&
                                   target.strides[order[count - 1]] == 1 &&
                                   target.strides[order[count - 2]] == 1)
    std::swap(order[count - 1], order[count - 2]);
  numOrdered = llvm::count_if(
      order, [&](unsigned loop) { return !target.separates(loop, extents); });
  return order;
}

static void joinWithProducer(NestOp update) {
  Value added = getAddedTerm(update);
  auto load = added ? added.getDefiningOp<LoadOp>() : nullptr;
  auto producer = load ? load.getTensor().getDefiningOp<NestOp>() : nullptr;
  Value term = producer ? findTerm(producer) : nullptr;
  if (!term || !isa<Float32Type, Float64Type>(term.getType()))
    return;
  StoreOp store = update.getStore(0);
  // From +0 no sum is -0, so the producer's zeros need not be added.
  FloatAttr zero = getZeroFill(store.getTensor());
  if (!zero || zero.getValue().isNegative() || !producer->hasOneUse() ||
      producer->getBlock() != update->getBlock() || load.getOffset() ||
      store.getOffset() || !canMoveReads(producer, update, nullptr))
    return DECLINE(update, "it does not start at zero, or shares its terms");

  std::optional<Composition> composition;
  if (readsAllOnce(load))
    composition =
        compose(producer.getStore(0).getAccess(), producer.getExtents(),
                load.getAccess(), update.getExtents());
  if (!composition)
    return DECLINE(update, "the place of a term is not linear in its loops");

  ArrayRef<Size> extents = composition->reader.extents;
  Access target = composition->writer.apply(store.getAccess());
  unsigned numOrdered = 0;
  LoopMap sorted =
      LoopMap::select(extents, orderLoops(target, extents, numOrdered));
  LoopMap map(0, sorted.extents);
  for (const Access &loop : composition->reader.oldLoops)
    map.oldLoops.push_back(sorted.apply(loop));

  ImplicitLocOpBuilder builder(producer.getLoc(), update);
  NestOp joined = startNest(builder, builder.getLoc(), map.extents, numOrdered);
  IRMapping mapping;
  cloneBody(builder, producer, map, mapping);
  Value sum = arith::AddFOp::create(
      builder, ReloadOp::create(builder, term.getType(), 0),
      mapping.lookupOrDefault(term));
  update->replaceAllUsesWith(
      finishNest(joined, createStore(builder, builder.getLoc(), sum,
                                     store.getTensor(), sorted.apply(target))));
  update.erase();
  eraseNest(producer);
  ++numJoined;
}

/// The term of the one sum that `nest` takes, if it is no contraction.
static Value findPlainTerm(NestOp nest) {
  if (nest.getNumResults() != 1 || isContraction(nest) ||
      !nest.getStore(0).getValue().getDefiningOp<ReduceOp>())
    return nullptr;
  Value term = getSummedTerm(nest, Variance(nest));
  return term && isa<Float32Type, Float64Type>(term.getType()) ? term : nullptr;
}

/// Sums over several axes arrive one axis at a time, and would be a kernel
/// each.
static void joinReductions(NestOp outer) {
  Value added = findPlainTerm(outer);
  auto load = added ? added.getDefiningOp<LoadOp>() : nullptr;
  auto inner = load ? load.getTensor().getDefiningOp<NestOp>() : nullptr;
  Value term = inner ? findPlainTerm(inner) : nullptr;
  if (!term || !inner->hasOneUse() || !load->hasOneUse() || load.getOffset() ||
      inner->getBlock() != outer->getBlock() ||
      !isComplete(inner.getStore(0)) ||
      multiply(outer.getExtents()) !=
          multiply(inner.getExtents(), getParallelLoops(inner)) ||
      !canMoveReads(inner, outer, nullptr))
    return;
  // A start of +0 would turn a sum of -0 into +0, so the outer one has to as
  // well.
  auto getInit = [](NestOp nest) {
    return (*nest.getOps<ReduceOp>().begin()).getInit();
  };
  if (!matchPattern(getInit(inner), m_NegZeroFloat()) &&
      !(matchPattern(getInit(inner), m_PosZeroFloat()) &&
        matchPattern(getInit(outer), m_PosZeroFloat())))
    return;
  std::optional<Composition> composition =
      compose(load.getAccess(), outer.getExtents(),
              inner.getStore(0).getAccess(), inner.getExtents());
  if (!composition)
    return DECLINE(outer, "the place of a term is not linear in its loops");

  // The inner nest's ordered loops come last.
  unsigned numOrdered = inner.getOrdered();
  auto &[reader, writer] = *composition;
  reindex(outer, reader);
  reader = LoopMap::identity(outer.getExtents());
  for (LoopMap *map : {&reader, &writer}) {
    llvm::append_range(map->extents,
                       ArrayRef(inner.getExtents()).take_back(numOrdered));
    for (Access &loop : map->oldLoops)
      loop.strides.resize(map->extents.size());
  }
  for (unsigned back : llvm::seq(1U, numOrdered + 1))
    (writer.oldLoops.end() - back)->strides[writer.extents.size() - back] = 1;
  numOrdered += outer.getOrdered();
  reindex(outer, reader);
  outer.setOrdered(numOrdered);

  OpBuilder builder(load);
  IRMapping mapping;
  cloneBody(builder, inner, writer, mapping);
  load.replaceAllUsesWith(mapping.lookupOrDefault(term));
  simplify(outer);
  eraseNest(inner);
  ++numJoined;
}

namespace {
struct JoinSumsPass : topos::impl::JoinSumsPassBase<JoinSumsPass> {
  using JoinSumsPassBase::JoinSumsPassBase;

  void runOnOperation() override {
    if (numerics == Numerics::Exact)
      return;
    for (NestOp nest : collectNests(getOperation()))
      if (isUpdate(nest))
        joinWithProducer(nest);
      else if (nest.getOrdered() != 0)
        joinReductions(nest);
    removeDeadResults(getOperation());
  }
};
} // namespace
