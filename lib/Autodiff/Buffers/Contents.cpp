//===- Contents.cpp - What the promoted buffers hold ----------------------===//

#include "Autodiff/Buffers/Contents.h"

#include "Autodiff/Buffers/Buffers.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Iteration.h"
#include "topos/Autodiff/Interfaces.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace topos;

//===----------------------------------------------------------------------===//
// Buffers that stay in memory
//===----------------------------------------------------------------------===//

RankedTensorType topos::getContentsType(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || !TensorType::isValidElementType(buffer.getElementType()))
    return nullptr;
  return RankedTensorType::get(buffer.getShape(), buffer.getElementType());
}

bool topos::isFloatingBuffer(Type type) {
  RankedTensorType contents = getContentsType(type);
  return contents && getCotangentType(contents);
}

Value topos::readBuffer(OpBuilder &builder, Location loc, Value buffer,
                        bool snapshot) {
  auto type = cast<MemRefType>(buffer.getType());
  // Bufferization does not see that a tensor's buffer is written under it.
  snapshot |= !type.getLayout().isIdentity();
  if (snapshot) {
    SmallVector<Value> extents;
    for (int64_t axis : llvm::seq(type.getRank()))
      if (type.isDynamicDim(axis))
        extents.push_back(memref::DimOp::create(builder, loc, buffer, axis));
    Value copy = memref::AllocOp::create(
        builder, loc, MemRefType::get(type.getShape(), type.getElementType()),
        extents);
    memref::CopyOp::create(builder, loc, buffer, copy);
    buffer = copy;
  }
  return bufferization::ToTensorOp::create(builder, loc, getContentsType(type),
                                           buffer, /*restrict=*/true,
                                           /*writable=*/snapshot);
}

void topos::writeBuffer(OpBuilder &builder, Location loc, Value tensor,
                        Value buffer) {
  bufferization::MaterializeInDestinationOp::create(
      builder, loc, TypeRange(), tensor, buffer, /*restrict=*/false,
      /*writable=*/true);
}

//===----------------------------------------------------------------------===//
// Storages
//===----------------------------------------------------------------------===//

static MemRefType getType(Value view) {
  return cast<MemRefType>(view.getType());
}

/// C front ends give each variable a buffer. As a scalar it costs nothing, and
/// a loop that counts in it is seen to count.
static bool isVariable(const Storage &storage) {
  MemRefType type = getType(storage.buffer);
  return storage.kind == Storage::Kind::Local && type.hasStaticShape() &&
         type.getNumElements() == 1 &&
         type.getElementType().isSignlessIntOrIndexOrFloat();
}

void Contents::define(Value buffer, Value tensor, Extents extents) {
  tensor = castLike(tensor, buffer);
  extentsOf[aliases.getStorage(buffer)] =
      extents.empty() ? createExtents(b, b.getLoc(), tensor) : extents;
  write(buffer, tensor);
}

