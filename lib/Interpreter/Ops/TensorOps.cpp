//===- TensorOps.cpp - The tensor ops -------------------------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Values/Views.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

/// The result of `op`, which has these dynamic extents.
static Expected<Array> allocateResult(Operation *op, ArrayRef<Datum> sizes) {
  auto type = cast<ShapedType>(op->getResult(0).getType());
  return Array::allocate(op, type.getElementType(), resolveShape(type, sizes));
}

/// The view of `array` that has `shape` and starts at `origin`.
static Array getWindow(Array array, ArrayRef<int64_t> origin,
                       ArrayRef<int64_t> shape) {
  array.offset = array.locate(origin);
  array.shape = Index(shape);
  return array;
}

static Error addToExtent(Operation *op, int64_t &extent, int64_t more) {
  if (llvm::AddOverflow(extent, more, extent))
    return failAt(op, "size overflows to " + Twine(extent));
  return Error::success();
}

static Results extractSlice(tensor::ExtractSliceOp op, ArrayRef<Datum> x) {
  Expected<Array> window =
      Slice::get(op, x.drop_front()).apply(op, x[0].getArray());
  if (!window)
    return window.takeError();
  // The axes that the result lacks have a static size of 1.
  Expected<Array> result =
      allocateResult(op, x.drop_front(1 + op.getOffsets().size()));
  if (result)
    result->copyFrom(*window);
  return give(std::move(result));
}

static Results insert(tensor::InsertOp op, Operands x) {
  if (Error error = x[1].makeWritable(op))
    return error;
  if (Error error = storeElement(op, x[1].getArray(),
                                 getIntegers(x.drop_front(2)), x[0].bits))
    return error;
  return give(std::move(x[1]));
}

static Results concatenate(tensor::ConcatOp op, ArrayRef<Datum> parts) {
  size_t axis = op.getDim();
  Index shape(parts[0].getShape());
  int64_t extent = 0;
  shape[axis] = ShapedType::kDynamic;
  for (const Datum &part : parts) {
    if (Error error = checkShape(op, part.getShape(), shape))
      return error;
    if (Error error = addToExtent(op, extent, part.getShape()[axis]))
      return error;
  }
  shape[axis] = extent;
  Expected<Array> result =
      Array::allocate(op, op.getType().getElementType(), shape);
  if (!result)
    return result.takeError();
  Index origin(shape.size());
  for (const Datum &part : parts) {
    getWindow(*result, origin, part.getShape()).copyFrom(part.getArray());
    origin[axis] += part.getShape()[axis];
  }
  return give(std::move(result));
}

/// Computes the elements of `result` that `isWanted` with the region of `op`.
static Results generate(Machine &machine, Operation *op, Expected<Array> result,
                        function_ref<bool(ArrayRef<int64_t>)> isWanted) {
  if (!result)
    return result.takeError();
  const Routine &body = machine.prepare(op->getRegion(0).front());
  for (Odometer index(result->shape); index; ++index) {
    if (!isWanted(*index))
      continue;
    for (auto [argument, entry] : llvm::zip_equal(body.arguments, *index))
      argument->bits = makeIndex(entry);
    if (Error error = machine.run(body))
      return error;
    result->store(result->locate(*index), body.terminator.operands[0]->bits);
  }
  return give(std::move(result));
}

static Results pad(Machine &machine, tensor::PadOp op, ArrayRef<Datum> x) {
  const Array &source = x.consume_front().getArray();
  Index low = resolve(op.getStaticLow(), x);
  Index high = resolve(op.getStaticHigh(), x);
  Index shape = source.shape;
  for (ArrayRef<int64_t> side : {ArrayRef(low), ArrayRef(high)}) {
    if (Error error = checkNotNegative(op, "pad", side))
      return error;
    for (auto [extent, more] : llvm::zip_equal(shape, side))
      if (Error error = addToExtent(op, extent, more))
        return error;
  }
  Expected<Array> result = Array::allocate(op, source.elementType, shape);
  if (result)
    getWindow(*result, low, source.shape).copyFrom(source);
  return generate(machine, op, std::move(result), [&](ArrayRef<int64_t> index) {
    return llvm::any_of(llvm::seq(index.size()), [&](size_t axis) {
      return index[axis] < low[axis] ||
             index[axis] - low[axis] >= source.shape[axis];
    });
  });
}

