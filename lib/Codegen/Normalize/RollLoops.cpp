//===- RollLoops.cpp - A loop that updates slices is one nest -------------===//
//
// Linalg cannot store at an index that it has loaded, so a scatter arrives as a
// loop over its rows. As a nest it gets threads, and its producers move in.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "Codegen/Checks/Ranges.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Nest.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

static bool hasStaticStrides(RankedTensorType type) {
  return type.getRank() == 0 ||
         ShapedType::isStaticShape(type.getShape().drop_front());
}

/// Whether `op`, in the body of `loop`, is a map or could be scalar code in
/// one.
static bool canJoin(Operation &op, scf::ForOp loop) {
  if (auto nest = dyn_cast<NestOp>(op))
    return nest.getSymbols().empty() && nest.getOrdered() == 0 &&
           nest.getNumResults() == 1;
  if (auto extract = dyn_cast<tensor::ExtractOp>(op);
      extract && (!loop.isDefinedOutsideOfLoop(extract.getTensor()) ||
                  !hasStaticStrides(extract.getTensor().getType())))
    return false;
  return isa<tensor::EmptyOp>(op) ||
         (isSupportedInBody(op) && !isa<affine::AffineApplyOp>(op));
}

/// Moves each map of the body into its one reader, if that reads all of it
/// once.
static void inlineMaps(scf::ForOp loop) {
  SmallVector<NestOp> nests = collectNests(loop);
  for (NestOp nest : llvm::reverse(nests)) {
    auto load =
        nest->hasOneUse() ? dyn_cast<LoadOp>(*nest->user_begin()) : nullptr;
    if (load && isPointwise(nest) && canInline(nest, load) &&
        countPoints(nest.getExtents()) ==
            countPoints(getNest(load).getExtents())) {
      inlineProducer(nest, load);
      eraseNest(nest);
    }
  }
}

/// Otherwise the nest could be a contraction, which would fuse a product with
/// an addition that the program keeps apart.
static bool movesWithTrips(Value offset, scf::ForOp loop) {
  bool moves = offset == loop.getInductionVar();
  if (Operation *root = offset.getDefiningOp())
    getSlice(root, [&](OpOperand &use) {
      moves |= use.get() == loop.getInductionVar();
      return loop.isDefinedOutsideOfLoop(use.get()) ? nullptr
                                                    : use.get().getDefiningOp();
    });
  return moves;
}

/// The loops of `trip` that keep to their own elements, whatever its offset.
static LoopSet findParallelLoops(NestOp trip) {
  StoreOp store = trip.getStore(0);
  Access access = store.getAccess();
  int64_t step = 0;
  addLinear(access, store.getOffset(), 1, trip.getBody(),
            [&](Value, const Size &scale) {
              step = std::gcd(step, scale.getStatic());
            });
  if (step == 0)
    return 0;
  Sizes extents = trip.getExtents();
  // Offsets that are further apart than one trip reaches cannot meet.
  auto [first, last] = access.getBounds(extents);
  int64_t reach = hasStaticShape(store) ? store.getType().getNumElements()
                                        : (last - first).getStatic() + step;
  access.strides.push_back(step);
  extents.push_back((reach / step) + 1);
  LoopSet parallel = 0;
  for (unsigned loop : llvm::seq(trip.getNumLoops()))
    if (access.separates(loop, extents))
      parallel |= loopBit(loop);
  return parallel;
}

/// Clones the scalar code of `loop` into the nest that `builder` is in.
static void cloneScalars(ImplicitLocOpBuilder &builder, scf::ForOp loop,
                         unsigned numLoops, IRMapping &mapping) {
  for (Operation &op : loop.getBody()->without_terminator()) {
    auto extract = dyn_cast<tensor::ExtractOp>(op);
    if (!extract) {
      if (!isa<NestOp, tensor::EmptyOp>(op))
        builder.clone(op, mapping);
      continue;
    }
    auto load = createLoad(builder, op.getLoc(), extract.getTensor(),
                           Access::zero(numLoops))
                    .getDefiningOp<LoadOp>();
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(load);
    for (auto [index, stride] : llvm::zip_equal(
             extract.getIndices(),
             Access::rowMajor(Sizes(load.getTensor().getType().getShape()))
                 .strides))
      addOffset(load, arith::MulIOp::create(
                          builder, mapping.lookupOrDefault(index),
                          stride.materialize(builder, op.getLoc())));
    mapping.map(extract.getResult(), load);
  }
}

