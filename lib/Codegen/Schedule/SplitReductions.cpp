//===- SplitReductions.cpp - Sums long reductions in segments ----------===//
//
// Segments keep rounding errors small and give threads something to share. They
// depend on the shape alone, so the bits do not depend on the thread count.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Checks/Ranges.h"
#include "Codegen/CostModel.h"
#include "Codegen/IR/Reduction.h"
#include "Codegen/Schedule/Blocking.h"

#define DEBUG_TYPE "topos-split-reductions"

ALWAYS_ENABLED_STATISTIC(numSplit, "Reductions cut into segments");

namespace topos {
#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;
using namespace topos::kernel::cost;

namespace {
/// Splits one nest into partial reductions, and a nest that combines them.
class Splitter {
public:
  Splitter(NestOp nest, unsigned cutLoop, Size segmentSize)
      : nest(nest), variance(nest), builder(nest),
        numParallel(nest.getNumParallel()), cutLoop(cutLoop),
        segmentSize(std::move(segmentSize)), extents(nest.getExtents()) {}

  SplitReduction run() {
    auto [whole, rest, all] = countSegments();
    return run(whole, segmentSize, rest, all);
  }

  /// The `whole` segments have `size` terms, and the last has the `rest`.
  SplitReduction run(const Size &whole, const Size &size, const Size &rest,
                     const Size &all) {
    Sizes shape(ArrayRef(extents).slice(numParallel, cutLoop - numParallel));
    shape.push_back(all);
    Size numSegments = multiply(shape);
    llvm::append_range(shape, ArrayRef(extents).take_front(numParallel));
    partialLayout = Access::rowMajor(shape);

    for (ReduceOp reduce : nest.getOps<ReduceOp>())
      destinations.push_back(createEmpty(builder, nest.getLoc(),
                                         getTensorType(shape, reduce.getType()),
                                         shape));
    for (StoreOp store : nest.getStores())
      if (variance.isInner(store))
        destinations.push_back(store.getTensor());

    NestOp segments = reduceSegments(0, whole, size);
    if (rest != 0)
      reduceSegments(whole, 1, rest);
    return {segments, combineSegments(numSegments)};
  }

private:
  /// The whole segments, the terms that they leave, and all segments. Where
  /// that depends on a symbol, there is always a last one, which may be empty.
  std::tuple<Size, Size, Size> countSegments() {
    const Size &extent = extents[cutLoop];
    if (std::optional<Size> whole = extent.divide(segmentSize))
      return {*whole, 0, *whole};
    if (extent.isStatic()) {
      auto [whole, rest] =
          std::div(extent.getStatic(), segmentSize.getStatic());
      return {whole, rest, whole + 1};
    }
    ImplicitLocOpBuilder b(nest.getLoc(), builder);
    Value terms = extent.materialize(b, b.getLoc());
    Value size = segmentSize.materialize(b, b.getLoc());
    Value whole = arith::DivUIOp::create(b, terms, size);
    Value rest = arith::RemUIOp::create(b, terms, size);
    Value all =
        arith::AddIOp::create(b, whole, arith::ConstantIndexOp::create(b, 1));
    return {Size::of(whole), Size::of(rest), Size::of(all)};
  }

  /// Reduces `count` segments of `size` along the cut loop, from segment
  /// `first`. The loops are: those before the cut, the segment, the parallel
  /// ones, the rest.
  NestOp reduceSegments(const Size &first, const Size &count,
                        const Size &size) {
    auto order = llvm::to_vector(llvm::seq(numParallel, cutLoop + 1));
    unsigned segmentLoop = order.size() - 1;
    llvm::append_range(order, llvm::seq(numParallel));
    unsigned insideLoop = order.size();
    llvm::append_range(order, llvm::seq(cutLoop, nest.getNumLoops()));
    LoopMap map = LoopMap::select(extents, order);
    map.extents[segmentLoop] = count;
    map.extents[insideLoop] = size;
    map.oldLoops[cutLoop].strides[segmentLoop] = segmentSize;
    // A start must not hold a symbol that is 0 while the nest runs.
    Size start = first.isStatic() ? first : 0, offset = first - start;
    map.oldLoops[cutLoop].start = start * segmentSize;

    Access partial = partialLayout;
    partial.strides.resize(order.size());
    partial.start = start * partial.strides[segmentLoop];

    NestOp segments = startNest(builder, nest.getLoc(), map.extents,
                                order.size() - insideLoop);
    IRMapping mapping;
    cloneBody(builder, nest, map, mapping);
    SmallVector<Value> stores;
    for (ReduceOp reduce : nest.getOps<ReduceOp>()) {
      auto carry = mapping.lookup(reduce.getCarry()).getDefiningOp<CarryOp>();
      OpBuilder before(carry);
      carry.setOperand(arith::ConstantOp::create(before, carry.getLoc(),
                                                 getCombiner(reduce).identity));
      stores.push_back(createStore(builder, reduce.getLoc(),
                                   mapping.lookup(reduce.getResult()),
                                   destinations[stores.size()], partial));
    }
    for (StoreOp store : nest.getStores()) {
      if (!variance.isInner(store))
        continue;
      auto clone = cast<StoreOp>(mapping.lookup(store.getOperation()));
      clone.getTensorMutable().assign(destinations[stores.size()]);
      stores.push_back(clone);
    }
    if (offset != 0)
      advance(segments, segmentLoop, offset);
    segments = finishNest(segments, stores);
    destinations = segments.getResults();
    builder.setInsertionPoint(nest);
    return segments;
  }

