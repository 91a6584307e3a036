//===- EmitStrips.cpp - Rewrites a band as loops over its strips ----------===//

#include "Codegen/Schedule/Strips.h"

#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

using Values = SmallVector<Value>;
/// Builds a trip or a block, and returns the next versions of the tensors.
using Body = function_ref<Values(Value number, ValueRange tensors)>;

namespace {
/// Strips of equal size along the cut digit: `count` of `size`, from `first`.
struct Piece {
  int64_t first, count, size;
};

/// For one mask and each strip, the first live tile and the one past the last.
struct LiveTiles {
  Value from, to;
  /// How the position in those tensors moves with each counter.
  SmallVector<int64_t> strides;
};

class StripEmitter {
public:
  StripEmitter(const Band &band, const Cut &cut, const Skipping &skipping)
      : band(band), cut(cut), skipping(skipping),
        b(NestOp(band.members.front().nest).getLoc(),
          band.members.back().nest) {
    int64_t extent = band.digits[cut.digit];
    pieces.push_back({0, extent / cut.size, cut.size});
    if (int64_t rest = extent % cut.size)
      pieces.push_back({extent - rest, 1, rest});
    for (Band::Member member : band.members) {
      Value result = member.nest.getResult(0);
      // The assumptions are checked afterwards, on what is not wide.
      if (!band.shared.contains(result) || band.escapes(result) ||
          (!skipping.masks.empty() && !band.isWide(result)))
        outputs.push_back(result);
    }
  }

  void run() {
    b.setInsertionPointAfter(band.members.back().nest);
    Values results =
        emitAll(llvm::map_to_vector(outputs,
                                    [&](Value output) {
                                      return createEmpty(output.getType());
                                    }),
                /*skips=*/true);
    if (!skipping.assumptions.empty())
      results = emitAgainUnless(emitChecks(results), results);
    for (Operation *op : band.deferred)
      op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
    for (auto [output, result] : llvm::zip_equal(outputs, results))
      output.replaceAllUsesWith(result);
    for (const Band::Member &member : llvm::reverse(band.members))
      eraseNest(member.nest);
  }

private:
  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  Value createEmpty(Type type) {
    return tensor::EmptyOp::create(b, type, ValueRange());
  }

  /// Builds a nest in the space of `map`, from a copy of the body of `nest`.
  NestOp derive(NestOp nest, const LoopMap &map, unsigned numOrdered,
                IRMapping mapping, function_ref<Values(IRMapping &)> store) {
    OpBuilder::InsertionGuard guard(b);
    b.setLoc(nest.getLoc());
    NestOp derived = startNest(b, b.getLoc(), map.extents, numOrdered);
    cloneBody(b, nest, map, mapping);
    return finishNest(derived, store(mapping));
  }

  Values emitLoop(Value trips, ValueRange tensors, Body emit) {
    Value zero = index(0);
    auto loop = scf::ForOp::create(b, zero, trips, index(1), tensors);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    scf::YieldOp::create(
        b, emit(loop.getInductionVar(), loop.getRegionIterArgs()));
    return loop.getResults();
  }

  template <typename Op>
  Value emitReduce(int32_t init, Value term) {
    Value carry =
        CarryOp::create(b, arith::ConstantIntOp::create(b, init, /*width=*/32));
    return ReduceOp::create(b, carry, Op::create(b, carry, term));
  }

  //===--------------------------------------------------------------------===//
  // Masks
  //===--------------------------------------------------------------------===//

