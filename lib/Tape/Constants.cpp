//===- Constants.cpp - The leaves of a tape -------------------------------===//

#include "Tape/Constants.h"

#include "Tensor/BuiltinTypes.h"
#include "topos/Dialect/Ops.h"

#include "llvm/ADT/APSInt.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;
using llvm::Expected;

/// What the leaves of one tape may leave in its context.
static constexpr size_t kBudgetBytes = 1 << 20;
/// Roughly what an attribute takes besides its elements.
static constexpr size_t kAttributeBytes = 64;

static void release(DenseResourceElementsHandle handle) {
  handle.getResource()->setBlob(AsmResourceBlob());
}

Constants::~Constants() { llvm::for_each(used, release); }

bool Constants::spend(size_t bytes) {
  if (spentBytes + bytes + kAttributeBytes > kBudgetBytes)
    return false;
  spentBytes += bytes + kAttributeBytes;
  return true;
}

static Expected<Value> recordLeaf(Recorder &recorder, ElementsAttr value,
                                  Location location) {
  return recorder.record(LeafOp::getOperationName(), {}, {{"value", value}},
                         location);
}

Expected<Value> Constants::record(Recorder &recorder, const Tensor &tensor,
                                  Location location) {
  if (tensor.getNumElements() == 0 || spend(tensor.getByteSize()))
    return recorder.recordLeaf(tensor, location);

  Expected<Tensor> copy = tensor.clone();
  if (!copy)
    return copy.takeError();
  MLIRContext *context = recorder.getContext();
  DenseResourceElementsHandle handle =
      spare.empty()
          ? DenseResourceElementsHandle::getManagerInterface(context).insert(
                "leaf" + std::to_string(used.size()))
          : spare.pop_back_val();
  handle.getResource()->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
      {static_cast<const char *>(copy->getData()), copy->getByteSize()},
      Tensor::kAlignment, [owner = *copy](void *, size_t, size_t) {}));
  used.push_back(handle);
  resourceBytes += copy->getByteSize();
  return recordLeaf(recorder,
                    DenseResourceElementsAttr::get(
                        toBuiltinType(tensor.getSpec(), context), handle),
                    location);
}

/// The bits of `number` as an `element`.
static Expected<APInt> encode(double number, Type element) {
  APFloat value(number);
  bool isExact = false;
  if (auto type = dyn_cast<FloatType>(element)) {
    value.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                  &isExact);
    return value.bitcastToAPInt();
  }
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  APSInt integer(width, element.isUnsignedInteger() || width == 1);
  if (value.convertToInteger(integer, APFloat::rmTowardZero, &isExact) !=
      APFloat::opOK)
    return llvm::createStringError(
        llvm::formatv("{0} is not a value of {1}", number, element));
  return integer;
}

static Expected<Tensor> toScalar(const APInt &bits, Type element) {
  Expected<Tensor> scalar = Tensor::allocate(*toTensorSpec(element));
  if (scalar)
    llvm::StoreIntToMemory(bits, static_cast<uint8_t *>(scalar->getData()),
                           scalar->getByteSize());
  return scalar;
}

Expected<Value> Constants::recordSplat(Recorder &recorder, Type type,
                                       double number, Location location) {
  auto tensor = dyn_cast_if_present<RankedTensorType>(type);
  if (!tensor || !toTensorSpec(tensor))
    return llvm::createStringError("a number needs a tensor to take its type");
  Type element = tensor.getElementType();
  Expected<APInt> bits = encode(number, element);
  if (!bits)
    return bits.takeError();
  if (auto floating = dyn_cast<FloatType>(element); spend(/*bytes=*/0))
    return recordLeaf(
        recorder,
        floating ? DenseElementsAttr::get(
                       tensor, APFloat(floating.getFloatSemantics(), *bits))
                 : DenseElementsAttr::get(tensor, *bits),
        location);

  Expected<Tensor> scalar = toScalar(*bits, element);
  if (!scalar)
    return scalar.takeError();
  Expected<Value> leaf = record(recorder, *scalar, location);
  if (!leaf || tensor.getRank() == 0)
    return leaf;
  OpBuilder builder = recorder.getBuilder();
  return BroadcastOp::create(builder, location, *leaf, tensor.getShape());
}

void Constants::releaseUnused(Block &block) {
  DenseSet<const void *> needed;
  for (LeafOp leaf : block.getOps<LeafOp>())
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(leaf.getValue()))
      needed.insert(resource.getRawHandle().getResource());
  llvm::erase_if(used, [&](DenseResourceElementsHandle handle) {
    if (needed.contains(handle.getResource()))
      return false;
    resourceBytes -= handle.getBlob()->getData().size();
    release(handle);
    spare.push_back(handle);
    return true;
  });
}

Expected<Tensor> topos::detail::readLeaf(ElementsAttr value) {
  TensorSpec spec = *toTensorSpec(value.getType());
  auto view = [&](ArrayRef<char> bytes) {
    return Tensor::borrow(spec, const_cast<char *>(bytes.data()));
  };
  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (!dense)
    return view(cast<DenseResourceElementsAttr>(value).getData());
  if (dense.isSplat())
    spec.shape.clear();
  // An attribute packs an i1 into a bit, where a tensor gives it a byte.
  if (spec.elementType != ElementType::I1)
    return view(dense.getRawData());
  Expected<Tensor> flags = Tensor::allocate(spec);
  if (flags)
    std::copy_n(dense.value_begin<bool>(), flags->getNumElements(),
                flags->getValues<bool>().begin());
  return flags;
}

ElementsAttr topos::detail::detachFromTape(ElementsAttr value) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource || resource.getData().empty())
    return value;
  return toElementsAttr(cantFail(readLeaf(value)), value.getContext());
}