  /// Has `loop` of `segments` begin at `first`.
  static void advance(NestOp segments, unsigned loop, const Size &first) {
    for (auto op : llvm::to_vector(segments.getOps<AccessOpInterface>())) {
      OpBuilder before(op);
      if (Size distance = first * op.getStrides()[loop]; distance != 0)
        addOffset(op, distance.materialize(before, op.getLoc()));
    }
  }

  NestOp combineSegments(const Size &numSegments) {
    Sizes space(ArrayRef(extents).take_front(numParallel));
    Access partial = Access::rowMajor(space);
    partial.strides.push_back(multiply(space));
    space.push_back(numSegments);
    LoopMap map(nest.getNumLoops(), space);
    for (unsigned loop : llvm::seq(numParallel))
      map.oldLoops[loop].strides[loop] = 1;
    // The steps of a range are the segments.
    if (getRangedLoops(nest) & loopBit(cutLoop))
      map.oldLoops[cutLoop].strides[numParallel] = 1;

    NestOp total = startNest(builder, nest.getLoc(), space, 1);
    IRMapping mapping;
    cloneBody(builder, nest, map, mapping);
    ArrayRef<Value> filled = destinations;
    for (ReduceOp reduce : nest.getOps<ReduceOp>()) {
      auto clone = cast<ReduceOp>(mapping.lookup(reduce.getOperation()));
      builder.setInsertionPoint(clone);
      clone.getNextMutable().assign(getCombiner(reduce).combine(
          builder, clone.getCarry(),
          createLoad(builder, reduce.getLoc(), filled.consume_front(),
                     partial)));
    }
    SmallVector<Value> replaced, stores;
    for (auto [result, store] :
         llvm::zip_equal(nest.getResults(), nest.getStores())) {
      if (variance.isInner(store)) {
        result.replaceAllUsesWith(filled.consume_front());
        continue;
      }
      replaced.push_back(result);
      stores.push_back(mapping.lookup(store.getResult()));
    }
    total = finishNest(total, stores);
    for (auto [old, result] : llvm::zip_equal(replaced, total.getResults()))
      old.replaceAllUsesWith(result);
    nest.erase();
    return total;
  }

  static Combiner getCombiner(ReduceOp reduce) {
    std::optional<Combiner> combiner = Combiner::match(reduce);
    assert(combiner && "only reductions that may be reordered are split");
    return *combiner;
  }

