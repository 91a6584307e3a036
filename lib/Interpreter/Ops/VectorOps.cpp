//===- VectorOps.cpp - The vector ops -------------------------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Ops/Vectors.h"
#include "Interpreter/Values/Views.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

/// The result of `op` whose lane at each index is what `getLane` gives.
static Results generate(Operation *op,
                        function_ref<APInt(ArrayRef<int64_t>)> getLane) {
  Lanes lanes;
  for (Odometer index(getShape(op->getResult(0))); index; ++index)
    lanes.push_back(getLane(*index));
  return give(joinLanes(lanes));
}

//===----------------------------------------------------------------------===//
// Moving lanes
//===----------------------------------------------------------------------===//

/// The result of `op` as a strided view of its first operand.
static Results select(Operation *op, ArrayRef<Datum> x, int64_t start,
                      ArrayRef<int64_t> strides) {
  Lanes source = getLanes(op, x, 0);
  return generate(op, [&](ArrayRef<int64_t> index) {
    return source[advance(start, strides, index)];
  });
}

static Results broadcast(vector::BroadcastOp op, ArrayRef<Datum> x) {
  ArrayRef<int64_t> shape = getShape(op.getSource());
  Index strides(getShape(op).size() - shape.size());
  for (auto [extent, stride] :
       llvm::zip_equal(shape, getRowMajorStrides(shape)))
    strides.push_back(extent == 1 ? 0 : stride);
  return select(op, x, 0, strides);
}

static Results transpose(vector::TransposeOp op, ArrayRef<Datum> x) {
  Index strides = getRowMajorStrides(getShape(op.getVector()));
  return select(op, x, 0,
                llvm::map_to_vector(op.getPermutation(), [&](int64_t axis) {
                  return strides[axis];
                }));
}

/// The lane of `vector` at which a slice with these leading offsets starts.
static int64_t getFirstLane(Value vector, ArrayAttr offsets) {
  Index index;
  for (auto offset : offsets.getAsRange<IntegerAttr>())
    index.push_back(offset.getInt());
  return advance(0, getRowMajorStrides(getShape(vector)), index);
}

static Results insertStrided(vector::InsertStridedSliceOp op,
                             ArrayRef<Datum> x) {
  Lanes lanes = getLanes(op, x, 1);
  Odometer index(getShape(op.getValueToStore()));
  Index strides = getRowMajorStrides(getShape(op));
  int64_t first = getFirstLane(op, op.getOffsets());
  for (Bits lane : getLanes(op, x, 0)) {
    lanes[advance(first, ArrayRef(strides).take_back((*index).size()),
                  *index)] = lane;
    ++index;
  }
  return give(joinLanes(lanes));
}

/// The first bit of the part of `vector` that a position selects.
static Expected<unsigned> locatePart(Operation *op, VectorType vector,
                                     ArrayRef<int64_t> position,
                                     ArrayRef<Datum> dynamicEntries) {
  Index index = resolve(position, dynamicEntries);
  for (auto [axis, entry] : llvm::enumerate(index))
    if (Error error = checkIndex(op, entry, axis, vector.getDimSize(axis)))
      return error;
  return getBitWidth(vector.getElementType()) *
         advance(0, getRowMajorStrides(vector.getShape()), index);
}

static Results extract(vector::ExtractOp op, ArrayRef<Datum> x) {
  Expected<unsigned> first = locatePart(op, op.getSourceVectorType(),
                                        op.getStaticPosition(), x.drop_front());
  if (!first)
    return first.takeError();
  return give(x[0].bits.extractBits(getBitWidth(op.getType()), *first));
}

static Results insert(vector::InsertOp op, Operands x) {
  Expected<unsigned> first =
      locatePart(op, op.getType(), op.getStaticPosition(), x.drop_front(2));
  if (!first)
    return first.takeError();
  x[1].bits.insertBits(x[0].bits, *first);
  return give(x[1]);
}

