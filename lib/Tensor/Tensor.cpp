//===- Tensor.cpp - Tensors in host memory --------------------------------===//

#include "topos/Tensor/Tensor.h"
#include "Support/Memory.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

using namespace llvm;
using namespace topos;

/// Indexed by ElementType.
static constexpr std::array<StringLiteral, 13> kNames = {
    "f16", "bf16", "f32", "f64",  "i1",   "i8",  "i16",
    "i32", "i64",  "ui8", "ui16", "ui32", "ui64"};
static constexpr std::array<size_t, 13> kWidths = {2, 2, 4, 8, 1, 1, 2,
                                                   4, 8, 1, 2, 4, 8};

size_t topos::getByteWidth(ElementType type) {
  return kWidths[static_cast<size_t>(type)];
}

StringRef topos::stringifyElementType(ElementType type) {
  return kNames[static_cast<size_t>(type)];
}

std::optional<ElementType> topos::symbolizeElementType(StringRef name) {
  for (auto [index, known] : enumerate(kNames))
    if (known == name)
      return static_cast<ElementType>(index);
  return std::nullopt;
}

bool TensorSpec::isStatic() const { return !is_contained(shape, kDynamic); }

bool TensorSpec::accepts(const TensorSpec &other) const {
  return elementType == other.elementType &&
         equal(shape, other.shape, [](int64_t wanted, int64_t given) {
           return wanted == kDynamic || wanted == given;
         });
}

Expected<size_t> TensorSpec::computeByteSize() const {
  if (shape.size() > kMaxRank)
    return createStringError("rank " + Twine(shape.size()) +
                             " is above the limit of " + Twine(kMaxRank));
  auto bytes = static_cast<int64_t>(getByteWidth(elementType));
  for (int64_t extent : shape) {
    if (extent < 0)
      return createStringError(str() + " has a negative or unknown extent");
    if (MulOverflow(bytes, extent, bytes))
      return outOfMemory(str() + " is too large: over 2^63 bytes");
  }
  return bytes;
}

std::string TensorSpec::str() const {
  std::string text;
  for (int64_t extent : shape)
    text += (extent == kDynamic ? "?" : std::to_string(extent)) + "x";
  return text + stringifyElementType(elementType).str();
}

static void *allocateStorage(size_t bytes) {
  size_t size = alignTo(std::max<size_t>(bytes, 1), Tensor::kAlignment);
  void *data = std::aligned_alloc(Tensor::kAlignment, size);
  if (data)
    preferHugePages(data, size);
  return data;
}

Tensor::Tensor(TensorSpec spec, std::shared_ptr<void> storage)
    : spec(std::move(spec)), numElements(product_of(this->spec.shape)),
      storage(std::move(storage)) {}

Expected<Tensor> Tensor::allocate(TensorSpec spec) {
  Expected<size_t> bytes = spec.computeByteSize();
  if (!bytes)
    return bytes.takeError();
  void *data = allocateStorage(*bytes);
  if (!data)
    return outOfMemory("cannot allocate " + Twine(*bytes) + " bytes for " +
                       spec.str());
  return Tensor(std::move(spec), std::shared_ptr<void>(data, std::free));
}

Expected<Tensor> Tensor::zeros(TensorSpec spec) {
  Expected<Tensor> tensor = allocate(std::move(spec));
  if (tensor)
    std::memset(tensor->getData(), 0, tensor->getByteSize());
  return tensor;
}

Expected<Tensor> Tensor::clone() const {
  return copyOf(spec, getData(), getByteSize());
}

Expected<Tensor> Tensor::copyOf(TensorSpec spec, const void *data,
                                size_t byteSize) {
  Expected<size_t> needed = spec.computeByteSize();
  if (!needed)
    return needed.takeError();
  if (*needed != byteSize)
    return createStringError(spec.str() + " takes " + Twine(*needed) +
                             " bytes, but " + Twine(byteSize) + " were given");
  Expected<Tensor> tensor = allocate(std::move(spec));
  if (tensor && byteSize != 0)
    std::memcpy(tensor->getData(), data, byteSize);
  return tensor;
}

Tensor Tensor::borrow(TensorSpec spec, void *data,
                      const std::shared_ptr<void> &owner) {
  assert(spec.isStatic() && "a tensor's extents are known");
  return {std::move(spec), std::shared_ptr<void>(owner, data)};
}

Tensor Tensor::reshape(ArrayRef<int64_t> shape) const {
  assert(product_of(shape) == numElements && "the volume must not change");
  return {{spec.elementType, shape}, storage};
}

double Tensor::getAsDouble(int64_t position) const {
  switch (spec.elementType) {
  case ElementType::F16:
    return APFloat(APFloat::IEEEhalf(),
                   APInt(16, getValues<uint16_t>()[position]))
        .convertToDouble();
  case ElementType::BF16:
    return bit_cast<float>(uint32_t{getValues<uint16_t>()[position]} << 16);
  case ElementType::F32:
    return getValues<float>()[position];
  case ElementType::F64:
    return getValues<double>()[position];
  case ElementType::I8:
    return getValues<int8_t>()[position];
  case ElementType::I16:
    return getValues<int16_t>()[position];
  case ElementType::I32:
    return getValues<int32_t>()[position];
  case ElementType::I64:
    return static_cast<double>(getValues<int64_t>()[position]);
  case ElementType::I1:
  case ElementType::U8:
    return getValues<uint8_t>()[position];
  case ElementType::U16:
    return getValues<uint16_t>()[position];
  case ElementType::U32:
    return getValues<uint32_t>()[position];
  case ElementType::U64:
    return static_cast<double>(getValues<uint64_t>()[position]);
  }
  llvm_unreachable("unknown element type");
}
