//===- MemRefOps.cpp - The memref and bufferization ops -------------------===//
//
// A buffer lives for as long as a value refers to it, so freeing does nothing.
//
//===----------------------------------------------------------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Values/Views.h"
#include "Support/EarlyTensors.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

/// The least and greatest position of a nonempty view, unless they overflow.
static std::optional<std::pair<int64_t, int64_t>> getSpan(const Array &view) {
  int64_t least = view.offset, greatest = view.offset;
  for (auto [extent, stride] : llvm::zip_equal(view.shape, view.strides)) {
    int64_t reach = 0, &bound = stride < 0 ? least : greatest;
    if (llvm::MulOverflow(extent - 1, stride, reach) ||
        llvm::AddOverflow(bound, reach, bound))
      return std::nullopt;
  }
  return std::pair(least, greatest);
}

/// Checks a view that was not derived from the axes of another.
static Expected<Array> checkWithinStorage(Operation *op, Array view) {
  if (Error error = checkNotNegative(op, "size", view.shape))
    return error;
  if (llvm::is_contained(view.shape, 0))
    return view;
  std::optional<std::pair<int64_t, int64_t>> span = getSpan(view);
  if (!span)
    return failAt(op, "reaches outside the buffer");
  for (int64_t position : {span->first, span->second})
    if (position < 0 || position >= view.getCapacity())
      return failAt(op,
                    "position " + Twine(position) + " is outside the buffer");
  return view;
}

/// A new buffer of `shape`, with the offset and strides that `type` fixes.
static Expected<Array> allocateBuffer(Operation *op, Type type,
                                      ArrayRef<int64_t> shape) {
  auto shaped = cast<ShapedType>(type);
  Expected<Array> view = Array::allocate(op, shaped.getElementType(), shape);
  auto buffer = dyn_cast<MemRefType>(type);
  if (!view || !buffer || buffer.getLayout().isIdentity())
    return view;
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (failed(buffer.getStridesAndOffset(strides, offset)))
    return refuse(op);
  view->offset = ShapedType::isStatic(offset) ? offset : 0;
  for (auto [stride, fixed] : llvm::zip_equal(view->strides, strides))
    stride = ShapedType::isStatic(fixed) ? fixed : stride;
  if (view->getNumElements() == 0)
    return view;
  std::optional<std::pair<int64_t, int64_t>> span = getSpan(*view);
  if (!span || span->first < 0 || span->second == INT64_MAX)
    return refuse(op);
  Expected<Array> room =
      Array::allocate(op, view->elementType, span->second + 1);
  if (!room)
    return room;
  view->storage = room->storage;
  view->base = room->base;
  return view;
}

/// The result of `op` as a copy of `source`.
static Results copyToResult(Operation *op, const Array &source) {
  Expected<Array> result =
      allocateBuffer(op, op->getResult(0).getType(), source.shape);
  if (result)
    result->copyFrom(source);
  return give(std::move(result));
}