namespace {
/// The slices of a tensor that the rows of a gather's or a scatter's indices
/// choose, and their places in the tensor that holds them side by side.
struct ChosenSlices {
  ChosenSlices(const Array &indexed, const Array &indices,
               ArrayRef<int64_t> axes, int64_t packedRank)
      : indexed(indexed), indices(indices), axes(axes),
        sliceShape(indexed.shape),
        batchShape(ArrayRef(indices.shape).drop_back()),
        packedShape(batchShape) {
    bool keepsAxes = packedRank == indices.getRank() - 1 + indexed.getRank();
    for (auto [axis, extent] : llvm::enumerate(sliceShape)) {
      bool isChosen = llvm::is_contained(axes, static_cast<int64_t>(axis));
      extent = isChosen ? 1 : extent;
      if (keepsAxes || !isChosen)
        packedShape.push_back(extent);
    }
  }

  /// Calls `visit` with each slice, and with its place in `packed`.
  Error forEach(Operation *op, const Array &packed,
                function_ref<void(const Array &, const Array &)> visit) const {
    if (Error error = checkShape(op, packed.shape, packedShape))
      return error;
    Array place(packed.storage, packed.elementType, sliceShape);
    if (place.getNumElements() == 0)
      return Error::success();
    int64_t position = 0;
    for (Odometer row(batchShape); row; ++row) {
      Index origin(sliceShape.size());
      for (int64_t axis : axes) {
        origin[axis] = Datum(indices.load(position++)).getInteger();
        if (Error error =
                checkIndex(op, origin[axis], axis, indexed.shape[axis]))
          return error;
      }
      visit(getWindow(indexed, origin, sliceShape), place);
      place.offset += place.getNumElements();
    }
    return Error::success();
  }

  const Array &indexed, &indices;
  ArrayRef<int64_t> axes;
  Index sliceShape, batchShape, packedShape;
};
} // namespace

static Results gather(tensor::GatherOp op, ArrayRef<Datum> x) {
  ChosenSlices slices(x[0].getArray(), x[1].getArray(), op.getGatherDims(),
                      op.getType().getRank());
  Expected<Array> result =
      Array::allocate(op, op.getType().getElementType(), slices.packedShape);
  if (!result)
    return result.takeError();
  if (Error error = slices.forEach(op, *result,
                                   [](const Array &slice, const Array &place) {
                                     place.copyFrom(slice);
                                   }))
    return error;
  return give(std::move(result));
}

static Results scatter(tensor::ScatterOp op, Operands x) {
  if (Error error = x[1].makeWritable(op))
    return error;
  ChosenSlices slices(x[1].getArray(), x[2].getArray(), op.getScatterDims(),
                      x[0].getArray().getRank());
  if (Error error = slices.forEach(op, x[0].getArray(),
                                   [](const Array &slice, const Array &place) {
                                     slice.copyFrom(place);
                                   }))
    return error;
  return give(std::move(x[1]));
}

Results interpreter::runTensorOp(Machine &machine, Operation *op, Operands x) {
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](tensor::InsertOp op) { return insert(op, x); })
      .Case([&](tensor::CastOp) { return give(x[0]); })
      .Case([&](tensor::EmptyOp) { return give(allocateResult(op, x)); })
      .Case([&](tensor::SplatOp) {
        Expected<Array> result = allocateResult(op, x.drop_front());
        if (result)
          result->fill(x[0].bits);
        return give(std::move(result));
      })
      .Case([&](tensor::FromElementsOp) {
        Expected<Array> result = allocateResult(op, {});
        for (size_t position = 0; result && position < x.size(); ++position)
          result->store(position, x[position].bits);
        return give(std::move(result));
      })
      .Case([&](tensor::GenerateOp) {
        return generate(machine, op, allocateResult(op, x),
                        [](ArrayRef<int64_t>) { return true; });
      })
      .Case([&](tensor::PadOp op) { return pad(machine, op, x); })
      .Case([&](tensor::ExtractSliceOp op) { return extractSlice(op, x); })
      .Case([&](tensor::InsertSliceOp op) -> Results {
        if (Error error = insertSlice(op, x[0], x[1], x.drop_front(2)))
          return error;
        return give(std::move(x[1]));
      })
      .Case([&](tensor::ConcatOp op) { return concatenate(op, x); })
      .Case([&](tensor::GatherOp op) { return gather(op, x); })
      .Case([&](tensor::ScatterOp op) { return scatter(op, x); })
      .Default([&](Operation *) { return runShapedOp(op, x); });
}