static Results shuffle(vector::ShuffleOp op, ArrayRef<Datum> x) {
  Lanes rows, chosen;
  for (auto [operand, value] : llvm::zip_equal(op->getOperands(), x))
    rows.append(splitLanes(value.bits,
                           llvm::product_of(getShape(operand).take_front())));
  for (int64_t row : op.getMask())
    chosen.push_back(rows[std::max<int64_t>(row, 0)]);
  return give(joinLanes(chosen));
}

static Results interleave(Operation *op, ArrayRef<Datum> x) {
  Lanes lanes;
  for (auto [even, odd] :
       llvm::zip_equal(getLanes(op, x, 0), getLanes(op, x, 1)))
    lanes.append({even, odd});
  return give(joinLanes(lanes));
}

static Data deinterleave(Operation *op, ArrayRef<Datum> x) {
  Lanes halves[2];
  for (auto [position, lane] : llvm::enumerate(getLanes(op, x, 0)))
    halves[position % 2].push_back(lane);
  return {joinLanes(halves[0]), joinLanes(halves[1])};
}

static Results makeMask(Operation *op, ArrayRef<int64_t> bounds) {
  return generate(op, [&](ArrayRef<int64_t> index) {
    return makeBool(index.empty() ? bounds[0] > 0
                                  : llvm::equal(index, bounds, std::less<>()));
  });
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static Results viewAsVector(vector::TypeCastOp op, const Array &buffer) {
  Array view(buffer.storage, op.getResultMemRefType().getElementType(), {});
  view.base = buffer.base + buffer.offset * buffer.elementBytes;
  // In memory, a vector and its lanes may be padded differently.
  if (view.elementBytes * 8 != view.elementBits ||
      view.elementBytes != buffer.getNumElements() * buffer.elementBytes)
    return refuse(op);
  return give(std::move(view));
}

/// Whether the distances of `op` run on from row to row.
static bool crossesRows(Operation *op) {
  auto buffer = dyn_cast<MemRefType>(op->getOperand(0).getType());
  return isa<vector::GatherOp, vector::ScatterOp>(op) &&
         (!buffer || buffer.getLayout().isIdentity());
}

/// The position of the element that lies `distance` past `index`.
static Expected<int64_t> locateLane(Operation *op, const Array &array,
                                    Index index, int64_t distance) {
  index.back() = advance(index.back(), 1, distance);
  if (crossesRows(op) && array.getNumElements() != 0) {
    uint64_t rest = 0;
    for (auto [entry, extent] : llvm::zip_equal(index, array.shape))
      rest = (rest * extent) + entry;
    for (int64_t axis : llvm::reverse(llvm::seq<int64_t>(1, array.getRank()))) {
      index[axis] = static_cast<int64_t>(rest % array.shape[axis]);
      rest /= array.shape[axis];
    }
    index.front() = static_cast<int64_t>(rest);
  }
  return array.locate(op, index);
}

/// Runs a masked load or store, whose operands are an array, an index, the
/// offsets of a gather or a scatter, the mask and the vector.
static Results runMasked(Operation *op, Operands x) {
  bool hasOffsets = isa<vector::GatherOp, vector::ScatterOp>(op);
  if ((!hasOffsets && getShape(op->getOperands().back()).size() != 1) ||
      x[0].getArray().getRank() == 0)
    return refuse(op);
  bool reads =
      isa<vector::ExpandLoadOp, vector::GatherOp, vector::MaskedLoadOp>(op);
  if (!reads && op->getNumResults() != 0)
    if (Error error = x[0].makeWritable(op))
      return error;
  const Array &array = x[0].getArray();
  Index index = getIntegers(x.slice(1, array.getRank()));
  Lanes mask = getLanes(op, x, x.size() - 2);
  Lanes lanes = getLanes(op, x, x.size() - 1), offsets;
  if (hasOffsets)
    offsets = getLanes(op, x, x.size() - 3);
  bool isPacked = isa<vector::ExpandLoadOp, vector::CompressStoreOp>(op);

  int64_t numEnabled = 0;
  for (auto [number, lane, isEnabled] : llvm::enumerate(lanes, mask)) {
    if (isEnabled.isZero())
      continue;
    int64_t offset = isPacked ? numEnabled++ : static_cast<int64_t>(number);
    if (hasOffsets)
      offset = Datum(offsets[number]).getInteger();
    Expected<int64_t> position = locateLane(op, array, index, offset);
    if (!position)
      return position.takeError();
    if (reads)
      lane = array.load(*position);
    else
      array.store(*position, lane);
  }
  if (reads)
    return give(joinLanes(lanes));
  return op->getNumResults() == 0 ? Data() : give(std::move(x[0]));
}

/// Calls `visit` with the number of each lane that `op` moves, and with the
/// position of its element. A mask has the axes of the array, in their order.
static Error forEachLane(VectorTransferOpInterface op, const Array &array,
                         ArrayRef<Datum> indices, const APInt *mask,
                         function_ref<void(size_t, int64_t)> visit) {
  if (array.elementType != op.getVectorType().getElementType())
    return refuse(op);
  ArrayRef<int64_t> shape = op.getVectorType().getShape();
  Index start = getIntegers(indices.take_front(array.getRank()));
  SmallVector<std::optional<unsigned>> owners;
  for (auto [axis, first, extent] : llvm::enumerate(start, array.shape)) {
    std::optional<unsigned> own = op.getPermutationMap().getResultPosition(
        getAffineDimExpr(axis, op.getContext()));
    owners.push_back(own);
    if (mask || (own && !op.isDimInBounds(*own)))
      continue;
    for (int64_t index : {first, advance(first, 1, own ? shape[*own] - 1 : 0)})
      if (Error error = checkIndex(op, index, axis, extent))
        return error;
  }

  size_t number = 0;
  for (Odometer lane(shape); lane; ++lane, ++number) {
    Index index = start;
    int64_t maskLane = 0;
    bool isPadding = false;
    for (auto [entry, own, extent] : llvm::zip(index, owners, array.shape)) {
      if (!own)
        continue;
      entry = advance(entry, 1, (*lane)[*own]);
      maskLane = maskLane * shape[*own] + (*lane)[*own];
      isPadding |= !op.isDimInBounds(*own) && (entry < 0 || entry >= extent);
    }
    if (isPadding || (mask && !(*mask)[maskLane]))
      continue;
    Expected<int64_t> position = array.locate(op, index);
    if (!position)
      return position.takeError();
    visit(number, *position);
  }
  return Error::success();
}

static Results transfer(VectorTransferOpInterface op, Operands x,
                        const APInt *mask) {
  if (op.getMask()) {
    if (mask)
      x.back().bits &= *mask;
    mask = &x.back().bits;
  }
  if (isa<vector::TransferReadOp>(*op)) {
    const Array &array = x[0].getArray();
    Lanes lanes(op.getVectorType().getNumElements(),
                x[1 + array.getRank()].bits);
    if (Error error = forEachLane(op, array, x.drop_front(), mask,
                                  [&](size_t lane, int64_t position) {
                                    lanes[lane] = array.load(position);
                                  }))
      return error;
    return give(joinLanes(lanes));
  }

  if (op->getNumResults() != 0)
    if (Error error = x[1].makeWritable(op))
      return error;
  const Array &array = x[1].getArray();
  Lanes lanes = getLanes(op, x, 0);
  if (Error error = forEachLane(op, array, x.drop_front(2), mask,
                                [&](size_t lane, int64_t position) {
                                  array.store(position, lanes[lane]);
                                }))
    return error;
  return op->getNumResults() == 0 ? Data() : give(std::move(x[1]));
}

//===----------------------------------------------------------------------===//
// Any op
//===----------------------------------------------------------------------===//

/// Runs an op that a `vector.mask` may hold, or refuses any other.
static Results runMaskable(Operation *op, Operands x, const APInt *mask) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<vector::ContractionOp, vector::MultiDimReductionOp,
            vector::OuterProductOp, vector::ReductionOp, vector::ScanOp>(
          [&](auto op) { return combineLanes(op, op.getKind(), x, mask); })
      .Case([&](VectorTransferOpInterface op) { return transfer(op, x, mask); })
      .Case([&](vector::GatherOp) {
        if (mask)
          x[x.size() - 2].bits &= *mask;
        return runMasked(op, x);
      })
      .Default([](Operation *op) { return refuse(op); });
}

