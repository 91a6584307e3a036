//===- EmitStrips.cpp - Rewrites a band as loops over its strips ----------===//

#include "Codegen/Schedule/Strips/Strips.h"

#include "Codegen/IR/Reduction.h"
#include "Codegen/Schedule/Strips/EmitMasks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

using Values = StripBuilder::Values;
/// Builds a trip or a block, and returns the next versions of the tensors.
using Body = function_ref<Values(Value number, ValueRange tensors)>;

/// Whether `init` is a zero that may be negative. That of a dynamic sum is
/// positive if there is no term.
static bool mayBeMinusZero(Value init) {
  auto select = init.getDefiningOp<arith::SelectOp>();
  return select ? matchPattern(select.getTrueValue(), m_AnyZeroFloat()) &&
                      matchPattern(select.getFalseValue(), m_AnyZeroFloat())
                : matchPattern(init, m_NegZeroFloat());
}

namespace {
/// The part of the wide tensors that the members work on at a time.
struct Strip {
  Piece piece;
  /// One for the cut digit, and one for each above it.
  Values counters;
  /// Its steps of the cut digit.
  Size size;
  /// Its first live tile, if there are masks, and the one past its last.
  Value from = nullptr, to = nullptr;
  /// How many there are, if the columns are dynamic.
  Value numColumns = nullptr;
};

class StripEmitter {
public:
  StripEmitter(const Band &band, const Cut &cut, const Skipping &skipping)
      : band(band), cut(cut), skipping(skipping),
        b(NestOp(band.members.front().nest).getLoc(),
          band.members.back().nest) {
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
    cutPieces();
    choosePitches();
    Values results =
        emitAttempts(llvm::map_to_vector(outputs, [&](Value output) {
          return createEmptyLike(b, b.getLoc(), output);
        }));
    for (Operation *op : band.deferred)
      op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
    for (auto [output, result] : llvm::zip_equal(outputs, results))
      output.replaceAllUsesWith(result);
    for (const Band::Member &member : llvm::reverse(band.members))
      eraseNest(member.nest);
  }

private:
  Size divideUp(const Size &size, int64_t divisor) {
    Value dividend = b.index(size + divisor - 1);
    return Size::of(b.createOrFold<arith::DivUIOp>(dividend, b.index(divisor)));
  }
  Value emitMin(const Size &first, const Size &second) {
    Value left = b.index(first);
    return arith::MinSIOp::create(b, left, b.index(second));
  }

  const Size &getCutExtent() const { return band.digits[cut.digit]; }

  /// A dynamic digit has no piece for its remainder, which would need kernels
  /// of its own.
  void cutPieces() {
    if (!getCutExtent().isStatic())
      return pieces.push_back({0, divideUp(getCutExtent(), cut.size),
                               Size::of(emitMin(getCutExtent(), cut.size))});
    int64_t extent = getCutExtent().getStatic();
    pieces.push_back({0, extent / cut.size, cut.size});
    if (int64_t rest = extent % cut.size)
      pieces.push_back({extent - rest, 1, rest});
  }

  /// Wide rows lie an odd number of cache lines apart, so that a walk down the
  /// columns uses all the sets of a cache.
  void choosePitches() {
    DenseMap<int64_t, Size> pairsOfLines;
    for (Band::Member member : band.members) {
      Value result = member.nest.getResult(0);
      if (llvm::is_contained(outputs, result))
        continue;
      Size &pitch = pitches[result] = band.getWidth(result);
      if (!band.isWide(result))
        continue;
      int64_t line =
          kBufferAlignment / getStorageBytes(getElementTypeOrSelf(result));
      if (pitch.isStatic()) {
        pitch = (llvm::divideCeilSigned(pitch.getStatic(), line) | 1) * line;
        continue;
      }
      if (!pairsOfLines.contains(line))
        pairsOfLines[line] = divideUp(pitch, 2 * line);
      pitch = (pairsOfLines[line] * 2 + 1) * line;
    }
  }

  Values emitLoop(Value trips, ValueRange tensors, Body emit) {
    Value zero = b.index(0);
    auto loop = scf::ForOp::create(b, zero, trips, b.index(1), tensors);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    scf::YieldOp::create(
        b, emit(loop.getInductionVar(), loop.getRegionIterArgs()));
    return loop.getResults();
  }

  /// A loop of no trips or one, which unlike a branch works in place.
  Values emitUnless(Value condition, ValueRange tensors,
                    function_ref<Values(ValueRange)> emit) {
    Value zero = b.index(0);
    return emitLoop(arith::SelectOp::create(b, condition, zero, b.index(1)),
                    tensors,
                    [&](Value, ValueRange held) { return emit(held); });
  }

