//===- Text.cpp - Tensors written inline ----------------------------------===//

#include "Tensor/Storage.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/APInt.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

using namespace llvm;
using namespace topos;

static const fltSemantics &getSemantics(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return APFloat::IEEEhalf();
  case ElementType::BF16:
    return APFloat::BFloat();
  case ElementType::F32:
    return APFloat::IEEEsingle();
  default:
    return APFloat::IEEEdouble();
  }
}

static Error wrongValue(StringRef text, StringRef problem, ElementType type) {
  return createStringError(quote(text) + " is " + problem + " " +
                           stringifyElementType(type));
}

/// This and the next return the element's bits.
static Expected<uint64_t> parseFloat(StringRef text, ElementType type) {
  const fltSemantics &semantics = getSemantics(type);
  StringRef magnitude = text;
  bool negative = !magnitude.consume_front("+") && magnitude.consume_front("-");

  APFloat value(semantics);
  if (magnitude.equals_insensitive("nan")) {
    value = APFloat::getQNaN(semantics, negative);
  } else if (magnitude.equals_insensitive("inf") ||
             magnitude.equals_insensitive("infinity")) {
    value = APFloat::getInf(semantics, negative);
  } else {
    // APFloat alone would take "1e" and "e5" for numbers.
    double ignored = 0;
    if (!to_float(text, ignored) || text.empty() ||
        text.size() > 4096) // Beyond this APFloat overruns a table.
      return wrongValue(text, "not a value of", type);
    Expected<APFloat::opStatus> status =
        value.convertFromString(text, APFloat::rmNearestTiesToEven);
    if (errorToBool(status.takeError()))
      return wrongValue(text, "not a value of", type);
    if (*status & APFloat::opOverflow)
      return wrongValue(text, "out of range for", type);
  }
  return value.bitcastToAPInt().getZExtValue();
}

static Expected<uint64_t> parseInteger(StringRef text, ElementType type) {
  if (type == ElementType::I1) {
    if (text == "1" || text.equals_insensitive("true"))
      return 1;
    if (text == "0" || text.equals_insensitive("false"))
      return 0;
    return wrongValue(text, "not a value of", type);
  }

  StringRef digits = text;
  bool negative = !digits.consume_front("+") && digits.consume_front("-");
  if (digits.empty() || !all_of(digits, isDigit))
    return wrongValue(text, "not a value of", type);
  uint64_t bits = 8 * getByteWidth(type);
  uint64_t largest = negative ? 0 : maxUIntN(bits);
  if (!isUnsigned(type))
    largest = maxUIntN(bits - 1) + negative;
  uint64_t magnitude = 0;
  if (digits.getAsInteger(10, magnitude) || magnitude > largest)
    return wrongValue(text, "out of range for", type);
  return negative ? -magnitude : magnitude;
}

Expected<TensorSpec> topos::parseTensorSpec(StringRef text) {
  TensorSpec spec;
  StringRef rest = text.trim();
  while (!rest.empty() && isDigit(rest.front()))
    if (rest.consumeInteger(10, spec.shape.emplace_back()) ||
        !rest.consume_front("x"))
      return createStringError(quote(text) + " is not a type such as 2x3xf32");

  std::optional<ElementType> type =
      rest == "index" ? ElementType::I64 : symbolizeElementType(rest);
  if (!type)
    return createStringError(
        quote(rest) + " is not an element type; there are f16, bf16, f32, f64, "
                      "i1, i8 to i64, ui8 to ui64 and index");
  spec.elementType = *type;
  if (Error error = spec.computeByteSize().takeError())
    return error;
  return spec;
}

Expected<Tensor> topos::parseTensor(StringRef text) {
  auto [type, list] = text.split('=');
  Expected<TensorSpec> spec = parseTensorSpec(type);
  if (!spec)
    return spec.takeError();
  SmallVector<StringRef> values;
  if (!list.trim().empty())
    list.split(values, ',');
  size_t count = product_of(spec->shape);
  if (values.size() != count && values.size() != 1)
    return createStringError(spec->str() + " needs " + Twine(count) +
                             (count == 1 ? " value" : " values or one") +
                             " after '=', not " + Twine(values.size()));

  auto parseElement = isFloat(spec->elementType) ? parseFloat : parseInteger;
  SmallVector<uint64_t> elements;
  for (StringRef value : values)
    if (Error error = parseElement(value.trim(), spec->elementType)
                          .moveInto(elements.emplace_back()))
      return error;
  Expected<Tensor> tensor = Tensor::allocate(*spec);
  if (!tensor)
    return tensor;
  size_t width = getByteWidth(spec->elementType);
  auto *data = static_cast<char *>(tensor->getData());
  size_t filled = std::min(count, elements.size());
  for (size_t i = 0; i < filled; ++i)
    std::memcpy(data + i * width, &elements[i], width);
  // A splat doubles until it is full.
  for (; filled < count; filled *= 2)
    std::memcpy(data + filled * width, data,
                std::min(filled, count - filled) * width);
  return tensor;
}

static void printFloat(raw_ostream &stream, const Tensor &tensor,
                       int64_t position) {
  double value = tensor.getAsDouble(position);
  if (std::isnan(value)) {
    stream << "nan";
    return;
  }
  std::array<char, 32> buffer;
  auto format = [&](auto... arguments) {
    char *end = std::to_chars(buffer.begin(), buffer.end(), arguments...).ptr;
    return StringRef(buffer.data(), end - buffer.data());
  };

  ElementType type = tensor.getElementType();
  if (type == ElementType::F64) {
    stream << format(value);
    return;
  }
  // The standard library cannot shorten 16-bit floats. Whole numbers stay
  // whole: 4096 reads better than 4100, which is the same bf16.
  if (type != ElementType::F32 && value != std::trunc(value)) {
    for (int digits = 1; digits < 5; ++digits) {
      StringRef text = format(value, std::chars_format::general, digits);
      if (APFloat(getSemantics(type), text).convertToDouble() == value) {
        stream << text;
        return;
      }
    }
  }
  stream << format(static_cast<float>(value));
}

raw_ostream &topos::operator<<(raw_ostream &stream, const Tensor &tensor) {
  ElementType type = tensor.getElementType();
  stream << tensor.getSpec().str() << '=';
  for (int64_t i = 0; i < tensor.getNumElements(); ++i) {
    if (i != 0)
      stream << ',';
    if (isFloat(type))
      printFloat(stream, tensor, i);
    else if (type == ElementType::I64)
      stream << tensor.getValues<int64_t>()[i];
    else if (type == ElementType::U64)
      stream << tensor.getValues<uint64_t>()[i];
    else
      stream << static_cast<int64_t>(tensor.getAsDouble(i));
  }
  return stream;
}