  /// Whether every assumption holds, for the band's `results`.
  Value emitChecks(ValueRange results) {
    IRMapping tensors;
    tensors.map(outputs, results);
    Value failures = arith::ConstantIntOp::create(b, 0, /*width=*/32);
    for (Assumption assumed : skipping.assumptions) {
      NestOp nest = assumed.nest;
      LoopSet varying = Variance(nest).of(assumed.value);
      auto loops = llvm::filter_to_vector(
          llvm::seq(nest.getNumLoops()),
          [&](unsigned loop) { return varying & loopBit(loop); });
      Value empty = createEmpty(RankedTensorType::get({}, b.getI32Type()));
      auto test = [&](IRMapping &mapping) -> Values {
        Value x = mapping.lookupOrDefault(assumed.value);
        if (assumed.isMagnitude)
          x = math::AbsFOp::create(b, x);
        auto compare = [&](arith::CmpFPredicate predicate, double bound) {
          // A bound beyond a narrow type must not let an infinity pass.
          APFloat rounded(bound);
          bool isInexact = false;
          rounded.convert(cast<FloatType>(x.getType()).getFloatSemantics(),
                          APFloat::rmTowardZero, &isInexact);
          return arith::CmpFOp::create(
              b, predicate, x,
              arith::ConstantOp::create(b,
                                        b.getFloatAttr(x.getType(), rounded)));
        };
        Value isLow = compare(arith::CmpFPredicate::ULT, assumed.least);
        Value isOutside = arith::OrIOp::create(
            b, isLow, compare(arith::CmpFPredicate::UGT, assumed.most));
        Value any = emitReduce<arith::OrIOp>(
            0, arith::ExtUIOp::create(b, b.getI32Type(), isOutside));
        return {
            createStore(b, b.getLoc(), any, empty, Access::zero(loops.size()))};
      };
      NestOp check = derive(nest, LoopMap::select(nest.getExtents(), loops),
                            loops.size(), tensors, test);
      failures = arith::OrIOp::create(
          b, failures,
          tensor::ExtractOp::create(b, check.getResult(0), ValueRange()));
    }
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, failures,
                                 arith::ConstantIntOp::create(b, 0, 32));
  }

  /// A loop of no trips or one, which unlike a branch works in place.
  Values emitAgainUnless(Value isRight, ValueRange results) {
    Value zero = index(0);
    return emitLoop(
        arith::SelectOp::create(b, isRight, zero, index(1)), results,
        [&](Value, ValueRange held) { return emitAll(held, /*skips=*/false); });
  }

  /// Unless it `skips`, every tile is live. The kernels then stay the same, and
  /// are compiled once.
  LiveTiles findLiveTiles(Mask mask, Piece piece, bool skips) {
    const Band::Member &member =
        *band.findMember(mask.value.getParentBlock()->getParentOp());
    NestOp nest = member.nest;
    LoopSet varying = Variance(nest).of(mask.value);
    SmallVector<unsigned> rowLoops = member.getRowLoops();
    SmallVector<unsigned> columnLoops = member.getColumnLoops();
    auto varies = [&](unsigned loop) { return varying & loopBit(loop); };

    // The counters that the mask varies with, and then the points of a strip.
    auto order = llvm::filter_to_vector(
        llvm::reverse(ArrayRef(rowLoops).drop_front(cut.digit)), varies);
    size_t numParallel = order.size();
    llvm::append_range(
        order, llvm::filter_to_vector(
                   llvm::reverse(ArrayRef(rowLoops).take_front(cut.digit + 1)),
                   varies));
    llvm::append_range(order, llvm::reverse(columnLoops));
    LoopMap map = LoopMap::select(nest.getExtents(), order);
    if (unsigned loop = rowLoops[cut.digit]; varies(loop)) {
      map.extents[numParallel - 1] = piece.count;
      map.extents[numParallel] = piece.size;
      map.oldLoops[loop].strides[numParallel - 1] = piece.size;
      map.oldLoops[loop].start = piece.first;
    }
    ArrayRef<Size> shape = ArrayRef(map.extents).take_front(numParallel);
    Access position = Access::rowMajor(shape);

    LiveTiles live;
    size_t next = numParallel;
    for (unsigned loop : ArrayRef(rowLoops).drop_front(cut.digit))
      live.strides.push_back(varies(loop) ? position.strides[--next].getStatic()
                                          : 0);
    auto type = RankedTensorType::get(countPoints(shape), b.getI32Type());
    Values empties = {createEmpty(type), createEmpty(type)};
    position.strides.resize(order.size());
    auto numTiles =
        static_cast<int32_t>(nest.getExtents()[columnLoops.back()].getStatic());
    auto bound = [&](IRMapping &mapping) -> Values {
      auto constant = [&](int32_t value) -> Value {
        return arith::ConstantIntOp::create(b, value, /*width=*/32);
      };
      Value from = constant(0), to = constant(numTiles);
      if (skips) {
        Value isLive = mask.buildIsLive(b, mapping.lookup(mask.value));
        Value tile = arith::IndexCastOp::create(
            b, b.getI32Type(),
            createIndex(b, b.getLoc(), map.oldLoops[columnLoops.back()]));
        Value end = arith::AddIOp::create(b, tile, constant(1));
        Value first = arith::SelectOp::create(b, isLive, tile, to);
        Value last = arith::SelectOp::create(b, isLive, end, from);
        from = emitReduce<arith::MinSIOp>(numTiles, first);
        to = emitReduce<arith::MaxSIOp>(0, last);
      }
      return {createStore(b, b.getLoc(), from, empties[0], position),
              createStore(b, b.getLoc(), to, empties[1], position)};
    };
    if (!skips)
      std::fill(map.extents.begin() + numParallel, map.extents.end(), 1);
    NestOp bounds = derive(nest, map, order.size() - numParallel, {}, bound);
    live.from = bounds.getResult(0);
    live.to = bounds.getResult(1);
    return live;
  }