static Error copyInto(Operation *op, const Array &source, const Array &target) {
  if (Error error = checkShape(op, source.shape, target.shape))
    return error;
  target.copyFrom(source);
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

static Results subview(memref::SubViewOp op, ArrayRef<Datum> x) {
  Expected<Array> view =
      Slice::get(op, x.drop_front()).apply(op, x[0].getArray());
  if (!view)
    return view.takeError();
  // Upstream's `getDroppedDims` fails on some valid ops. Axes of one entry
  // differ only in their strides, and there the type has the last word.
  MemRefType type = op.getType();
  llvm::SmallDenseSet<unsigned> dropped =
      *computeRankReductionMask(op.getStaticSizes(), type.getShape());
  for (size_t axis = view->shape.size(); axis-- > 0;) {
    if (!dropped.contains(axis))
      continue;
    view->shape.erase(view->shape.begin() + axis);
    view->strides.erase(view->strides.begin() + axis);
  }
  for (auto [extent, stride, fixed] : llvm::zip_equal(
           view->shape, view->strides, type.getStridesAndOffset().first))
    if (extent == 1 && ShapedType::isStatic(fixed))
      stride = fixed;
  return give(std::move(view));
}

static Results castLayout(memref::CastOp op, const Array &view) {
  auto type = dyn_cast<MemRefType>(op.getType());
  auto source = dyn_cast<MemRefType>(op.getSource().getType());
  if (!type || !type.isStrided() ||
      (source && source.getLayout() == type.getLayout()))
    return give(view);
  auto [strides, offset] = type.getStridesAndOffset();
  if (ShapedType::isStatic(offset) && view.offset != offset)
    return failAt(op,
                  "offset " + Twine(view.offset) + " does not fit the result");
  for (auto [given, stride] : llvm::zip(view.strides, strides))
    if (ShapedType::isStatic(stride) && given != stride)
      return failAt(op, "stride " + Twine(given) + " does not fit the result");
  return give(view);
}

static Results reinterpret(memref::ReinterpretCastOp op, ArrayRef<Datum> x) {
  Array view = x[0].getArray();
  Slice layout = Slice::get(op, x.drop_front());
  view.offset = layout.offsets.front();
  view.shape = layout.sizes;
  view.strides = layout.strides;
  return give(checkWithinStorage(op, std::move(view)));
}

static Results viewBytes(memref::ViewOp op, ArrayRef<Datum> x) {
  const Array &bytes = x[0].getArray();
  int64_t shift = x[1].getInteger();
  if (shift < 0 || shift > bytes.shape[0])
    return failAt(op, "offset " + Twine(shift) + " is outside the buffer");
  Array view(bytes.storage, op.getType().getElementType(),
             resolveShape(op.getType(), x.drop_front(2)));
  view.base = bytes.base + shift;
  return give(checkWithinStorage(op, std::move(view)));
}

static Data getMetadata(const Array &view) {
  Array base(view.storage, view.elementType, {});
  base.base = view.base;
  Data results = {base, makeIndex(view.offset)};
  for (int64_t number : llvm::concat<const int64_t>(view.shape, view.strides))
    results.push_back(makeIndex(number));
  return results;
}

//===----------------------------------------------------------------------===//
// Storage
//===----------------------------------------------------------------------===//

static Results reallocate(memref::ReallocOp op, ArrayRef<Datum> x) {
  Array old = x[0].getArray();
  Expected<Array> result = allocateBuffer(
      op, op.getType(), resolveShape(op.getType(), x.drop_front()));
  if (!result)
    return result.takeError();
  Array kept = *result;
  kept.shape = old.shape = std::min(old.shape, kept.shape);
  kept.copyFrom(old);
  return give(std::move(result));
}

static Results getGlobal(Machine &machine, memref::GetGlobalOp op) {
  auto global = machine.symbols.lookupNearestSymbolFrom<memref::GlobalOp>(
      op, op.getNameAttr());
  if (global.isExternal())
    return refuse(global, "@" + global.getName() + " has no value");
  Datum &buffer = machine.globals[global];
  if (buffer.isArray())
    return give(buffer);
  Results made =
      global.isUninitialized()
          ? give(allocateBuffer(op, op.getType(), op.getType().getShape()))
          : readConstant(global, global.getInitialValueAttr(), op.getType());
  if (made)
    buffer = made->front();
  return made;
}

/// Replaces an element with what `update` makes of it, and gives the old one.
static Results readAndModify(Operation *op, const Array &array,
                             ArrayRef<Datum> indices,
                             function_ref<Results(Bits)> update) {
  Index index = getIntegers(indices);
  Results old = loadElement(op, array, index);
  if (!old)
    return old;
  Results updated = update(old->front().bits);
  if (!updated)
    return updated;
  array.store(array.locate(index), updated->front().bits);
  return old;
}

static Results combine(memref::AtomicRMWOp op, Bits old, Bits given) {
  if (op.getKind() == arith::AtomicRMWKind::assign)
    return give(given);
  Formula formula = getFormula(stringifyEnum(op.getKind()), op.getType());
  return formula ? give(formula(old, given, given)) : refuse(op);
}

Results interpreter::runMemRefOp(Machine &machine, Operation *op, Operands x) {
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](memref::StoreOp) {
        return giveNone(storeElement(op, x[1].getArray(),
                                     getIntegers(x.drop_front(2)), x[0].bits));
      })
      .Case<memref::AllocOp, memref::AllocaOp>([&](auto op) {
        return give(
            allocateBuffer(op, op.getType(), resolveShape(op.getType(), x)));
      })
      .Case([&](memref::ReallocOp op) { return reallocate(op, x); })
      .Case([&](memref::GetGlobalOp op) { return getGlobal(machine, op); })
      .Case<memref::DeallocOp, memref::PrefetchOp>([](auto) { return Data(); })
      .Case([&](memref::AllocaScopeOp op) {
        return machine.run(op.getBodyRegion(), {});
      })
      .Case([&](memref::CopyOp) {
        return giveNone(copyInto(op, x[0].getArray(), x[1].getArray()));
      })
      .Case<memref::AssumeAlignmentOp, memref::DistinctObjectsOp,
            memref::MemorySpaceCastOp>([&](auto) { return takeAll(x); })
      .Case([&](memref::CastOp op) { return castLayout(op, x[0].getArray()); })
      .Case([&](memref::SubViewOp op) { return subview(op, x); })
      .Case([&](memref::ReinterpretCastOp op) { return reinterpret(op, x); })
      .Case([&](memref::ViewOp op) { return viewBytes(op, x); })
      .Case([&](memref::TransposeOp op) {
        Index order;
        for (unsigned axis : llvm::seq(op.getPermutation().getNumResults()))
          order.push_back(op.getPermutation().getDimPosition(axis));
        return give(x[0].getArray().permute(order));
      })
      .Case([&](memref::ExtractStridedMetadataOp) {
        return getMetadata(x[0].getArray());
      })
      .Case([&](memref::ExtractAlignedPointerAsIndexOp) {
        return give(
            makeIndex(reinterpret_cast<intptr_t>(x[0].getArray().base)));
      })
      .Case([&](memref::AtomicRMWOp op) {
        return readAndModify(
            op, x[1].getArray(), x.drop_front(2),
            [&](Bits old) { return combine(op, old, x[0].bits); });
      })
      .Case([&](memref::GenericAtomicRMWOp op) {
        return readAndModify(
            op, x[0].getArray(), x.drop_front(),
            [&](Bits old) { return machine.run(op.getAtomicBody(), {old}); });
      })
      .Default([&](Operation *) { return runShapedOp(op, x); });
}