void Contents::defineEmpty(Value buffer, ValueRange dynamicExtents) {
  Storage *storage = aliases.getStorage(buffer);
  RankedTensorType type = getContentsType(buffer.getType());
  extentsOf[storage] = getMixedValues(type.getShape(), dynamicExtents, b);
  if (isVariable(*storage))
    held[storage] =
        arith::ConstantOp::create(b, b.getZeroAttr(type.getElementType()));
  else
    held[storage] = tensor::EmptyOp::create(b, type, dynamicExtents);
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

/// The axes of the source that a subview drops. Which of several axes of one
/// entry these are makes no difference.
static llvm::SmallDenseSet<unsigned> getDroppedAxes(memref::SubViewOp op) {
  return computeRankReductionMask(op.getStaticSizes(), op.getType().getShape())
      .value_or(llvm::SmallDenseSet<unsigned>());
}

/// Whether a view addresses its allocation directly, rather than its source.
static bool isRaw(Operation *op) {
  return isa<memref::ExtractStridedMetadataOp, memref::ReinterpretCastOp>(op);
}

/// Whether a raw view has all entries of `whole`, in row-major order.
static bool isReshaping(Value view, Value whole) {
  MemRefType type = getType(view), wholeType = getType(whole);
  if (!type.hasStaticShape() || !wholeType.hasStaticShape())
    return false;
  auto [strides, offset] = type.getStridesAndOffset();
  return type.getNumElements() == wholeType.getNumElements() && offset == 0 &&
         strides == computeStrides(type.getShape());
}

Contents::Extents Contents::getExtents(Value view) {
  Value source = getViewSource(view);
  if (!source)
    return extentsOf.at(aliases.getStorage(view));
  MemRefType type = getType(view);
  if (type.hasStaticShape())
    return getAsIndexOpFoldResult(b.getContext(), type.getShape());

  Operation *op = view.getDefiningOp();
  Extents extents;
  if (auto subview = dyn_cast<memref::SubViewOp>(op)) {
    llvm::SmallDenseSet<unsigned> dropped = getDroppedAxes(subview);
    for (auto [axis, size] : llvm::enumerate(subview.getMixedSizes()))
      if (!dropped.contains(axis))
        extents.push_back(size);
  } else if (auto raw = dyn_cast<memref::ReinterpretCastOp>(op)) {
    extents = raw.getMixedSizes();
  } else if (auto expand = dyn_cast<memref::ExpandShapeOp>(op)) {
    extents = expand.getMixedOutputShape();
  } else if (auto collapse = dyn_cast<memref::CollapseShapeOp>(op)) {
    Extents factors = getExtents(source);
    for (const ReassociationIndices &group :
         collapse.getReassociationIndices()) {
      OpFoldResult &product = extents.emplace_back(factors[group.front()]);
      for (int64_t axis : llvm::drop_begin(group))
        product = Indices(b, b.getLoc()).mul(product, factors[axis]);
    }
  } else if (auto transpose = dyn_cast<memref::TransposeOp>(op)) {
    extents = applyPermutationMap<OpFoldResult>(transpose.getPermutation(),
                                                getExtents(source));
  } else {
    extents = getExtents(source);
  }

  // Ops on tensors want a literal exactly where the type has one.
  for (auto [extent, size] : llvm::zip_equal(extents, type.getShape()))
    extent = ShapedType::isDynamic(size)
                 ? OpFoldResult(Indices(b, b.getLoc()).get(extent))
                 : b.getIndexAttr(size);
  return extents;
}

/// Appends the indices of entry number `position`, in row-major order. The
/// first is not wrapped, so that a position out of range stays so.
static void appendIndices(const Indices &index, Value position,
                          ArrayRef<OpFoldResult> extents,
                          SmallVectorImpl<Value> &indices) {
  size_t first = indices.size();
  indices.resize(first + extents.size());
  for (size_t axis = extents.size(); axis-- > 1;) {
    Value extent =
        index.max(extents[axis], index.constant(1), /*isUnsigned=*/true);
    Value rest = index.div(position, extent);
    indices[first + axis] = index.sub(position, index.mul(rest, extent));
    position = rest;
  }
  if (!extents.empty())
    indices[first] = position;
}

/// Turns `indices` into those of the same entry of the storage's own memref,
/// which it returns.
Value Contents::toStorage(Value view, SmallVector<Value> &indices) {
  Indices index(b, b.getLoc());
  for (Value source; (source = getViewSource(view)); view = source) {
    Operation *op = view.getDefiningOp();
    SmallVector<Value> outer;
    if (isRaw(op)) {
      Value position = index.constant(0);
      if (auto raw = dyn_cast<memref::ReinterpretCastOp>(op)) {
        position = index.get(raw.getMixedOffsets().front());
        for (auto [i, stride] : llvm::zip_equal(indices, raw.getMixedStrides()))
          position = index.add(position, index.mul(i, stride));
      }
      source = stripViews(view);
      appendIndices(index, position, getExtents(source), outer);
    } else if (auto subview = dyn_cast<memref::SubViewOp>(op)) {
      llvm::SmallDenseSet<unsigned> dropped = getDroppedAxes(subview);
      const Value *next = indices.begin();
      for (auto [axis, offset, stride] : llvm::enumerate(
               subview.getMixedOffsets(), subview.getMixedStrides()))
        outer.push_back(dropped.contains(axis)
                            ? index.get(offset)
                            : index.add(offset, index.mul(*next++, stride)));
    } else if (auto expand = dyn_cast<memref::ExpandShapeOp>(op)) {
      Extents extents = getExtents(view);
      for (const ReassociationIndices &group :
           expand.getReassociationIndices()) {
        Value &position = outer.emplace_back(indices[group.front()]);
        for (int64_t axis : llvm::drop_begin(group))
          position =
              index.add(index.mul(position, extents[axis]), indices[axis]);
      }
    } else if (auto collapse = dyn_cast<memref::CollapseShapeOp>(op)) {
      Extents extents = getExtents(source);
      for (auto [position, group] :
           llvm::zip_equal(indices, collapse.getReassociationIndices()))
        appendIndices(index, position,
                      ArrayRef(extents).slice(group.front(), group.size()),
                      outer);
      if (indices.empty())
        outer.assign(extents.size(), index.constant(0));
    } else if (auto transpose = dyn_cast<memref::TransposeOp>(op)) {
      outer = applyPermutationMap<Value>(
          inversePermutation(transpose.getPermutation()), indices);
    } else {
      continue;
    }
    indices = outer;
  }
  return view;
}

Value Contents::load(Value view, SmallVector<Value> indices) {
  Storage *storage = aliases.getStorage(view);
  if (isVariable(*storage))
    return held.at(storage);
  toStorage(view, indices);
  return tensor::ExtractOp::create(b, held.at(storage), indices);
}

void Contents::store(Value view, SmallVector<Value> indices, Value entry) {
  Storage *storage = aliases.getStorage(view);
  if (!isVariable(*storage)) {
    toStorage(view, indices);
    entry = tensor::InsertOp::create(b, entry, held.at(storage), indices);
  }
  held[storage] = entry;
}

Value Contents::castLike(Value tensor, Value buffer) {
  Type type = getContentsType(buffer.getType());
  if (tensor.getType() == type)
    return tensor;
  return tensor::CastOp::create(b, type, tensor);
}

Value Contents::reshape(Value tensor, Value like) {
  RankedTensorType type = getContentsType(like.getType());
  auto shapeType = RankedTensorType::get(type.getRank(), b.getIndexType());
  Value shape = tensor::FromElementsOp::create(
      b, shapeType,
      getValueOrCreateConstantIndexOp(b, b.getLoc(), getExtents(like)));
  return tensor::ReshapeOp::create(b, type, tensor, shape);
}

/// Moves each entry of `tensor` to the indices that `map` gives.
Value Contents::permute(Value tensor, AffineMap map, Value like) {
  Value empty = tensor::EmptyOp::create(b, getExtents(like),
                                        getType(like).getElementType());
  Iteration iteration(b, b.getLoc(), IterationSpace(tensor));
  return iteration.finishWriting(iteration.load(tensor), empty, map);
}

Value Contents::read(Value view) {
  RankedTensorType type = getContentsType(view.getType());
  Value source = getViewSource(view);
  if (!source) {
    Storage *storage = aliases.getStorage(view);
    if (isVariable(*storage))
      return tensor::FromElementsOp::create(b, type, held.at(storage));
    return held.at(storage);
  }

  Operation *op = view.getDefiningOp();
  if (isRaw(op) && isReshaping(view, getWhole(view)))
    return reshape(read(getWhole(view)), view);
  if (isRaw(op)) {
    SmallVector<Value> extents = decomposeMixedValues(getExtents(view)).second;
    return tensor::GenerateOp::create(
        b, type, extents, [&](OpBuilder &, Location, ValueRange indices) {
          tensor::YieldOp::create(b, load(view, indices));
        });
  }
  Value whole = read(source);
  if (auto subview = dyn_cast<memref::SubViewOp>(op))
    return tensor::ExtractSliceOp::create(
        b, type, whole, subview.getMixedOffsets(), subview.getMixedSizes(),
        subview.getMixedStrides());
  if (isa<memref::CollapseShapeOp, memref::ExpandShapeOp>(op))
    return reshape(whole, view);
  if (auto transpose = dyn_cast<memref::TransposeOp>(op))
    return permute(whole, transpose.getPermutation(), view);
  return castLike(whole, view);
}

void Contents::write(Value view, Value tensor) {
  tensor = castLike(tensor, view);
  Storage *storage = aliases.getStorage(view);
  Value source = getViewSource(view);
  if (!source) {
    if (isVariable(*storage))
      tensor = tensor::ExtractOp::create(
          b, tensor,
          SmallVector<Value>(getType(view).getRank(),
                             arith::ConstantIndexOp::create(b, 0)));
    held[storage] = tensor;
    return;
  }

  Operation *op = view.getDefiningOp();
  if (isRaw(op) && isReshaping(view, getWhole(view)))
    return write(getWhole(view), reshape(tensor, getWhole(view)));
  if (isRaw(op)) {
    Iteration iteration(b, b.getLoc(), IterationSpace(tensor));
    held[storage] = iteration.carry(held.at(storage));
    store(
        view,
        iteration.getIndices(b.getMultiDimIdentityMap(getType(view).getRank())),
        iteration.load(tensor));
    held[storage] = iteration.finishAsLoops(held.at(storage)).front();
    return;
  }
  if (auto subview = dyn_cast<memref::SubViewOp>(op))
    tensor = tensor::InsertSliceOp::create(
        b, tensor, read(source), subview.getMixedOffsets(),
        subview.getMixedSizes(), subview.getMixedStrides());
  else if (isa<memref::CollapseShapeOp, memref::ExpandShapeOp>(op))
    tensor = reshape(tensor, source);
  else if (auto transpose = dyn_cast<memref::TransposeOp>(op))
    tensor =
        permute(tensor, inversePermutation(transpose.getPermutation()), source);
  write(source, tensor);
}
