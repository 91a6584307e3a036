//===- Views.cpp - What tensors and memrefs have in common ----------------===//

#include "Interpreter/Values/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

static Results getExtent(Operation *op, const Array &array, int64_t axis) {
  if (axis < 0 || axis >= array.getRank())
    return failAt(op, "axis " + Twine(axis) + " is outside the rank");
  return give(makeIndex(array.shape[axis]));
}

Results interpreter::loadElement(Operation *op, const Array &array,
                                 ArrayRef<int64_t> index) {
  Expected<int64_t> position = array.locate(op, index);
  if (!position)
    return position.takeError();
  return give(array.load(*position));
}

Error interpreter::storeElement(Operation *op, const Array &array,
                                ArrayRef<int64_t> index, const APInt &bits) {
  Expected<int64_t> position = array.locate(op, index);
  if (position)
    array.store(*position, bits);
  return position.takeError();
}

/// The position of each lane of a vector, or its own if it is an element.
static Expected<Index> locateLanes(Operation *op, const Array &array,
                                   ArrayRef<int64_t> start, VectorType type) {
  ArrayRef<int64_t> shape = type.getShape();
  if (array.elementType == type || type.getNumElements() == 1)
    shape = {};
  if (shape.size() > start.size())
    return refuse(op);
  Index positions;
  for (Odometer lane(shape); lane; ++lane) {
    Index index(start);
    for (auto [entry, step] :
         llvm::zip(llvm::reverse(index), llvm::reverse(*lane)))
      entry = advance(entry, 1, step);
    if (Error error =
            array.locate(op, index).moveInto(positions.emplace_back()))
      return error;
  }
  return positions;
}

Results interpreter::loadVector(Operation *op, const Array &array,
                                ArrayRef<int64_t> index, VectorType type) {
  Expected<Index> positions = locateLanes(op, array, index, type);
  if (!positions)
    return positions.takeError();
  return give(joinLanes(llvm::map_to_vector(
      *positions, [&](int64_t position) { return array.load(position); })));
}