  /// Computes the outputs without the masked tiles, and if need be with them.
  Values emitAttempts(Values tensors) {
    if (skipping.masks.empty() ||
        (band.isStatic() && skipping.assumptions.empty()))
      return emitAll(tensors, /*skips=*/true);
    // The last value says whether the others are right.
    auto attempt = [&](ValueRange held) {
      Values results = emitAll(held.take_front(outputs.size()), /*skips=*/true);
      IRMapping computed;
      computed.map(outputs, results);
      results.push_back(emitChecks(b, skipping.assumptions, computed));
      return results;
    };
    if (band.isStatic()) {
      tensors = attempt(tensors);
    } else {
      tensors.push_back(arith::ConstantOp::create(b, b.getBoolAttr(false)));
      tensors = emitUnless(emitIsUnfit(b, band, cut), tensors, attempt);
    }
    Value isRight = tensors.pop_back_val();
    return emitUnless(isRight, tensors, [&](ValueRange held) {
      return emitAll(held, /*skips=*/false);
    });
  }

  /// Computes the outputs, into `tensors`.
  Values emitAll(Values tensors, bool skips) {
    for (auto [output, tensor] : llvm::zip_equal(outputs, tensors))
      if (NestOp nest = output.getDefiningOp<NestOp>();
          band.findMember(nest)->accumulates())
        tensor = emitInit(nest, tensor);
    for (const Piece &piece : pieces) {
      SmallVector<LiveTiles> live;
      if (skips || band.columns.isStatic())
        for (const Mask &mask : skipping.masks)
          live.push_back(findLiveTiles(b, band, cut, mask, piece, skips));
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
    return b.derive(nest, map, 0, {}, fill).getResult(0);
  }

  /// Appends the digits of `number` to `counters`.
  void delinearize(Value number, ArrayRef<Size> extents, Values &counters) {
    for (const Size &extent : extents) {
      Value base = b.index(extent);
      counters.push_back(arith::RemUIOp::create(b, number, base));
      number = arith::DivUIOp::create(b, number, base);
    }
  }

  Values emitPiece(const Piece &piece, ArrayRef<LiveTiles> live,
                   ValueRange tensors) {
    Sizes extents(ArrayRef(band.digits).drop_front(cut.digit));
    extents.front() = piece.count;
    ArrayRef<Size> inTurn =
        ArrayRef(extents).take_front(cut.firstParallel - cut.digit);
    ArrayRef<Size> sideBySide = ArrayRef(extents).drop_front(inTurn.size());
    auto emitRound = [&](Value round, ValueRange held) {
      return emitBlocks(multiply(sideBySide), held,
                        [&](Value block, ValueRange outs) {
                          Values counters;
                          delinearize(round, inTurn, counters);
                          delinearize(block, sideBySide, counters);
                          return emitStrip(locate(piece, counters, live), outs);
                        });
    };
    if (multiply(inTurn) == 1)
      return emitRound(b.index(0), tensors);
    return emitLoop(b.index(multiply(inTurn)), tensors, emitRound);
  }

  Values emitBlocks(const Size &blocks, ValueRange tensors, Body emit) {
    if (blocks == 1)
      return emit(b.index(0), tensors);
    bool isScaled = !band.isStatic();
    Value factor = isScaled ? b.index(blocks) : nullptr;
    auto launch = LaunchOp::create(b, tensors.getTypes(), ValueRange(), tensors,
                                   isScaled ? 1 : blocks.getStatic(), isScaled);
    OpBuilder::InsertionGuard guard(b);
    Block *body = b.createBlock(&launch.getRegion());
    Value block = body->addArgument(b.getIndexType(), b.getLoc());
    for (Value tensor : tensors)
      body->addArgument(tensor.getType(), b.getLoc());
    YieldOp::create(b, emit(block, body->getArguments().drop_front()));

    SetVector<Value> captured;
    getUsedValuesDefinedAbove(launch.getRegion(), captured);
    if (isScaled)
      launch.capture(factor);
    for (Value value : captured)
      replaceAllUsesInRegionWith(value, launch.capture(value),
                                 launch.getRegion());
    return launch.getResults();
  }

  /// The strip at `counters`, with the tiles that every mask leaves live.
  Strip locate(const Piece &piece, ValueRange counters,
               ArrayRef<LiveTiles> live) {
    Strip strip{piece, counters, piece.size};
    if (!getCutExtent().isStatic())
      strip.size = Size::of(
          emitMin(getCutExtent() - Size::of(counters[0]) * cut.size, cut.size));
    for (const LiveTiles &tiles : live) {
      Value position = b.dot(tiles.strides, counters);
      auto read = [&](Value tensor) -> Value {
        Value bound = tensor::ExtractOp::create(
            b, tensor, position ? position : b.index(0));
        return arith::IndexCastOp::create(b, b.getIndexType(), bound);
      };
      Value from = read(tiles.from), to = read(tiles.to);
      if (!band.columns.isStatic())
        to = arith::AddIOp::create(b, to, b.index(band.columns));
      strip.from =
          strip.from ? arith::MaxSIOp::create(b, strip.from, from) : from;
      strip.to = strip.to ? arith::MinSIOp::create(b, strip.to, to) : to;
    }
    if (skipping.masks.empty() || band.columns.isStatic())
      return strip;
    // The same kernels take all the columns, if none are left out.
    if (live.empty()) {
      strip.from = b.index(0);
      strip.to = b.index(band.columns);
    }
    strip.numColumns = arith::SubIOp::create(
        b, arith::MaxSIOp::create(b, strip.from, strip.to), strip.from);
    return strip;
  }

  Values emitStrip(const Strip &strip, ValueRange destinations) {
    Size rows = strip.piece.size *
                multiply(ArrayRef(band.digits).take_front(cut.digit));
    IRMapping tensors;
    tensors.map(outputs, destinations);
    for (Band::Member member : band.members) {
      Value result = member.nest.getResult(0);
      if (!tensors.contains(result))
        tensors.map(result, b.createEmpty(pitches.at(result) * rows,
                                          getElementTypeOrSelf(result)));
      tensors.map(result, emitMember(member, strip, tensors));
    }
    return llvm::map_to_vector(
        outputs, [&](Value output) { return tensors.lookup(output); });
  }

  /// Moves `op`, a copy of `original` for the first strip, to `strip`.
  void place(const Band::Member &member, AccessOpInterface original,
             AccessOpInterface op, const Strip &strip) {
    SmallVector<unsigned> rowLoops = member.getRowLoops();
    Access access = original.getAccess();
    Value tensor;
    if (auto load = dyn_cast<LoadOp>(*original))
      tensor = load.getTensor();
    else if (isa<StoreOp>(original))
      tensor = member.nest->getResult(0);
    if (pitches.contains(tensor)) {
      Size stride = pitches.at(tensor);
      for (auto [loop, extent] : llvm::zip_equal(rowLoops, band.digits))
        access.strides[loop] = std::exchange(stride, stride * extent);
      return op.setAccess(access);
    }
    Sizes strides;
    for (unsigned loop : ArrayRef(rowLoops).drop_front(cut.digit))
      strides.push_back(access.strides[loop]);
    strides.front() *= strip.piece.size;
    Values counters = strip.counters;
    if (strip.numColumns && member.touchesWide) {
      strides.push_back(access.strides[member.getColumnLoops().back()]);
      counters.push_back(strip.from);
    }
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op->getParentOp());
    if (Value offset = b.dot(strides, counters))
      addOffset(op, offset);
  }