  //===--------------------------------------------------------------------===//
  // Strips
  //===--------------------------------------------------------------------===//

  /// Computes the outputs, into `tensors`.
  Values emitAll(Values tensors, bool skips) {
    for (auto [output, tensor] : llvm::zip_equal(outputs, tensors))
      if (NestOp nest = output.getDefiningOp<NestOp>();
          band.findMember(nest)->accumulates())
        tensor = emitInit(nest, tensor);
    for (Piece piece : pieces) {
      SmallVector<LiveTiles> live;
      for (const Mask &mask : skipping.masks)
        live.push_back(findLiveTiles(mask, piece, skips));
      tensors = emitPiece(piece, live, tensors);
    }
    return tensors;
  }

  Value emitInit(NestOp nest, Value destination) {
    StoreOp store = nest.getStore(0);
    LoopMap map = LoopMap::select(
        nest.getExtents(), llvm::to_vector(llvm::seq(nest.getNumParallel())));
    auto fill = [&](IRMapping &mapping) -> Values {
      if (!skipping.masks.empty())
        startAtPlusZero(cast<StoreOp>(mapping.lookup(store.getOperation())));
      Value init =
          mapping.lookup(store.getValue()).getDefiningOp<ReduceOp>().getInit();
      return {createStore(b, b.getLoc(), init, destination,
                          map.apply(store.getAccess()))};
    };
    return derive(nest, map, 0, {}, fill).getResult(0);
  }

  /// Appends the digits of `number` to `counters`.
  void delinearize(Value number, ArrayRef<int64_t> extents, Values &counters) {
    for (int64_t extent : extents) {
      Value base = index(extent);
      counters.push_back(arith::RemUIOp::create(b, number, base));
      number = arith::DivUIOp::create(b, number, base);
    }
  }

  /// A strip has a counter for the cut digit, and for each above it.
  Values emitPiece(Piece piece, ArrayRef<LiveTiles> live, ValueRange tensors) {
    SmallVector<int64_t> extents(ArrayRef(band.digits).drop_front(cut.digit));
    extents.front() = piece.count;
    ArrayRef<int64_t> inTurn =
        ArrayRef(extents).take_front(cut.firstParallel - cut.digit);
    ArrayRef<int64_t> sideBySide = ArrayRef(extents).drop_front(inTurn.size());
    auto emitRound = [&](Value round, ValueRange held) {
      return emitBlocks(llvm::product_of(sideBySide), held,
                        [&](Value block, ValueRange outs) {
                          Values counters;
                          delinearize(round, inTurn, counters);
                          delinearize(block, sideBySide, counters);
                          return emitStrip(piece, counters, live, outs);
                        });
    };
    if (llvm::product_of(inTurn) == 1)
      return emitRound(index(0), tensors);
    return emitLoop(index(llvm::product_of(inTurn)), tensors, emitRound);
  }

