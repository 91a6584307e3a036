//===- Datum.cpp - What an SSA value holds at run time --------------------===//

#include "Interpreter/Values/Datum.h"

#include "Interpreter/Values/Elements.h"
#include "Support/Memory.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Dialect/Ops.h"
#include "topos/Support/Interrupts.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/MathExtras.h"

#include <complex>
#include <cstring>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

unsigned interpreter::getBitWidth(Type type) {
  if (type.isIntOrFloat())
    return type.getIntOrFloatBitWidth();
  if (isa<IndexType, FunctionType>(type))
    return 64;
  if (auto complex = dyn_cast<ComplexType>(type))
    return 2 * getBitWidth(complex.getElementType());
  auto vector = dyn_cast<VectorType>(type);
  if (!vector || vector.isScalable())
    return 0;
  uint64_t width = getBitWidth(vector.getElementType());
  for (uint64_t extent : vector.getShape())
    width = llvm::SaturatingMultiply(width, extent);
  return width <= IntegerType::kMaxWidth ? width : 0;
}

Lanes interpreter::splitLanes(const APInt &bits, int64_t count) {
  unsigned width = bits.getBitWidth() / count;
  Lanes lanes;
  for (int64_t lane : llvm::seq(count))
    lanes.push_back(bits.extractBits(width, lane * width));
  return lanes;
}

APInt interpreter::joinLanes(ArrayRef<APInt> lanes) {
  unsigned width = lanes.front().getBitWidth();
  APInt bits(lanes.size() * width, 0);
  for (auto [position, lane] : llvm::enumerate(lanes))
    bits.insertBits(lane, position * width);
  return bits;
}

//===----------------------------------------------------------------------===//
// Arrays
//===----------------------------------------------------------------------===//

static unsigned getStorageBytes(Type elementType) {
  return llvm::PowerOf2Ceil(llvm::divideCeil(getBitWidth(elementType), 8));
}

Index interpreter::getRowMajorStrides(ArrayRef<int64_t> shape) {
  Index strides(shape.size());
  uint64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    strides[axis] = static_cast<int64_t>(stride);
  return strides;
}

Array::Array(Tensor storage, Type elementType, ArrayRef<int64_t> shape)
    : storage(std::move(storage)),
      base(static_cast<char *>(this->storage.getData())),
      elementType(elementType), elementBits(getBitWidth(elementType)),
      elementBytes(getStorageBytes(elementType)), shape(shape),
      strides(getRowMajorStrides(shape)) {}

Expected<Array> Array::allocate(Operation *op, Type elementType,
                                ArrayRef<int64_t> shape) {
  if (Error error = checkNotNegative(op, "size", shape))
    return error;
  // Elements that the host does not know are kept as bytes.
  std::optional<ElementType> known = toElementType(elementType);
  int64_t count = known ? 1 : getStorageBytes(elementType);
  for (int64_t extent : shape)
    if (llvm::MulOverflow(count, extent, count))
      return failAt(op, "needs over 2^63 bytes");
  Expected<Tensor> storage =
      Tensor::allocate({known.value_or(ElementType::U8), count});
  if (!storage)
    return outOfMemory(toString(failAt(op, toString(storage.takeError()))));
  std::memset(storage->getData(), known == ElementType::I1 ? 1 : 0xff,
              storage->getByteSize());
  return Array(std::move(*storage), elementType, shape);
}

Expected<Array> Array::clone(Operation *op) const {
  Expected<Array> result = allocate(op, elementType, shape);
  if (result)
    result->copyFrom(*this);
  return result;
}

int64_t Array::getCapacity() const {
  char *end = static_cast<char *>(storage.getData()) + storage.getByteSize();
  return (end - base) / elementBytes;
}

Expected<int64_t> Array::locate(Operation *op, ArrayRef<int64_t> index) const {
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (Error error = checkIndex(op, index[axis], axis, extent))
      return error;
  return locate(index);
}

APInt Array::loadWide(const char *element) const {
  SmallVector<uint64_t> words(elementBytes / sizeof(uint64_t));
  std::memcpy(words.data(), element, elementBytes);
  return {elementBits, words};
}

void Array::fill(const APInt &bits) const {
  for (Odometer index(shape); index; ++index)
    store(locate(*index), bits);
}

void Array::copyFrom(const Array &source) const {
  auto isDense = [](const Array &array) {
    return array.strides == getRowMajorStrides(array.shape);
  };
  auto move = [&](int64_t to, int64_t from, int64_t count) {
    std::memmove(base + to * elementBytes, source.base + from * elementBytes,
                 count * elementBytes);
  };
  if (getNumElements() != 0 && isDense(*this) && isDense(source))
    return move(offset, source.offset, getNumElements());

  // Where the last axes agree, the odometers count only whole lines.
  bool hasLines = getRank() != 0 && source.getRank() != 0 &&
                  shape.back() == source.shape.back();
  int64_t length = hasLines ? shape.back() : 1, copied = 0;
  int64_t toStep = hasLines ? strides.back() : 0;
  int64_t fromStep = hasLines ? source.strides.back() : 0;
  Odometer to(ArrayRef(shape).drop_back(hasLines));
  Odometer from(ArrayRef(source.shape).drop_back(hasLines));
  for (; to && length != 0; ++to, ++from) {
    int64_t toStart = locate(*to), fromStart = source.locate(*from);
    for (int64_t i = 0; i < length; ++i) {
      if (isInterruptedAt(copied++))
        return;
      move(toStart + i * toStep, fromStart + i * fromStep, 1);
    }
  }
}

