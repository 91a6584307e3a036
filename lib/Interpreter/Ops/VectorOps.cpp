//===- VectorOps.cpp - The vector ops -------------------------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Values/Views.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

/// A scalar counts as a vector of rank 0.
static ArrayRef<int64_t> getShape(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

static Lanes getLanes(Operation *op, ArrayRef<Datum> x, unsigned operand) {
  return splitLanes(x[operand].bits,
                    llvm::product_of(getShape(op->getOperand(operand))));
}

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

//===----------------------------------------------------------------------===//
// Computing
//===----------------------------------------------------------------------===//

static Results makeMask(Operation *op, ArrayRef<int64_t> bounds) {
  return generate(op, [&](ArrayRef<int64_t> index) {
    return makeBool(index.empty() ? bounds[0] > 0
                                  : llvm::equal(index, bounds, std::less<>()));
  });
}

/// Combines the lanes that `mask` selects in ascending order, from the
/// accumulator if there is one.
static Results reduce(vector::ReductionOp op, ArrayRef<Datum> x,
                      const APInt *mask = nullptr) {
  Formula combine = getFormula(stringifyEnum(op.getKind()), op.getType());
  if (!combine)
    return refuse(op);
  Lanes terms;
  if (op.getAcc())
    terms.push_back(x[1].bits);
  for (auto [number, lane] : llvm::enumerate(getLanes(op, x, 0)))
    if (!mask || (*mask)[number])
      terms.push_back(lane);
  // No lanes add up to 0, and have no other result that is specified.
  if (terms.empty())
    return give(APInt::getZero(getBitWidth(op.getType())));
  APInt total = terms.front();
  for (Bits term : llvm::drop_begin(terms))
    total = combine(total, term, term);
  return give(total);
}

static Results reduceMasked(Machine &machine, vector::MaskOp op, Bits mask) {
  auto reduction = dyn_cast_if_present<vector::ReductionOp>(op.getMaskableOp());
  if (!reduction)
    return refuse(op);
  Data operands;
  for (Value operand : reduction->getOperands())
    operands.push_back(machine[operand]);
  return reduce(reduction, operands, &mask);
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

/// Runs a masked load or store, whose operands are a buffer, an index, the
/// offsets of a gather or a scatter, the mask and the vector.
static Results runMasked(Operation *op, ArrayRef<Datum> x) {
  if (!isa<MemRefType>(op->getOperand(0).getType()) ||
      getShape(op->getOperands().back()).size() != 1 ||
      x[0].getArray().getRank() == 0)
    return refuse(op);
  const Array &buffer = x[0].getArray();
  Index index = getIntegers(x.slice(1, buffer.getRank()));
  Lanes mask = getLanes(op, x, x.size() - 2);
  Lanes lanes = getLanes(op, x, x.size() - 1), offsets;
  if (isa<vector::GatherOp, vector::ScatterOp>(op))
    offsets = getLanes(op, x, x.size() - 3);
  bool isPacked = isa<vector::ExpandLoadOp, vector::CompressStoreOp>(op);

  int64_t start = index.back(), numEnabled = 0;
  for (auto [number, lane, isEnabled] : llvm::enumerate(lanes, mask)) {
    if (isEnabled.isZero())
      continue;
    int64_t offset = isPacked ? numEnabled++ : static_cast<int64_t>(number);
    if (!offsets.empty())
      offset = Datum(offsets[number]).getInteger();
    index.back() = advance(start, 1, offset);
    Expected<int64_t> position = buffer.locate(op, index);
    if (!position)
      return position.takeError();
    if (op->getNumResults() == 0)
      buffer.store(*position, lane);
    else
      lane = buffer.load(*position);
  }
  return op->getNumResults() == 0 ? Data() : give(joinLanes(lanes));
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
      .Case([&](vector::ReductionOp op) { return reduce(op, x); })
      .Case([&](vector::MaskOp op) {
        return reduceMasked(machine, op, x[0].bits);
      })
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
      .Case<vector::CompressStoreOp, vector::ExpandLoadOp, vector::GatherOp,
            vector::MaskedLoadOp, vector::MaskedStoreOp, vector::ScatterOp>(
          [&](auto) { return runMasked(op, x); })
      .Default([](Operation *op) { return refuse(op); });
}