  Values emitBlocks(int64_t blocks, ValueRange tensors, Body emit) {
    if (blocks == 1)
      return emit(index(0), tensors);
    auto launch =
        LaunchOp::create(b, tensors.getTypes(), ValueRange(), tensors, blocks);
    OpBuilder::InsertionGuard guard(b);
    Block *body = b.createBlock(&launch.getRegion());
    Value block = body->addArgument(b.getIndexType(), b.getLoc());
    for (Value tensor : tensors)
      body->addArgument(tensor.getType(), b.getLoc());
    YieldOp::create(b, emit(block, body->getArguments().drop_front()));

    SetVector<Value> captured;
    getUsedValuesDefinedAbove(launch.getRegion(), captured);
    launch.getInputsMutable().append(captured.getArrayRef());
    for (auto [position, value] : llvm::enumerate(captured))
      replaceAllUsesInRegionWith(
          value,
          body->insertArgument(position + 1, value.getType(), value.getLoc()),
          launch.getRegion());
    return launch.getResults();
  }

  /// `Σ strides · counters`, or null if that is always 0.
  Value dot(ArrayRef<int64_t> strides, ValueRange counters) {
    Value sum;
    for (auto [stride, counter] : llvm::zip_equal(strides, counters)) {
      if (stride == 0)
        continue;
      Value term = arith::MulIOp::create(b, counter, index(stride));
      sum = sum ? arith::AddIOp::create(b, sum, term) : term;
    }
    return sum;
  }

  /// The tiles that every mask leaves live in this strip.
  Values emitRange(ArrayRef<LiveTiles> live, ValueRange counters) {
    Values range;
    for (const LiveTiles &tiles : live) {
      Value position = dot(tiles.strides, counters);
      auto read = [&](Value tensor) -> Value {
        Value bound = tensor::ExtractOp::create(b, tensor,
                                                position ? position : index(0));
        return arith::IndexCastOp::create(b, b.getIndexType(), bound);
      };
      Value from = read(tiles.from), to = read(tiles.to);
      if (!range.empty()) {
        from = arith::MaxSIOp::create(b, range[0], from);
        to = arith::MinSIOp::create(b, range[1], to);
      }
      range = {from, to};
    }
    return range;
  }

  Values emitStrip(Piece piece, ValueRange counters, ArrayRef<LiveTiles> live,
                   ValueRange destinations) {
    Values range = emitRange(live, counters);
    IRMapping tensors;
    tensors.map(outputs, destinations);
    for (Band::Member member : band.members) {
      Value result = member.nest.getResult(0);
      if (!tensors.contains(result))
        tensors.map(
            result,
            createEmpty(
                cast<ShapedType>(result.getType())
                    .clone(getScratchWidth(result) * piece.size *
                           llvm::product_of(
                               ArrayRef(band.digits).take_front(cut.digit)))));
      tensors.map(result, emitMember(member, piece, counters, range, tensors));
    }
    return llvm::map_to_vector(
        outputs, [&](Value output) { return tensors.lookup(output); });
  }

  /// Wide rows lie an odd number of cache lines apart, so that a walk down the
  /// columns uses all the sets of a cache.
  int64_t getScratchWidth(Value tensor) const {
    auto type = cast<ShapedType>(tensor.getType());
    int64_t width = type.getNumElements() / band.rows;
    int64_t line = kBufferAlignment / getStorageBytes(type.getElementType());
    return band.isWide(tensor)
               ? (llvm::divideCeilSigned(width, line) | 1) * line
               : width;
  }

