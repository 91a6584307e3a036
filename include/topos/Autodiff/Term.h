//===- Term.h - Values that are written like formulas -----------*- C++ -*-===//
//
// In a rule, `g * (1 - y * y)` builds those ops where the sweep wants them.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_AUTODIFF_TERM_H
#define TOPOS_AUTODIFF_TERM_H

#include "topos/Autodiff/Sweeps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

#include <cstdint>
#include <type_traits>

namespace topos {

/// A value whose operators build the ops of `Family`, such as `ArithFamily`.
template <typename Family>
class BasicTerm {
  template <typename T>
  using Plain = std::conditional_t<std::is_base_of_v<BasicTerm, T>, mlir::Value,
                                   const T &>;

public:
  BasicTerm(Sweep &sweep, mlir::Value value) : sweep(&sweep), value(value) {}

  operator mlir::Value() const { return value; }
  mlir::Type getType() const { return value.getType(); }
  Sweep &getSweep() const { return *sweep; }

  /// Builds any op with one result. A term among `arguments` gives its value.
  template <typename Op, typename... Arguments>
  BasicTerm create(const Arguments &...arguments) const {
    return {*sweep,
            sweep->create<Op>(static_cast<Plain<Arguments>>(arguments)...)};
  }

  /// Builds `Op` on this term, followed by `arguments`.
  template <typename Op, typename... Arguments>
  BasicTerm apply(const Arguments &...arguments) const {
    return create<Op>(value, arguments...);
  }

  /// Builds a constant with the type and extents of this term.
  BasicTerm constant(double entry) const {
    return {*sweep, Family().createSplatLike(sweep->getBuilder(),
                                             sweep->getLoc(), value, entry)};
  }

  /// Extends or truncates `x` to the float type `element`.
  friend BasicTerm convert(BasicTerm x, mlir::Type element) {
    if (mlir::getElementTypeOrSelf(x.value) == element)
      return x;
    return {*x.sweep, Family().createConvert(x.sweep->getBuilder(),
                                             x.sweep->getLoc(), x, element)};
  }

  /// Extends `x` to the type in which it adds up.
  friend BasicTerm widen(BasicTerm x) {
    return convert(x, getSumType(x.getType()));
  }

  friend BasicTerm where(BasicTerm mask, mlir::Value onTrue,
                         mlir::Value onFalse) {
    return mask.apply<typename Family::Select>(onTrue, onFalse);
  }

  friend BasicTerm operator-(BasicTerm x) {
    return x.apply<typename Family::Neg>();
  }

#define TOPOS_TERM_OPERATOR(symbol, Op)                                        \
  friend BasicTerm operator symbol(BasicTerm a, BasicTerm b) {                 \
    return a.apply<typename Family::Op>(b);                                    \
  }                                                                            \
  friend BasicTerm operator symbol(BasicTerm a, double b) {                    \
    return a symbol a.constant(b);                                             \
  }                                                                            \
  friend BasicTerm operator symbol(double a, BasicTerm b) {                    \
    return b.constant(a) symbol b;                                             \
  }
  TOPOS_TERM_OPERATOR(+, Add)
  TOPOS_TERM_OPERATOR(-, Sub)
  TOPOS_TERM_OPERATOR(*, Mul)
  TOPOS_TERM_OPERATOR(/, Div)
#undef TOPOS_TERM_OPERATOR

private:
  Sweep *sweep;
  mlir::Value value;
};

/// What is known of a factor, which decides whether its product needs a guard.
enum class FactorRange : std::uint8_t {
  Any,
  Finite,
  /// Finite and not zero.
  Regular,
};

/// The arith and math ops, on scalars, vectors and tensors alike. The family of
/// another dialect has the same members, and overloads the guards below.
struct ArithFamily : Arithmetic {
  using Term = BasicTerm<ArithFamily>;
  using Add = mlir::arith::AddFOp;
  using Sub = mlir::arith::SubFOp;
  using Mul = mlir::arith::MulFOp;
  using Div = mlir::arith::DivFOp;
  using Neg = mlir::arith::NegFOp;
  using Select = mlir::arith::SelectOp;

  static Term log(Term x);
  static Term sin(Term x);
  static Term cos(Term x);
  static Term erfDerivative(Term x);
  static Term pow(Term a, Term b);
  /// A mask for `where`, which does not hold at a NaN.
  static Term isAtLeast(Term a, Term b);
  static Term ifZero(Term x, Term onZero, Term otherwise);

  /// Returns what the ops that define `value` show of all of its entries.
  static FactorRange getRange(mlir::Value value);
  /// Whether a wider search shows that a partial derivative of `op` is finite.
  static bool hasFinitePartial(mlir::Operation *op, unsigned operand) {
    return false;
  }
};

using ArithTerm = ArithFamily::Term;
using Comparison = mlir::arith::CmpFPredicate;

inline ArithTerm compare(Comparison predicate, ArithTerm a, mlir::Value b) {
  return a.create<mlir::arith::CmpFOp>(predicate, a, b);
}
inline ArithTerm isNaN(ArithTerm x) { return compare(Comparison::UNO, x, x); }
inline ArithTerm isZero(ArithTerm x) {
  return compare(Comparison::OEQ, x, x.constant(0));
}
inline ArithTerm either(ArithTerm p, mlir::Value q) {
  return p.apply<mlir::arith::OrIOp>(q);
}
inline ArithTerm both(ArithTerm p, mlir::Value q) {
  return p.apply<mlir::arith::AndIOp>(q);
}

// A finite function may pass through an infinity, as 1 / (1 + exp(-x)) does, or
// compute a NaN that a select then drops. The chain rule multiplies that by
// zero. A guard replaces the product by 0 only where it has come out wrong, so
// every other product keeps its bits. It keeps its own derivative too, which a
// test of the factor alone would lose wherever the factor happens to be 0.

/// Returns `product`, or 0 where it is NaN although its factor `g` is 0.
ArithTerm guardCotangent(ArithTerm product, ArithTerm g);

/// Returns `product`, or 0 where it is not finite although a factor is 0. A
/// tangent meets the factors of a path in the other order than a cotangent, so
/// it may overflow before it reaches the zero.
ArithTerm guardTangent(ArithTerm product, ArithTerm t, ArithTerm partial);

} // namespace topos

#endif // TOPOS_AUTODIFF_TERM_H
