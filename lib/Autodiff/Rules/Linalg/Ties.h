//===- Ties.h - The terms that share an extremum's derivative ---*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RULES_LINALG_TIES_H
#define TOPOS_AUTODIFF_RULES_LINALG_TIES_H

#include "topos/Autodiff/Term.h"

#include "mlir/IR/Matchers.h"

namespace topos {

/// Whether `term` is one of those that made `extremum` what it is.
inline ArithTerm isTie(ArithTerm term, ArithTerm extremum) {
  ArithTerm isEqual = compare(Comparison::OEQ, term, extremum);
  ArithTerm termIsNaN = isNaN(term);
  return either(isEqual, both(termIsNaN, isNaN(extremum)));
}

inline ArithTerm keepWhere(ArithTerm condition, ArithTerm value) {
  return where(condition, value, value.constant(0));
}

/// Whether the initial value of a maximum or a minimum is a constant that is
/// there only to lose, such as -inf for a maximum. It takes no part in a tie.
inline bool onlyLoses(mlir::Value initial, bool keepsLarger) {
  llvm::APFloat constant(0.0);
  if (!mlir::matchPattern(initial, mlir::m_ConstantFloat(&constant)))
    return false;
  return constant.isNaN() || ((constant.isInfinity() || constant.isLargest()) &&
                              constant.isNegative() == keepsLarger);
}

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_LINALG_TIES_H