  /// Moves `op`, a copy of `original` for the first strip, to the current one.
  void place(const Band::Member &member, AccessOpInterface original,
             AccessOpInterface op, Piece piece, ValueRange counters) {
    SmallVector<unsigned> rowLoops = member.getRowLoops();
    Access access = original.getAccess();
    Value tensor;
    if (auto load = dyn_cast<LoadOp>(*original))
      tensor = load.getTensor();
    else if (isa<StoreOp>(original))
      tensor = member.nest->getResult(0);
    if (band.shared.contains(tensor) && !llvm::is_contained(outputs, tensor)) {
      int64_t stride = getScratchWidth(tensor);
      for (auto [loop, extent] : llvm::zip_equal(rowLoops, band.digits))
        access.strides[loop] = std::exchange(stride, stride * extent);
      return op.setAccess(access);
    }
    SmallVector<int64_t> strides;
    for (unsigned loop : ArrayRef(rowLoops).drop_front(cut.digit))
      strides.push_back(access.strides[loop].getStatic());
    strides.front() *= piece.size;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op->getParentOp());
    if (Value offset = dot(strides, counters))
      addOffset(op, offset);
  }

  Value emitMember(const Band::Member &member, Piece piece, ValueRange counters,
                   ValueRange range, const IRMapping &tensors) {
    NestOp nest = member.nest;
    SmallVector<unsigned> rowLoops = member.getRowLoops();
    LoopMap map = LoopMap::identity(nest.getExtents());
    for (unsigned loop : ArrayRef(rowLoops).drop_front(cut.digit))
      map.extents[loop] = 1;
    map.extents[rowLoops[cut.digit]] = piece.size;
    map.oldLoops[rowLoops[cut.digit]].start = piece.first;

    auto narrow = [&](IRMapping &mapping) -> Values {
      auto store =
          cast<StoreOp>(mapping.lookup(nest.getStore(0).getOperation()));
      Value destination = tensors.lookup(nest.getResult(0));
      store.getTensorMutable().assign(destination);
      store.getResult().setType(cast<RankedTensorType>(destination.getType()));
      for (auto op : nest.getOps<AccessOpInterface>())
        place(member, op,
              cast<AccessOpInterface>(mapping.lookup(op.getOperation())), piece,
              counters);
      if (!range.empty() && member.touchesWide)
        RangeOp::create(b, range[0], range[1],
                        writeAccess(getNest(store),
                                    Access::loop(member.getColumnLoops().back(),
                                                 nest.getNumLoops())));
      if (member.accumulates())
        continueSum(store);
      else if (!range.empty() && member.touchesWide &&
               !band.isWide(nest.getResult(0)))
        startAtPlusZero(store);
      return {store.getResult()};
    };
    return derive(nest, map, nest.getOrdered(), tensors, narrow).getResult(0);
  }

  /// A skipped term is a zero, which as a rule turns a sum of -0 into +0.
  void startAtPlusZero(StoreOp store) {
    auto reduce = store.getValue().getDefiningOp<ReduceOp>();
    if (!reduce || !matchPattern(reduce.getInit(), m_NegZeroFloat()))
      return;
    auto carry = reduce.getCarry().getDefiningOp<CarryOp>();
    OpBuilder before(carry);
    carry.setOperand(arith::ConstantOp::create(
        before, carry.getLoc(), before.getZeroAttr(carry.getType())));
  }

  /// Has the reduction of `store` go on from what its destination holds. Where
  /// it may, it adds that last, which hides the load and loses fewer digits.
  void continueSum(StoreOp store) {
    auto reduce = store.getValue().getDefiningOp<ReduceOp>();
    auto carry = reduce.getCarry().getDefiningOp<CarryOp>();
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(carry);
    Value held = createLoad(b, b.getLoc(), store.getTensor(), store.getAccess(),
                            store.getOffset());
    if (!mayReorderReductions(getNest(store), band.numerics))
      return carry.setOperand(held);
    std::optional<Combiner> combiner = Combiner::match(reduce);
    carry.setOperand(arith::ConstantOp::create(b, combiner->identity));
    b.setInsertionPoint(store);
    store.getValueMutable().assign(combiner->combine(b, held, reduce));
  }

  const Band &band;
  const Cut &cut;
  const Skipping &skipping;
  ImplicitLocOpBuilder b;
  SmallVector<Piece, 2> pieces;
  /// The members' results that are whole in memory. The others hold one strip.
  Values outputs;
};
} // namespace

void kernel::emitStrips(const Band &band, const Cut &cut,
                        const Skipping &skipping) {
  StripEmitter(band, cut, skipping).run();
}