  Value emitMember(const Band::Member &member, const Strip &strip,
                   const IRMapping &tensors) {
    NestOp nest = member.nest;
    SmallVector<unsigned> rowLoops = member.getRowLoops();
    LoopMap map = LoopMap::identity(nest.getExtents());
    for (unsigned loop : ArrayRef(rowLoops).drop_front(cut.digit))
      map.extents[loop] = 1;
    map.extents[rowLoops[cut.digit]] = strip.size;
    map.oldLoops[rowLoops[cut.digit]].start = strip.piece.first;
    bool skips = strip.from && member.touchesWide;
    if (skips && strip.numColumns)
      map.extents[member.getColumnLoops().back()] = Size::of(strip.numColumns);

    auto narrow = [&](IRMapping &mapping) -> Values {
      auto store =
          cast<StoreOp>(mapping.lookup(nest.getStore(0).getOperation()));
      Value destination = tensors.lookup(nest.getResult(0));
      store.getTensorMutable().assign(destination);
      store.getResult().setType(cast<RankedTensorType>(destination.getType()));
      for (auto op : nest.getOps<AccessOpInterface>())
        place(member, op,
              cast<AccessOpInterface>(mapping.lookup(op.getOperation())),
              strip);
      if (skips && !strip.numColumns)
        RangeOp::create(b, strip.from, strip.to,
                        writeAccess(getNest(store),
                                    Access::loop(member.getColumnLoops().back(),
                                                 nest.getNumLoops())));
      if (member.accumulates())
        continueSum(store);
      else if (skips && !band.isWide(nest.getResult(0)))
        startAtPlusZero(store);
      return {store.getResult()};
    };
    return b.derive(nest, map, nest.getOrdered(), tensors, narrow).getResult(0);
  }

  /// A skipped term is a zero, which as a rule turns a sum of -0 into +0.
  void startAtPlusZero(StoreOp store) {
    auto reduce = store.getValue().getDefiningOp<ReduceOp>();
    if (!reduce || !mayBeMinusZero(reduce.getInit()))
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
  StripBuilder b;
  SmallVector<Piece, 2> pieces;
  /// The members' results that are whole in memory. The others hold one strip.
  Values outputs;
  /// How far apart the rows of those others lie.
  DenseMap<Value, Size> pitches;
};
} // namespace

void kernel::emitStrips(const Band &band, const Cut &cut,
                        const Skipping &skipping) {
  StripEmitter(band, cut, skipping).run();
}
