//===- Term.cpp - Formulas in arith and math ops --------------------------===//

#include "topos/Autodiff/Term.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace topos;

using Term = ArithTerm;

Term ArithFamily::log(Term x) { return x.apply<math::LogOp>(); }
Term ArithFamily::sin(Term x) { return x.apply<math::SinOp>(); }
Term ArithFamily::cos(Term x) { return x.apply<math::CosOp>(); }
Term ArithFamily::pow(Term a, Term b) { return a.apply<math::PowFOp>(b); }

Term ArithFamily::erfDerivative(Term x) {
  return (2 * llvm::numbers::inv_sqrtpi) * (-(x * x)).apply<math::ExpOp>();
}

Term ArithFamily::isAtLeast(Term a, Term b) {
  return compare(Comparison::OGE, a, b);
}

Term ArithFamily::ifZero(Term x, Term onZero, Term otherwise) {
  return where(isZero(x), onZero, otherwise);
}

FactorRange ArithFamily::getRange(Value value) {
  if (auto splat = value.getDefiningOp<tensor::SplatOp>())
    value = splat.getInput();
  APFloat constant(0.0);
  if (matchPattern(value, m_ConstantFloat(&constant)) && constant.isFinite())
    return constant.isZero() ? FactorRange::Finite : FactorRange::Regular;
  auto mask = value.getDefiningOp<arith::UIToFPOp>();
  return mask && getElementTypeOrSelf(mask.getIn()).isInteger(1)
             ? FactorRange::Finite
             : FactorRange::Any;
}

Term topos::guardCotangent(Term product, Term g) {
  Term zero = g.constant(0);
  Term isStopped = compare(Comparison::OEQ, g, zero);
  return where(both(isStopped, isNaN(product)), zero, product);
}

Term topos::guardTangent(Term product, Term t, Term partial) {
  Term zero = t.constant(0);
  Term isStill = compare(Comparison::OEQ, t, zero);
  Term isStopped = either(isStill, compare(Comparison::OEQ, partial, zero));
  return where(both(isStopped, isNaN(product - product)), zero, product);
}
