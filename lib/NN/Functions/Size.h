//===- Size.h - An extent, which may be a symbol ----------------*- C++ -*-===//

#ifndef TOPOS_LIB_NN_FUNCTIONS_SIZE_H
#define TOPOS_LIB_NN_FUNCTIONS_SIZE_H

#include "Tape/Graph.h"

#include <optional>
#include <string>

namespace topos::nn {

/// A number, or one of the symbols of a graph. It converts to no integer, so
/// that a layer cannot take a symbol's code for a size.
class Size {
public:
  Size(int64_t number) : code(number) {}
  /// For an entry of a shape in the graph of `like`.
  Size(int64_t code, const TapeValue &like);

  /// What a shape or an attribute holds for it.
  int64_t getCode() const { return code; }
  std::optional<int64_t> getNumber() const {
    return symbols ? std::nullopt : std::optional(code);
  }
  bool isDynamic() const { return symbols != nullptr; }
  std::string str() const;

  /// Whether the two are equal for all sizes.
  bool operator==(Size other) const { return code == other.code; }
  bool operator!=(Size other) const { return code != other.code; }

  Size operator+(Size other) const;
  Size operator-(Size other) const;
  Size operator*(Size other) const;
  /// A number is rounded towards 0, and a symbol down.
  Size operator/(int64_t divisor) const;
  Size operator%(int64_t divisor) const {
    return *this - *this / divisor * divisor;
  }
  Size atMost(Size limit) const;
  Size atLeast(Size limit) const;

  /// As a value of `type` and rank 0, or as a number if it is one.
  TapeOperand toOperand(ElementType type) const;

  /// False if it is known to be above `limit`. What is not known is checked
  /// when the function runs, and fails with `message`.
  bool requireAtMost(Size limit, llvm::StringRef message) const;

private:
  Size(int64_t code, detail::Symbols *symbols)
      : code(code), symbols(detail::isSymbol(code) ? symbols : nullptr) {}

  template <typename OnNumbers>
  Size combine(llvm::StringRef step, Size other, OnNumbers onNumbers) const;

  int64_t code;
  detail::Symbols *symbols = nullptr;
};

/// Whether the two may turn out equal. The ops check those that are dynamic.
inline bool mayEqual(Size a, Size b) {
  return a == b || a.isDynamic() || b.isDynamic();
}

} // namespace topos::nn

#endif // TOPOS_LIB_NN_FUNCTIONS_SIZE_H
