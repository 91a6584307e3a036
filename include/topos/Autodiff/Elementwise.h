//===- Elementwise.h - The formulas that dialects share ---------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_ELEMENTWISE_H
#define TOPOS_AUTODIFF_ELEMENTWISE_H

#include "topos/Autodiff/Formulas.h"
#include "topos/Support/AttributeNames.h"

namespace topos {

/// A base for a table whose ops include the usual elementwise functions. A
/// topos op and its twin in arith or math both take their partials from here.
template <typename Family = ArithFamily>
struct ElementwiseFormulas : Formulas<Family> {
  using typename Formulas<Family>::Term;
  using typename Formulas<Family>::Partials;
  using typename Formulas<Family>::A;
  using typename Formulas<Family>::B;
  using typename Formulas<Family>::X;
  using typename Formulas<Family>::Y;

  // clang-format off
#define TOPOS_UNARY(name, value, formula)                                      \
  static Partials name() { return {{[](Term g, value) { return formula; }}}; }
  TOPOS_UNARY(ofExp,   Y y, g * y)
  TOPOS_UNARY(ofExpm1, Y y, g * (y + 1))
  TOPOS_UNARY(ofLog,   X x, g / x)
  TOPOS_UNARY(ofLog1p, X x, g / (1 + x))
  TOPOS_UNARY(ofSqrt,  Y y, g / (y + y))
  TOPOS_UNARY(ofSin,   X x, g * Family::cos(x))
  TOPOS_UNARY(ofCos,   X x, -(g * Family::sin(x)))
  TOPOS_UNARY(ofTanh,  Y y, g * (1 - y * y))
  TOPOS_UNARY(ofErf,   X x, g * Family::erfDerivative(x))
#undef TOPOS_UNARY
  // clang-format on

  static Partials ofNeg() {
    return {{[](Term g) { return -g; }}};
  }
  static Partials ofAdd() {
    return {{[](Term g) { return g; }}, {[](Term g) { return g; }}};
  }
  static Partials ofSub() {
    return {{[](Term g) { return g; }}, {[](Term g) { return -g; }}};
  }

  /// The product of a contraction gets no guard, so that its derivative is a
  /// contraction too.
  static Partials ofMul(mlir::Operation *op) {
    auto rangeOf = [&](unsigned factor) {
      return op->hasAttr(attr::kContracted)
                 ? FactorRange::Regular
                 : Family::getRange(op->getOperand(factor));
    };
    return {{[](Term g, B b) { return g * b; }, rangeOf(1)},
            {[](Term g, A a) { return g * a; }, rangeOf(0)}};
  }

  static Partials ofFma(mlir::Operation *op) {
    Partials product = ofMul(op);
    return {product[0], product[1], {[](Term g) { return g; }}};
  }

  static Partials ofDiv(mlir::Operation *op) {
    bool isSafe = Family::getRange(op->getOperand(1)) == FactorRange::Regular;
    return {{[](Term g, B b) { return g / b; },
             isSafe ? FactorRange::Regular : FactorRange::Any},
            {[](Term g, B b, Y y) { return -(g * y / b); }}};
  }

  /// Where the formulas would give 0 * inf, the base is replaced by 1. In 16
  /// bits b - 1 may round to the wrong parity, so that is computed in f32.
  static Partials ofPow() {
    auto base = [](Term g, A narrowA, B narrowB) {
      Term a = widen(narrowA), b = widen(narrowB);
      Term safe = Family::ifZero(a, Family::ifZero(b, a.constant(1), a), a);
      Term scaled = widen(g) * b;
      return convert(scaled * Family::pow(safe, b - 1),
                     mlir::getElementTypeOrSelf(g));
    };
    auto exponent = [](Term g, A a, Y y) {
      Term one = a.constant(1);
      Term safe = Family::ifZero(y, one, Family::ifZero(a, one, a));
      Term scaled = g * y;
      return scaled * Family::log(safe);
    };
    return {{base}, {exponent}};
  }

  /// All of g goes to a where a >= b, and to b elsewhere.
  static Partials ofMaximumWhereFirstWins() {
    auto first = [](Term g, A a, B b) {
      Term wins = Family::isAtLeast(a, b);
      return where(wins, g, g.constant(0));
    };
    auto second = [](Term g, A a, B b) {
      Term loses = Family::isAtLeast(a, b);
      return where(loses, g.constant(0), g);
    };
    return {{first, kSelects}, {second, kSelects}};
  }

  /// What is selected need not be made of floats.
  static Partials ofSelect(mlir::Operation *op) {
    auto zero = [=](Term g) {
      return g.getSweep().createZero(op->getResult(0));
    };
    return {
        {},
        {[=](Term g, A mask) { return where(mask, g, zero(g)); }, kSelects},
        {[=](Term g, A mask) { return where(mask, zero(g), g); }, kSelects}};
  }
};

} // namespace topos

#endif // TOPOS_AUTODIFF_ELEMENTWISE_H