  NestOp nest;
  Variance variance;
  OpBuilder builder;
  unsigned numParallel;
  unsigned cutLoop;
  Size segmentSize;
  Sizes extents;
  Access partialLayout;
  /// The partial results, then the results that are stored at every point.
  SmallVector<Value> destinations;
};
} // namespace

SplitReduction topos::kernel::splitReduction(NestOp nest, unsigned cutLoop,
                                             int64_t segmentSize) {
  return Splitter(nest, cutLoop, segmentSize).run();
}

SplitReduction topos::kernel::splitReduction(NestOp nest, unsigned cutLoop,
                                             const Size &count,
                                             const Size &distance,
                                             const Size &size) {
  return Splitter(nest, cutLoop, distance).run(count, size, /*rest=*/0, count);
}

/// The most terms that a segment of `nest` should have.
static int64_t getSegmentLimit(NestOp nest) {
  Sizes extents = nest.getExtents();
  int64_t terms = countPoints(extents, getOrderedLoops(nest));
  if (isContraction(nest)) {
    int64_t results = countPoints(extents, getParallelLoops(nest));
    if (isa<LaunchOp>(nest->getParentOp()) || !isDeep(results, terms))
      return terms;
    if ((getDynamicLoops(extents) & getOrderedLoops(nest)) &&
        results <= kMaxDeepResults)
      return kDynamicSegmentTerms;
    return std::clamp(llvm::divideCeilSigned(terms, kContractionSegments),
                      kMaxTerms, kMaxContractionTerms);
  }
  // A row of a smaller operand, such as a scale for each step, makes no lanes.
  int64_t most = 0;
  for (LoadOp load : nest.getOps<LoadOp>())
    most = std::max(most, countPoints(extents, load.getAccess().getLoops()));
  bool isRow = llvm::any_of(nest.getOps<LoadOp>(), [&](LoadOp load) {
    return countPoints(extents, load.getAccess().getLoops()) == most &&
           llvm::any_of(llvm::seq(nest.getNumParallel(), nest.getNumLoops()),
                        [&](unsigned loop) {
                          return load.getStrides()[loop] == 1 &&
                                 extents[loop].estimate() >= kRowAccumulators;
                        });
  });
  return isRow ? kMaxTerms * kRowAccumulators : kMaxTerms;
}

/// Splits `nest` into segments of at most `limit` terms, and returns the nest
/// that combines them.
static NestOp split(NestOp nest, int64_t limit) {
  Sizes extents = nest.getExtents();
  unsigned loop = nest.getNumLoops() - 1;
  for (; extents[loop].isStatic() && extents[loop].getStatic() <= limit; --loop)
    limit /= extents[loop].getStatic();
  // A size that divides the loop saves the nest for the remainder.
  for (int64_t size = limit; 2 * size > limit; --size)
    if (extents[loop].divide(size))
      return splitReduction(nest, loop, size).total;
  return splitReduction(nest, loop, limit).total;
}

/// Whether the sums of `nest` are to be taken for longer than `limit`, after
/// `level` splits. A few sums of any length need segments to have tasks, and
/// those with one accumulator need them to stay accurate.
static bool isLonger(NestOp nest, int64_t limit, int level) {
  Sizes extents = nest.getExtents();
  LoopSet dynamic = getDynamicLoops(extents);
  bool exceeds = countPoints(extents, getOrderedLoops(nest)) > limit;
  if (!(dynamic & getOrderedLoops(nest)))
    return exceeds;
  Value terms = multiply(extents, getOrderedLoops(nest)).getAsSymbol();
  if (terms && Ranges().get(terms).max <= limit)
    return false;
  // The scratch of a block cannot depend on what the block reads.
  auto launch = dyn_cast<LaunchOp>(nest->getParentOp());
  if (launch && !launch.getOps<tensor::ExtractOp>().empty())
    return false;
  bool hasTasks = dynamic & getParallelLoops(nest);
  if (hasTasks && llvm::all_of(nest.getOps<ReduceOp>(), [](ReduceOp reduce) {
        return reduce.getType().isInteger();
      }))
    return false;
  bool needsSegments = !hasTasks || limit == kMaxTerms;
  return level == 0 && (exceeds || (needsSegments && !isContraction(nest)));
}

namespace {
struct SplitReductionsPass
    : topos::impl::SplitReductionsPassBase<SplitReductionsPass> {
  using SplitReductionsPassBase::SplitReductionsPassBase;

  void runOnOperation() override {
    for (NestOp nest : collectNests(getOperation())) {
      for (int level = 0; mayReorderReductions(nest, numerics); ++level) {
        int64_t limit = getSegmentLimit(nest);
        if (!isLonger(nest, limit, level))
          break;
        LoopSet ranged = getRangedLoops(nest) & getOrderedLoops(nest);
        if (ranged &&
            (ranged != loopBit(nest.getNumParallel()) || isContraction(nest)))
          break;
        LOG_AT(nest) << "segments of at most " << limit << " terms";
        ++numSplit;
        // The steps of a range are its segments, which a second split would
        // cut.
        if (ranged) {
          splitReduction(nest, nest.getNumParallel(), 1);
          break;
        }
        nest = split(nest, limit);
      }
    }
  }
};
} // namespace