Error interpreter::storeVector(Operation *op, const Array &array,
                               ArrayRef<int64_t> index, VectorType type,
                               const APInt &bits) {
  Expected<Index> positions = locateLanes(op, array, index, type);
  if (positions)
    for (auto [position, lane] :
         llvm::zip_equal(*positions, splitLanes(bits, positions->size())))
      array.store(position, lane);
  return positions.takeError();
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

Slice Slice::get(OffsetSizeAndStrideOpInterface op, ArrayRef<Datum> values) {
  return {resolve(op.getStaticOffsets(), values),
          resolve(op.getStaticSizes(), values),
          resolve(op.getStaticStrides(), values)};
}

Expected<Array> Slice::apply(Operation *op, Array array) const {
  if (Error error = checkNotNegative(op, "size", sizes))
    return error;
  // A slice with no element reaches nothing.
  for (size_t axis : llvm::seq(is_contained(sizes, 0) ? 0 : sizes.size())) {
    int64_t last = 0;
    if (Error error = checkIndex(op, offsets[axis], axis, array.shape[axis]))
      return error;
    if (llvm::MulOverflow(sizes[axis] - 1, strides[axis], last) ||
        llvm::AddOverflow(offsets[axis], last, last))
      return failAt(op, "size " + Twine(sizes[axis]) + " with stride " +
                            Twine(strides[axis]) + " reaches outside axis " +
                            Twine(axis));
    if (Error error = checkIndex(op, last, axis, array.shape[axis]))
      return error;
  }
  array.offset = array.locate(offsets);
  array.shape = sizes;
  for (auto [stride, step] : llvm::zip_equal(array.strides, strides))
    stride = advance(0, stride, step);
  return array;
}

Error interpreter::insertSlice(OffsetSizeAndStrideOpInterface op, Datum source,
                               Datum &destination, ArrayRef<Datum> values) {
  Slice slice = Slice::get(op, values);
  if (Error error = destination.makeWritable(op))
    return error;
  Expected<Array> window = slice.apply(op, destination.getArray());
  if (!window)
    return window.takeError();
  for (auto [size, stride] : llvm::zip_equal(slice.sizes, slice.strides))
    if (stride == 0 && size > 1 && window->getNumElements() != 0)
      return failAt(op, "stride 0 would write an element twice");
  // The axes that the source lacks have a static size of 1.
  if (Error error =
          checkShape(op, source.getShape(),
                     resolveShape(cast<ShapedType>(op->getOperand(0).getType()),
                                  values.drop_front(op.getOffsets().size()))))
    return error;
  window->copyFrom(source.getArray());
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

/// The product of extents, or the largest index if that overflows.
static int64_t getVolume(ArrayRef<int64_t> shape) {
  uint64_t volume = 1;
  for (uint64_t extent : shape)
    volume = llvm::SaturatingMultiply(volume, extent);
  return std::min<uint64_t>(volume, INT64_MAX);
}

static Error checkVolume(Operation *op, ArrayRef<int64_t> shape,
                         int64_t count) {
  if (int64_t volume = getVolume(shape); volume != count)
    return failAt(op, "gives " + Twine(volume) +
                          " elements, which the source does not have");
  return Error::success();
}

using Groups = ArrayRef<ReassociationIndices>;

/// Splits each axis into its group of the axes of `shape`.
static Expected<Array> expand(Operation *op, Array array, Groups groups,
                              ArrayRef<int64_t> shape) {
  if (Error error = checkNotNegative(op, "size", shape))
    return error;
  if (groups.empty())
    if (Error error = checkVolume(op, shape, 1))
      return error;
  Index strides(shape.size(), 1);
  for (auto [source, group] : llvm::enumerate(groups)) {
    ArrayRef<int64_t> parts = shape.slice(group.front(), group.size());
    if (Error error =
            checkExtent(op, getVolume(parts), source, array.shape[source]))
      return error;
    for (auto [axis, step] : llvm::zip_equal(group, getRowMajorStrides(parts)))
      strides[axis] = advance(0, array.strides[source], step);
  }
  array.shape = Index(shape);
  array.strides = strides;
  return array;
}

/// Merges each group of axes into one.
static Expected<Array> collapse(Operation *op, Array array, Groups groups) {
  if (groups.empty())
    if (Error error = checkVolume(op, {}, array.getNumElements()))
      return error;
  Index shape, strides;
  for (const ReassociationIndices &group : groups) {
    int64_t &extent = shape.emplace_back(1);
    int64_t &stride = strides.emplace_back(array.strides[group.back()]);
    for (int64_t axis : llvm::reverse(group)) {
      if (array.shape[axis] == 1)
        continue;
      if (extent == 1)
        stride = array.strides[axis];
      if (array.strides[axis] != advance(0, stride, extent) &&
          array.getNumElements() != 0)
        return failAt(op, "cannot merge axis " + Twine(axis) +
                              ", whose stride is " +
                              Twine(array.strides[axis]));
      extent = advance(0, extent, array.shape[axis]);
    }
  }
  array.shape = shape;
  array.strides = strides;
  return array;
}

/// Gives a row-major array the extents that `shape` holds.
static Expected<Array> reshape(Operation *op, Array array, const Array &shape) {
  Index extents;
  for (Odometer axis(shape.shape); axis; ++axis)
    extents.push_back(Datum(shape.load(shape.locate(*axis))).getInteger());
  if (Error error = checkNotNegative(op, "size", extents))
    return error;
  if (Error error = checkVolume(op, extents, array.getNumElements()))
    return error;
  array.shape = extents;
  array.strides = getRowMajorStrides(extents);
  return array;
}

Results interpreter::runShapedOp(Operation *op, ArrayRef<Datum> x) {
  if (x.empty() || !x.front().isArray())
    return refuse(op);
  const Array &array = x.consume_front().getArray();
  return TypeSwitch<Operation *, Results>(op)
      .Case<tensor::ExtractOp, memref::LoadOp>(
          [&](auto) { return loadElement(op, array, getIntegers(x)); })
      .Case<tensor::DimOp, memref::DimOp>(
          [&](auto) { return getExtent(op, array, x[0].getInteger()); })
      .Case<tensor::RankOp, memref::RankOp>(
          [&](auto) { return give(makeIndex(array.getRank())); })
      .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>([&](auto op) {
        return give(expand(op, array, op.getReassociationIndices(),
                           resolve(op.getStaticOutputShape(), x)));
      })
      .Case<tensor::CollapseShapeOp, memref::CollapseShapeOp>([&](auto op) {
        return give(collapse(op, array, op.getReassociationIndices()));
      })
      .Case<tensor::ReshapeOp, memref::ReshapeOp>(
          [&](auto) { return give(reshape(op, array, x[0].getArray())); })
      .Default([](Operation *op) { return refuse(op); });
}
