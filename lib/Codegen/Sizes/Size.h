//===- Size.h - Extents and strides that hold run-time values ---*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SIZES_SIZE_H
#define TOPOS_LIB_CODEGEN_SIZES_SIZE_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <optional>

namespace mlir {
class OpBuilder;
} // namespace mlir

namespace topos::kernel {

/// A polynomial in symbols, which are extents that are known only at run time.
/// Its arithmetic wraps around, like that of an index.
///
/// Sizes that compare equal are so on every run, and others may be on some. For
/// the same reason there is no `<`. What must hold is asked of `isLess`, and a
/// choice between right alternatives goes by the `estimate`.
class Size {
public:
  struct Term {
    int64_t factor;
    /// In no order, and each as often as its power.
    llvm::SmallVector<mlir::Value, 2> symbols;
  };

  Size(int64_t constant = 0) : constant(constant) {}
  explicit Size(Term term) { add(std::move(term)); }
  /// The extent that `index` holds. Constants and the products that
  /// `materialize` makes are seen through, and any other value is a symbol.
  static Size of(mlir::OpFoldResult index);

  bool isStatic() const { return terms.empty(); }
  /// The value of a size that is known to be static.
  int64_t getStatic() const;
  /// The value if each symbol is a usual extent.
  int64_t estimate() const { return isStatic() ? constant : estimateTerms(); }

  int64_t getConstantTerm() const { return constant; }
  llvm::ArrayRef<Term> getSymbolicTerms() const { return terms; }
  /// The symbol, if this is nothing more.
  mlir::Value getAsSymbol() const;

  /// The sum of the terms that are positive.
  Size getPositivePart() const;
  /// The absolute value if all terms have one sign, and else more than that.
  Size getMagnitude() const { return getPositivePart() * 2 - *this; }

  /// Divides each term, rounding towards zero. `divisor` must be a single term.
  Size getQuotient(const Size &divisor) const;
  /// The quotient, if it is exact on every run.
  std::optional<Size> divide(const Size &divisor) const;

  Size substitute(llvm::function_ref<Size(mlir::Value)> replace) const;
  mlir::Value materialize(mlir::OpBuilder &builder, mlir::Location loc) const;

  Size &operator+=(const Size &other);
  Size &operator*=(const Size &other);
  Size &operator-=(const Size &other) { return *this += -other; }
  Size operator-() const { return *this * -1; }
  friend Size operator+(Size a, const Size &b) { return std::move(a += b); }
  friend Size operator-(Size a, const Size &b) { return std::move(a -= b); }
  friend Size operator*(Size a, const Size &b) { return std::move(a *= b); }

  friend bool operator==(const Size &a, const Size &b) {
    return a.constant == b.constant && a.terms.size() == b.terms.size() &&
           (a.isStatic() || (a - b).isStatic());
  }
  friend bool operator!=(const Size &a, const Size &b) { return !(a == b); }

private:
  void add(Term term);
  int64_t estimateTerms() const;

  int64_t constant = 0;
  llvm::SmallVector<Term, 0> terms;
};

using Sizes = llvm::SmallVector<Size, 6>;

/// Whether `a < b` wherever no symbol is 0. That is so in every access that
/// runs, since its symbols are extents of its loops or of its tensor.
bool isLess(const Size &a, const Size &b);
inline bool isAtMost(const Size &a, const Size &b) {
  return a == b || isLess(a, b + 1);
}

/// The greatest single term that divides all terms of both.
Size gcd(const Size &a, const Size &b);

bool areStatic(llvm::ArrayRef<Size> sizes);
llvm::SmallVector<int64_t> getStatic(llvm::ArrayRef<Size> sizes);
llvm::SmallVector<int64_t> estimate(llvm::ArrayRef<Size> sizes);

/// Prints a size that is not static as "?".
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Size &size);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SIZES_SIZE_H
