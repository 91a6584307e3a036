//===- Size.cpp - An extent, which may be a symbol ------------------------===//

#include "NN/Functions/Size.h"

#include <functional>

using namespace topos;
using namespace topos::nn;

Size::Size(int64_t code, const TapeValue &like)
    : Size(code, like ? detail::Graph::of(like)->getSymbols() : nullptr) {}

std::string Size::str() const {
  return symbols ? symbols->format(code) : std::to_string(code);
}

template <typename OnNumbers>
Size Size::combine(llvm::StringRef step, Size other,
                   OnNumbers onNumbers) const {
  if (detail::Symbols *known = symbols ? symbols : other.symbols)
    return {known->compute(step, code, other.code), known};
  return onNumbers(code, other.code);
}

Size Size::operator+(Size other) const {
  return combine("+", other, std::plus());
}
Size Size::operator-(Size other) const {
  return combine("-", other, std::minus());
}
Size Size::operator*(Size other) const {
  return combine("*", other, std::multiplies());
}
Size Size::operator/(int64_t divisor) const {
  return combine("/", divisor, std::divides());
}
Size Size::atMost(Size limit) const {
  return combine("min", limit, [](auto a, auto b) { return std::min(a, b); });
}
Size Size::atLeast(Size limit) const {
  return combine("max", limit, [](auto a, auto b) { return std::max(a, b); });
}

TapeOperand Size::toOperand(ElementType type) const {
  if (!symbols)
    return static_cast<double>(code);
  TapeValue value = symbols->recordValue(code);
  return type == value.getElementType() ? value : value.convert(type);
}

bool Size::requireAtMost(Size limit, llvm::StringRef message) const {
  detail::Symbols *known = symbols ? symbols : limit.symbols;
  if (!known)
    return code <= limit.code;
  known->requireAtMost(code, limit.code, message);
  return true;
}
