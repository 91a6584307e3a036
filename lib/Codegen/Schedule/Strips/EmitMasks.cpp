//===- EmitMasks.cpp - What leaving out masked tiles takes ----------------===//

#include "Codegen/Schedule/Strips/EmitMasks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

using Values = StripBuilder::Values;

template <typename Op>
static Value emitReduce(StripBuilder &b, const Size &init, Value term) {
  Value carry = CarryOp::create(b, b.int32(init));
  return ReduceOp::create(b, carry, Op::create(b, carry, term));
}

Value kernel::emitIsUnfit(StripBuilder &b, const Band &band, const Cut &cut) {
  auto compare = [&](arith::CmpIPredicate predicate, const Size &size,
                     int64_t bound) -> Value {
    Value left = b.index(size);
    return arith::CmpIOp::create(b, predicate, left, b.index(bound));
  };
  Value isUnfit =
      compare(arith::CmpIPredicate::ule, band.digits[cut.digit], cut.size);
  isUnfit = arith::OrIOp::create(
      b, isUnfit, compare(arith::CmpIPredicate::ugt, band.columns, INT32_MAX));
  SetVector<Value> symbols;
  for (Band::Member member : band.members)
    symbols.insert_range(member.nest.getSymbols());
  for (Value symbol : symbols)
    isUnfit = arith::OrIOp::create(
        b, isUnfit, compare(arith::CmpIPredicate::eq, Size::of(symbol), 0));
  return isUnfit;
}

Value kernel::emitChecks(StripBuilder &b, ArrayRef<Assumption> assumptions,
                         const IRMapping &tensors) {
  Value failures = b.int32(0);
  for (Assumption assumed : assumptions) {
    NestOp nest = assumed.nest;
    LoopSet varying = Variance(nest).of(assumed.value);
    auto loops = llvm::filter_to_vector(
        llvm::seq(nest.getNumLoops()),
        [&](unsigned loop) { return varying & loopBit(loop); });
    // In the order of memory they merge, and fewer kernels differ.
    if (auto load = assumed.value.getDefiningOp<LoadOp>();
        load && !isStatic(nest)) {
      SmallVector<int64_t> strides = estimate(load.getStrides());
      llvm::stable_sort(loops, [&](unsigned x, unsigned y) {
        return strides[x] > strides[y];
      });
    }
    Value empty = b.createEmpty({}, b.getI32Type());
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
            arith::ConstantOp::create(b, b.getFloatAttr(x.getType(), rounded)));
      };
      Value isLow = compare(arith::CmpFPredicate::ULT, assumed.least);
      Value isOutside = arith::OrIOp::create(
          b, isLow, compare(arith::CmpFPredicate::UGT, assumed.most));
      Value any = emitReduce<arith::OrIOp>(
          b, 0, arith::ExtUIOp::create(b, b.getI32Type(), isOutside));
      return {
          createStore(b, b.getLoc(), any, empty, Access::zero(loops.size()))};
    };
    NestOp check = b.derive(nest, LoopMap::select(nest.getExtents(), loops),
                            loops.size(), tensors, test);
    failures = arith::OrIOp::create(
        b, failures,
        tensor::ExtractOp::create(b, check.getResult(0), ValueRange()));
  }
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, failures,
                               b.int32(0));
}

/// Has `loop` of the nest that `b` is in, which is a copy of `nest`, take the
/// steps of `step`, and repeat its last where those go beyond it.
static void clampLoop(StripBuilder &b, NestOp nest, unsigned loop,
                      const Access &step, IRMapping &mapping) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(b.getBlock());
  Value last = b.index(nest.getExtents()[loop] - 1);
  Value clamped =
      arith::MinSIOp::create(b, createIndex(b, b.getLoc(), step), last);
  for (auto op : nest.getOps<AccessOpInterface>())
    if (Value offset = b.dot(op.getStrides()[loop], clamped))
      addOffset(cast<AccessOpInterface>(mapping.lookup(op.getOperation())),
                offset);
}

LiveTiles kernel::findLiveTiles(StripBuilder &b, const Band &band,
                                const Cut &cut, Mask mask, const Piece &piece,
                                bool skips) {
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
      order,
      llvm::filter_to_vector(
          llvm::reverse(ArrayRef(rowLoops).take_front(cut.digit + 1)), varies));
  llvm::append_range(order, llvm::reverse(columnLoops));
  LoopMap map = LoopMap::select(nest.getExtents(), order);
  unsigned loop = rowLoops[cut.digit];
  if (varies(loop)) {
    map.extents[numParallel - 1] = piece.count;
    map.extents[numParallel] = piece.size;
    map.oldLoops[loop].strides[numParallel - 1] = piece.size;
    map.oldLoops[loop].start = piece.first;
  }
  // The last strip may go beyond a dynamic digit.
  std::optional<Access> row;
  if (varies(loop) && !band.digits[cut.digit].isStatic())
    row = std::exchange(map.oldLoops[loop], Access::zero(order.size()));
  ArrayRef<Size> shape = ArrayRef(map.extents).take_front(numParallel);
  Access position = Access::rowMajor(shape);

  LiveTiles live;
  size_t next = numParallel;
  for (unsigned counter : ArrayRef(rowLoops).drop_front(cut.digit))
    live.strides.push_back(varies(counter) ? position.strides[--next] : 0);
  Values empties = {b.createEmpty(multiply(shape), b.getI32Type()),
                    b.createEmpty(multiply(shape), b.getI32Type())};
  position.strides.resize(order.size());
  Size numTiles = nest.getExtents()[columnLoops.back()];
  auto bound = [&](IRMapping &mapping) -> Values {
    Value from = b.int32(0), to = b.int32(numTiles);
    if (skips) {
      Value isLive = mask.buildIsLive(b, mapping.lookup(mask.value));
      if (row)
        clampLoop(b, nest, loop, *row, mapping);
      Value tile = arith::IndexCastOp::create(
          b, b.getI32Type(),
          createIndex(b, b.getLoc(), map.oldLoops[columnLoops.back()]));
      Value end = arith::AddIOp::create(b, tile, b.int32(1));
      Value first = arith::SelectOp::create(b, isLive, tile, to);
      Value last = arith::SelectOp::create(b, isLive, end, from);
      from = emitReduce<arith::MinSIOp>(b, numTiles, first);
      to = emitReduce<arith::MaxSIOp>(b, 0, last);
      if (!numTiles.isStatic())
        to = arith::SubIOp::create(b, to, b.int32(numTiles));
    }
    return {createStore(b, b.getLoc(), from, empties[0], position),
            createStore(b, b.getLoc(), to, empties[1], position)};
  };
  if (!skips)
    std::fill(map.extents.begin() + numParallel, map.extents.end(), 1);
  NestOp bounds = b.derive(nest, map, order.size() - numParallel, {}, bound);
  live.from = bounds.getResult(0);
  live.to = bounds.getResult(1);
  return live;
}