static void roll(scf::ForOp loop, const Size &trips, NestOp trip) {
  // The loops are the parallel ones, the trips, and then the others.
  LoopSet parallel = findParallelLoops(trip);
  unsigned tripLoop = llvm::popcount(parallel);
  auto order = llvm::to_vector(llvm::seq(trip.getNumLoops()));
  std::stable_partition(order.begin(), order.end(), [&](unsigned each) {
    return parallel & loopBit(each);
  });
  LoopMap map = LoopMap::select(trip.getExtents(), order);
  map.extents.insert(map.extents.begin() + tripLoop, trips);
  for (Access &old : map.oldLoops)
    old.strides.insert(old.strides.begin() + tripLoop, 0);
  unsigned numLoops = map.extents.size();

  ImplicitLocOpBuilder builder(trip.getLoc(), loop);
  NestOp nest =
      startNest(builder, trip.getLoc(), map.extents, numLoops - tripLoop);
  IRMapping mapping;
  mapping.map(
      loop.getInductionVar(),
      createIndex(builder, trip.getLoc(), Access::loop(tripLoop, numLoops)));
  cloneScalars(builder, loop, numLoops, mapping);
  cloneBody(builder, trip, map, mapping);

  auto store = cast<StoreOp>(mapping.lookup(trip.getStore(0).getOperation()));
  for (auto op : llvm::to_vector(nest.getOps<MemoryOpInterface>())) {
    if (op != store && op.getTensor() == store.getTensor()) {
      builder.setInsertionPoint(op);
      op->replaceAllUsesWith(
          ReloadOp::create(builder, op->getResult(0).getType(), 0));
      op.erase();
    } else if (Value offset = op.getOffset()) {
      builder.setInsertionPoint(op);
      Position position{op.getAccess()};
      position.add(builder, offset);
      op.setAccess(position.access);
      op.getOffsetMutable().clear();
      if (position.offset)
        addOffset(op, position.offset);
    }
  }
  store.getTensorMutable().assign(loop.getInitArgs().front());
  loop->replaceAllUsesWith(finishNest(nest, store.getResult()));
  loop.erase();
}

StringRef kernel::rollIntoNest(scf::ForOp loop) {
  Size trips = Size::of(loop.getUpperBound());
  if (!loop.getInductionVar().getType().isIndex() || trips == 0 ||
      Ranges().get(loop.getUpperBound()).min < 0 ||
      !isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()))
    return "it does not count from 0 to an extent";
  auto trip = loop.getYieldedValues().front().getDefiningOp<NestOp>();
  Value carried = loop.getRegionIterArg(0);
  if (loop.getNumResults() != 1 || !trip ||
      !isa<RankedTensorType>(carried.getType()) ||
      !hasStaticStrides(cast<RankedTensorType>(carried.getType())) ||
      trip.getStore(0).getTensor() != carried ||
      !trip.getStore(0).getOffset() ||
      !llvm::all_of(loop.getBody()->without_terminator(),
                    [&](Operation &op) { return canJoin(op, loop); }))
    return "it does more than update a slice of one tensor";

  if (!movesWithTrips(trip.getStore(0).getOffset(), loop))
    return "every trip updates the same slice";

  inlineMaps(loop);
  simplify(trip);
  bool reloads = false;
  for (LoadOp load : trip.getOps<LoadOp>()) {
    if (load.getTensor() == carried && isSamePosition(load, trip.getStore(0)))
      reloads = true;
    // The nest overwrites the first tensor, which later trips would then see.
    else if (!loop.isDefinedOutsideOfLoop(load.getTensor()) ||
             load.getTensor() == loop.getInitArgs().front())
      return "a trip reads more of the loop's tensors than it replaces";
  }
  if (!reloads)
    return "a trip does not read what it replaces";
  roll(loop, trips, trip);
  return {};
}
