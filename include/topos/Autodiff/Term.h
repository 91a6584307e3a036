//===- Term.h - Values that are written like formulas -----------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_TERM_H
#define TOPOS_AUTODIFF_TERM_H

#include "topos/Autodiff/Sweeps.h"

#include <utility>

namespace topos {

/// A value whose operators build ops at a sweep's insertion point. `Family`
/// names those ops, and builds constants.
template <typename Family>
class BasicTerm {
public:
  BasicTerm(Sweep &sweep, mlir::Value value) : sweep(&sweep), value(value) {}

  operator mlir::Value() const { return value; }
  mlir::Type getType() const { return value.getType(); }

  /// Builds any op with one result, next to this term's.
  template <typename Op, typename... Arguments>
  BasicTerm create(Arguments &&...arguments) const {
    return {*sweep, Op::create(sweep->getBuilder(), sweep->getLoc(),
                               std::forward<Arguments>(arguments)...)};
  }

  /// Builds `Op` on this term, followed by `arguments`.
  template <typename Op, typename... Arguments>
  BasicTerm apply(Arguments &&...arguments) const {
    return create<Op>(value, std::forward<Arguments>(arguments)...);
  }

  /// Builds a constant with the type and extents of this term.
  BasicTerm constant(double entry) const {
    return {*sweep, Family::createConstant(sweep->getBuilder(), sweep->getLoc(),
                                           value, entry)};
  }

  friend BasicTerm operator-(BasicTerm x) {
    return x.apply<typename Family::Neg>();
  }

#define TOPOS_TERM_OPERATOR(symbol, Op)                                        \
  friend BasicTerm operator symbol(BasicTerm a, BasicTerm b) {                 \
    return a.apply<typename Family::Op>(b.value);                              \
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

} // namespace topos

#endif // TOPOS_AUTODIFF_TERM_H