//===----------------------------------------------------------------------===//
// Between tensors and buffers
//===----------------------------------------------------------------------===//

static Results materialize(bufferization::MaterializeInDestinationOp op,
                           ArrayRef<Datum> x) {
  if (op->getNumResults() == 0)
    return giveNone(copyInto(op, x[0].getArray(), x[1].getArray()));
  if (Error error = checkShape(op, x[0].getShape(), x[1].getShape()))
    return error;
  return give(x[0]);
}

/// Says for each retained buffer whether one that was to be freed is it.
static Data deallocate(bufferization::DeallocOp op, ArrayRef<Datum> x) {
  size_t count = op.getMemrefs().size();
  Data owned;
  for (const Datum &retained : x.drop_front(2 * count))
    owned.push_back(makeBool(llvm::any_of(llvm::seq(count), [&](size_t i) {
      return x[count + i].bits.isOne() &&
             x[i].getArray().base == retained.getArray().base;
    })));
  return owned;
}

Results interpreter::runBufferizationOp(Machine &, Operation *op, Operands x) {
  using namespace bufferization;
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](AllocTensorOp op) {
        if (op.getCopy())
          return give(x[0]);
        return give(
            allocateBuffer(op, op.getType(), resolveShape(op.getType(), x)));
      })
      .Case([&](ToTensorOp op) {
        return isEarlyTensor(op) ? give(x[0])
                                 : copyToResult(op, x[0].getArray());
      })
      .Case<CloneOp, ToBufferOp>(
          [&](auto) { return copyToResult(op, x[0].getArray()); })
      .Case([&](MaterializeInDestinationOp op) { return materialize(op, x); })
      .Case([&](DeallocOp op) { return deallocate(op, x); })
      .Case([](DeallocTensorOp) { return Data(); })
      .Default([](Operation *op) { return refuse(op); });
}
