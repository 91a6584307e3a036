//===- Contents.cpp - What the promoted buffers hold ----------------------===//

#include "Autodiff/Buffers/Contents.h"

#include "Autodiff/Buffers/Buffers.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Iteration.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace topos;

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

/// Turns the tensor of `buffer` into what its storage holds.
Value Contents::toHeld(Value tensor, Value buffer) {
  tensor = castLike(tensor, buffer);
  if (!isVariable(*aliases.getStorage(buffer)))
    return tensor;
  return tensor::ExtractOp::create(
      b, tensor,
      SmallVector<Value>(getType(buffer).getRank(),
                         arith::ConstantIndexOp::create(b, 0)));
}

void Contents::define(Value buffer, Value tensor) {
  Storage *storage = aliases.getStorage(buffer);
  tensor = castLike(tensor, buffer);
  extentsOf[storage] = createExtents(b, b.getLoc(), tensor);
  held[storage] = toHeld(tensor, buffer);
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
// Merged storages
//===----------------------------------------------------------------------===//

/// The referent of a merged storage that has contents of its own.
constexpr int64_t kNoReferent = -1;

void Contents::handOn(Value view, SmallVectorImpl<Value> &values) {
  Storage *storage = aliases.getStorage(view);
  Indices index(b, b.getLoc());
  if (storage->isShared) {
    values.push_back(tensor::EmptyOp::create(b, getExtents(view),
                                             getElementTypeOrSelf(view)));
    values.push_back(index.constant(storage->number));
  } else if (!storage->referents.empty()) {
    values.push_back(castLike(held.at(storage), view));
    values.push_back(referentOf.at(storage));
  } else {
    values.push_back(read(view));
    if (aliases.getFamily(*storage).hasShared)
      values.push_back(index.constant(kNoReferent));
  }
}

void Contents::getHandedTypes(Value view, SmallVectorImpl<Type> &types) {
  types.push_back(getContentsType(view.getType()));
  if (aliases.getFamily(*aliases.getStorage(view)).hasShared)
    types.push_back(b.getIndexType());
}

void Contents::receive(Value buffer, ValueRange &values) {
  Storage *storage = aliases.getStorage(buffer);
  bool hasReferent = aliases.getFamily(*storage).hasShared;
  define(buffer, values[0]);
  if (hasReferent)
    referentOf[storage] = values[1];
  values = values.drop_front(hasReferent ? 2 : 1);
}

/// Exactly one of the cases holds.
SmallVector<Contents::Case> Contents::getCases(const Storage *storage) {
  if (storage->referents.empty())
    return {{nullptr, storage}};
  auto refersTo = [&](int64_t number) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                 referentOf.at(storage),
                                 Indices(b, b.getLoc()).constant(number));
  };
  SmallVector<Case> cases;
  for (const Storage *referent : storage->referents) {
    Value isIt = refersTo(referent->number);
    for (auto [condition, inner] : getCases(referent))
      cases.push_back(
          {condition ? arith::AndIOp::create(b, isIt, condition) : isIt,
           inner});
  }
  cases.push_back({refersTo(kNoReferent), storage});
  return cases;
}

static Value createChoice(ImplicitLocOpBuilder &b, Value condition,
                          function_ref<Value()> whenTrue,
                          function_ref<Value()> whenFalse) {
  auto yield = [&](function_ref<Value()> build) {
    return [&b, build](OpBuilder &, Location) {
      scf::YieldOp::create(b, build());
    };
  };
  return scf::IfOp::create(b, condition, yield(whenTrue), yield(whenFalse))
      .getResult(0);
}

Value Contents::choose(ArrayRef<Case> cases, Builder build) {
  auto buildFirst = [&] { return build(cases.front().storage); };
  if (cases.size() == 1)
    return buildFirst();
  return createChoice(b, cases.front().condition, buildFirst,
                      [&] { return choose(cases.drop_front(), build); });
}

/// Replaces what is held by the storage that `view` lies in at run time.
void Contents::update(Value view, Builder buildNext) {
  for (const Case &taken : getCases(aliases.getStorage(view))) {
    auto change = [&] { return buildNext(taken.storage); };
    auto leave = [&] { return held.at(taken.storage); };
    Value next = taken.condition
                     ? createChoice(b, taken.condition, change, leave)
                     : change();
    held[taken.storage] = next;
  }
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

/// Turns `indices` into those of the same entry of what the storage holds.
void Contents::toStorage(Value view, SmallVector<Value> &indices) {
  Indices index(b, b.getLoc());
  for (Value source; (source = getSource(view)); view = source) {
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
}

Value Contents::load(Value view, SmallVector<Value> indices) {
  toStorage(view, indices);
  return choose(
      getCases(aliases.getStorage(view)), [&](const Storage *storage) -> Value {
        if (isVariable(*storage))
          return held.at(storage);
        return tensor::ExtractOp::create(b, held.at(storage), indices);
      });
}

void Contents::store(Value view, SmallVector<Value> indices, Value entry) {
  toStorage(view, indices);
  update(view, [&](const Storage *storage) -> Value {
    if (isVariable(*storage))
      return entry;
    return tensor::InsertOp::create(b, entry, held.at(storage), indices);
  });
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
  Value source = getSource(view);
  if (!source)
    return choose(getCases(aliases.getStorage(view)),
                  [&](const Storage *storage) {
                    Value whole = held.at(storage);
                    if (isVariable(*storage))
                      whole = tensor::FromElementsOp::create(
                          b, getContentsType(storage->buffer.getType()), whole);
                    return castLike(whole, view);
                  });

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
  Value source = getSource(view);
  if (!source)
    return update(view, [&](const Storage *target) {
      return toHeld(tensor, target == storage ? view : target->buffer);
    });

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

//===----------------------------------------------------------------------===//
// Views that last for a loop
//===----------------------------------------------------------------------===//

SmallVector<Value> Contents::holdAsViews(Operation *loop) {
  struct Usage {
    /// Null if there are several.
    Value view;
    bool isMoreThanAnEntry = false;
  };
  llvm::MapVector<Storage *, Usage> usages;
  loop->walk([&](Operation *op) {
    if (isa<memref::CastOp, memref::DimOp, memref::SubViewOp>(op))
      return;
    for (Value view : op->getOperands()) {
      if (!aliases.isPromoted(view))
        continue;
      while (isa_and_present<memref::CastOp, memref::SubViewOp>(
          view.getDefiningOp()))
        view = getViewSource(view);
      Usage &usage = usages.try_emplace(aliases.getStorage(view), Usage{view})
                         .first->second;
      // A view that the loop makes may start from any other.
      if (usage.view != view || llvm::any_of(op->getResults(), getViewSource))
        usage.view = nullptr;
      usage.isMoreThanAnEntry |= !isa<memref::LoadOp, memref::StoreOp>(op);
    }
  });

  SmallVector<Value> views;
  for (auto [storage, usage] : usages) {
    Value view = usage.view;
    // Only with a layout can a raw view have one entry twice.
    if (!view || !usage.isMoreThanAnEntry || !getSource(view) ||
        isVariable(*storage) || aliases.getFamily(*storage).hasShared ||
        (isRaw(view.getDefiningOp()) && storage->isWritten() &&
         !getType(view).getLayout().isIdentity()))
      continue;
    Value rearranged = read(view);
    heldViews[view] = std::exchange(held[storage], rearranged);
    views.push_back(view);
  }
  return views;
}

void Contents::release(Value view, bool isWritten) {
  Value rearranged =
      std::exchange(held[aliases.getStorage(view)], heldViews.at(view));
  heldViews.erase(view);
  if (isWritten)
    write(view, rearranged);
}
