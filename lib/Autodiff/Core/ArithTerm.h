//===- ArithTerm.h - Formulas in arith ops ----------------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_CORE_ARITHTERM_H
#define TOPOS_AUTODIFF_CORE_ARITHTERM_H

#include "topos/Autodiff/Term.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace topos {

/// Works on scalars, vectors and tensors alike.
struct ArithFamily {
  using Add = mlir::arith::AddFOp;
  using Sub = mlir::arith::SubFOp;
  using Mul = mlir::arith::MulFOp;
  using Div = mlir::arith::DivFOp;
  using Neg = mlir::arith::NegFOp;

  /// `like` may hold integers too.
  static mlir::Value createConstant(mlir::OpBuilder &builder,
                                    mlir::Location loc, mlir::Value like,
                                    double entry);

  static llvm::StringRef getObstacle(mlir::Operation *) { return {}; }
};

using ArithTerm = BasicTerm<ArithFamily>;
using Comparison = mlir::arith::CmpFPredicate;

inline ArithTerm compare(Comparison predicate, ArithTerm a, mlir::Value b) {
  return a.create<mlir::arith::CmpFOp>(predicate, mlir::Value(a), b);
}

inline ArithTerm isNaN(ArithTerm x) { return compare(Comparison::UNO, x, x); }

inline ArithTerm either(ArithTerm p, mlir::Value q) {
  return p.apply<mlir::arith::OrIOp>(q);
}

inline ArithTerm both(ArithTerm p, mlir::Value q) {
  return p.apply<mlir::arith::AndIOp>(q);
}

inline ArithTerm where(ArithTerm condition, mlir::Value onTrue,
                       mlir::Value onFalse) {
  return condition.apply<mlir::arith::SelectOp>(onTrue, onFalse);
}

/// Extends or truncates `x` to the floating element type `element`.
ArithTerm convert(ArithTerm x, mlir::Type element);

/// Extends `x` to the type in which it adds up.
inline ArithTerm widen(ArithTerm x) {
  return convert(x, getSumType(x.getType()));
}

} // namespace topos

#endif // TOPOS_AUTODIFF_CORE_ARITHTERM_H
