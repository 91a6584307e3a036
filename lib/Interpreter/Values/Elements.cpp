//===- Elements.cpp - Reading, writing and converting elements ------------===//

#include "Interpreter/Values/Elements.h"
#include "topos/Support/Interrupts.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;
using llvm::Error;
using llvm::Expected;

static unsigned getBitWidth(ElementType type) {
  return type == ElementType::I1 ? 1 : 8 * getByteWidth(type);
}

template <typename Function>
static auto withBits(const Tensor &tensor, int64_t position,
                     Function function) {
  switch (getByteWidth(tensor.getElementType())) {
  case 1:
    return function(tensor.getValues<uint8_t>()[position]);
  case 2:
    return function(tensor.getValues<uint16_t>()[position]);
  case 4:
    return function(tensor.getValues<uint32_t>()[position]);
  default:
    return function(tensor.getValues<uint64_t>()[position]);
  }
}

APInt interpreter::readBits(const Tensor &tensor, int64_t position) {
  return {getBitWidth(tensor.getElementType()),
          withBits(tensor, position, [](uint64_t bits) { return bits; }),
          /*isSigned=*/false, /*implicitTrunc=*/true};
}

void interpreter::writeBits(const Tensor &tensor, int64_t position,
                            uint64_t bits) {
  if (tensor.getElementType() == ElementType::I1)
    bits &= 1;
  withBits(tensor, position, [&](auto &element) { element = bits; });
}

int64_t interpreter::readInteger(const Tensor &tensor, int64_t position) {
  APInt bits = readBits(tensor, position);
  if (isUnsigned(tensor.getElementType()) || bits.getBitWidth() == 1)
    return static_cast<int64_t>(bits.getZExtValue());
  return bits.getSExtValue();
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

/// Rounds an element of any type to `T` in one step.
template <typename T>
static T readAs(const Tensor &tensor, int64_t position) {
  if (isFloat(tensor.getElementType()))
    return static_cast<T>(tensor.getAsDouble(position));
  int64_t integer = readInteger(tensor, position);
  if (isUnsigned(tensor.getElementType()))
    return static_cast<T>(static_cast<uint64_t>(integer));
  return static_cast<T>(integer);
}

static uint64_t roundToBFloat(float value) {
  auto bits = llvm::bit_cast<uint32_t>(value);
  uint32_t kept = bits >> 16, dropped = bits & 0xffff;
  if (std::isnan(value))
    return kept | 0x40;
  bool roundsUp = dropped > 0x8000 || (dropped == 0x8000 && kept % 2 == 1);
  return roundsUp ? kept + 1 : kept;
}

static uint64_t roundToHalf(float value) {
  APFloat number(value);
  bool losesInfo = false;
  number.convert(APFloat::IEEEhalf(), APFloat::rmNearestTiesToEven, &losesInfo);
  return number.bitcastToAPInt().getZExtValue();
}

static uint64_t saturate(double value, ElementType type) {
  auto width = static_cast<int>(getBitWidth(type));
  if (std::isnan(value))
    return 0;
  if (isUnsigned(type)) {
    if (value >= std::ldexp(1, width))
      return llvm::maxUIntN(width);
    return value > 0 ? static_cast<uint64_t>(value) : 0;
  }
  if (std::abs(value) < std::ldexp(1, width - 1))
    return static_cast<int64_t>(value);
  return value > 0 ? llvm::maxIntN(width) : llvm::minIntN(width);
}

static uint64_t convertElement(const Tensor &input, int64_t i, ElementType to) {
  switch (to) {
  case ElementType::F16:
    return roundToHalf(readAs<float>(input, i));
  case ElementType::BF16:
    return roundToBFloat(readAs<float>(input, i));
  case ElementType::F32:
    return llvm::bit_cast<uint32_t>(readAs<float>(input, i));
  case ElementType::F64:
    return llvm::bit_cast<uint64_t>(readAs<double>(input, i));
  case ElementType::I1:
    return readAs<double>(input, i) != 0;
  default:
    if (isFloat(input.getElementType()))
      return saturate(input.getAsDouble(i), to);
    return readInteger(input, i);
  }
}

void interpreter::convertElements(const Tensor &input, const Tensor &result) {
  for (int64_t i = 0; i < result.getNumElements() && !isInterruptedAt(i); ++i)
    writeBits(result, i, convertElement(input, i, result.getElementType()));
}

static bool isNarrowFloat(const Tensor &tensor) {
  return tensor.getElementType() == ElementType::F16 ||
         tensor.getElementType() == ElementType::BF16;
}

/// An uninitialized f32 twin of a 16-bit float tensor, or else the tensor.
static Expected<Tensor> getWideTwin(const Tensor &tensor) {
  if (!isNarrowFloat(tensor))
    return tensor;
  return Tensor::allocate({ElementType::F32, tensor.getShape()});
}

Error interpreter::computeWide(
    ArrayRef<Tensor> operands, const Tensor &result,
    function_ref<Error(ArrayRef<Tensor>, const Tensor &)> compute) {
  SmallVector<Tensor, 3> wideOperands(operands.size());
  for (auto [operand, wide] : llvm::zip_equal(operands, wideOperands)) {
    if (Error error = getWideTwin(operand).moveInto(wide))
      return error;
    if (isNarrowFloat(operand))
      convertElements(operand, wide);
  }
  Expected<Tensor> wideResult = getWideTwin(result);
  if (!wideResult)
    return wideResult.takeError();
  if (Error error = compute(wideOperands, *wideResult))
    return error;
  if (isNarrowFloat(result))
    convertElements(*wideResult, result);
  return Error::success();
}