Array Array::slice(int64_t axis, int64_t start, int64_t size,
                   int64_t step) const {
  Array view = *this;
  view.offset = advance(offset, strides[axis], start);
  view.shape[axis] = size;
  view.strides[axis] = advance(0, strides[axis], step);
  return view;
}

Array Array::permute(ArrayRef<int64_t> order) const {
  Array view = *this;
  applyPermutationToVector(view.shape, order);
  applyPermutationToVector(view.strides, order);
  return view;
}

//===----------------------------------------------------------------------===//
// Data
//===----------------------------------------------------------------------===//

std::optional<TensorSpec> interpreter::getHostSpec(Type type) {
  if (auto selection = dyn_cast<SelectionType>(type))
    return TensorSpec(ElementType::I64, selection.getCount());
  if (auto buffer = dyn_cast<MemRefType>(type);
      buffer && buffer.getLayout().isIdentity())
    type = RankedTensorType::get(buffer.getShape(), buffer.getElementType());
  return toTensorSpec(type);
}

Datum Datum::fromTensor(Tensor tensor, Type type) {
  Index shape(tensor.getShape());
  if (isa<SelectionType>(type))
    return Array(std::move(tensor), IndexType::get(type.getContext()), shape);
  if (isArrayType(type))
    return Array(std::move(tensor), getElementTypeOrSelf(type), shape);
  return readBits(tensor, 0);
}

Expected<Tensor> Datum::takeTensor(Operation *op, Type type) {
  std::optional<ElementType> element =
      toElementType(array ? array->elementType : type);
  if (!element)
    return refuse(op, "has a value whose type no host tensor has");
  if (!array)
    return Tensor::copyOf({*element, {}}, bits.getRawData(),
                          getByteWidth(*element));
  Expected<Array> dense =
      isa<BaseMemRefType>(type) ? array->clone(op) : Expected<Array>(*array);
  release();
  if (!dense)
    return dense.takeError();
  return dense->storage.reshape(dense->shape);
}

Error Datum::makeWritable(Operation *op) {
  if (array.use_count() == 1 && array->storage.isUnique())
    return Error::success();
  return array->clone(op).moveInto(*this);
}

Index interpreter::getIntegers(ArrayRef<Datum> values) {
  return llvm::map_to_vector<6>(
      values, [](const Datum &value) { return value.getInteger(); });
}

Index interpreter::resolve(ArrayRef<int64_t> numbers, ArrayRef<Datum> &values) {
  Index resolved(numbers);
  for (int64_t &number : resolved)
    if (ShapedType::isDynamic(number))
      number = values.consume_front().getInteger();
  return resolved;
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

static APInt toBits(const APInt &integer) { return integer; }
static APInt toBits(const APFloat &number) { return number.bitcastToAPInt(); }
template <typename T>
static APInt toBits(const std::complex<T> &number) {
  return joinLanes({toBits(number.real()), toBits(number.imag())});
}

/// Stores the elements in `array`, if they can be read as `T`.
template <typename T>
static bool readElementsAs(ElementsAttr elements, const Array &array) {
  auto values = elements.tryGetValues<T>();
  if (!values)
    return false;
  int64_t position = 0;
  if (elements.isSplat() && !elements.empty())
    array.fill(toBits(*values->begin()));
  else
    for (T value : *values)
      array.store(position++, toBits(value));
  return true;
}

static Error readElements(Operation *op, ElementsAttr elements,
                          const Array &array) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements)) {
    ArrayRef<char> bytes = resource.getData();
    if (bytes.size() != array.storage.getByteSize())
      return failAt(op, "needs a resource of " +
                            Twine(array.storage.getByteSize()) +
                            " bytes, but has " + Twine(bytes.size()));
    llvm::copy(bytes, array.base);
    return Error::success();
  }
  if (isa<FloatType>(array.elementType)
          ? readElementsAs<APFloat>(elements, array)
          : readElementsAs<APInt>(elements, array) ||
                readElementsAs<std::complex<APFloat>>(elements, array) ||
                readElementsAs<std::complex<APInt>>(elements, array))
    return Error::success();
  return refuse(op);
}

static std::optional<APInt> readScalar(Attribute value) {
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return integer.getValue();
  if (auto number = dyn_cast<FloatAttr>(value))
    return toBits(number.getValue());
  if (auto number = dyn_cast<complex::NumberAttr>(value))
    return joinLanes({toBits(number.getReal()), toBits(number.getImag())});
  auto parts = dyn_cast<ArrayAttr>(value);
  if (!parts || parts.size() != 2)
    return std::nullopt;
  std::optional<APInt> real = readScalar(parts[0]), imag = readScalar(parts[1]);
  if (!real || !imag)
    return std::nullopt;
  return joinLanes({*real, *imag});
}

Results interpreter::readConstant(Operation *op, Attribute value, Type type) {
  if (std::optional<APInt> bits = readScalar(value))
    return give(*bits);
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements)
    return refuse(op);
  Expected<Array> array = Array::allocate(op, elements.getElementType(),
                                          elements.getShapedType().getShape());
  if (!array)
    return array.takeError();
  if (Error error = readElements(op, elements, *array))
    return error;
  if (isArrayType(type))
    return give(std::move(array));
  Lanes lanes;
  for (int64_t lane : llvm::seq(array->getNumElements()))
    lanes.push_back(array->load(lane));
  return give(joinLanes(lanes));
}