static Results runMask(Machine &machine, vector::MaskOp op, ArrayRef<Datum> x) {
  Operation *first = &op.getMaskBlock()->front();
  Data operands;
  for (Value operand : first->getOperands())
    operands.push_back(machine[operand]);
  if (op.getMaskableOp())
    return runMaskable(first, operands, &x[0].bits);
  if (op.hasPassthru()) {
    Lanes lanes = getLanes(op, x, 1), given = getLanes(first, operands, 0);
    for (auto [number, lane] : llvm::enumerate(lanes))
      if (x[0].bits[number])
        lane = given[number];
    operands[0] = joinLanes(lanes);
  }
  return operands;
}

Results interpreter::runVectorOp(Machine &machine, Operation *op, Operands x) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<vector::BitCastOp, vector::ShapeCastOp>(
          [&](auto) { return give(x[0]); })
      .Case([&](vector::FromElementsOp) {
        return give(joinLanes(llvm::map_to_vector(
            x, [](const Datum &element) { return element.bits; })));
      })
      .Case([&](vector::ToElementsOp) {
        Lanes lanes = getLanes(op, x, 0);
        return Data(lanes.begin(), lanes.end());
      })
      .Case([&](vector::BroadcastOp op) { return broadcast(op, x); })
      .Case([&](vector::TransposeOp op) { return transpose(op, x); })
      .Case([&](vector::ExtractOp op) { return extract(op, x); })
      .Case([&](vector::InsertOp op) { return insert(op, x); })
      .Case([&](vector::ExtractStridedSliceOp op) {
        return select(op, x, getFirstLane(op.getSource(), op.getOffsets()),
                      getRowMajorStrides(getShape(op.getSource())));
      })
      .Case(
          [&](vector::InsertStridedSliceOp op) { return insertStrided(op, x); })
      .Case([&](vector::ShuffleOp op) { return shuffle(op, x); })
      .Case([&](vector::InterleaveOp) { return interleave(op, x); })
      .Case([&](vector::DeinterleaveOp) { return deinterleave(op, x); })
      .Case([&](vector::StepOp) {
        return generate(
            op, [](ArrayRef<int64_t> index) { return makeIndex(index[0]); });
      })
      .Case([&](vector::ConstantMaskOp op) {
        return makeMask(op, op.getMaskDimSizes());
      })
      .Case([&](vector::CreateMaskOp) { return makeMask(op, getIntegers(x)); })
      .Case([&](vector::MaskOp op) { return runMask(machine, op, x); })
      .Case([&](vector::TypeCastOp op) {
        return viewAsVector(op, x[0].getArray());
      })
      .Case([&](vector::LoadOp op) {
        return loadVector(op, x[0].getArray(), getIntegers(x.drop_front()),
                          op.getVectorType());
      })
      .Case([&](vector::StoreOp op) {
        return giveNone(storeVector(op, x[1].getArray(),
                                    getIntegers(x.drop_front(2)),
                                    op.getVectorType(), x[0].bits));
      })
      .Case<vector::CompressStoreOp, vector::ExpandLoadOp, vector::MaskedLoadOp,
            vector::MaskedStoreOp, vector::ScatterOp>(
          [&](auto) { return runMasked(op, x); })
      .Default([&](Operation *) { return runMaskable(op, x, nullptr); });
}
