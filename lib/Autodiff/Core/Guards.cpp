//===- Guards.cpp - Zeros that outlast an infinite factor -----------------===//

#include "Autodiff/Core/Guards.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

FactorRange topos::getRange(Value value) {
  Operation *op = value.getDefiningOp();
  while (isa_and_present<BroadcastOp, BroadcastAlongOp, ReshapeOp, PermuteOp,
                         tensor::SplatOp>(op))
    op = op->getOperand(0).getDefiningOp();
  if (!op)
    return FactorRange::Any;

  APFloat constant(0.0);
  if (matchPattern(op, m_ConstantFloat(&constant)) && constant.isFinite())
    return constant.isZero() ? FactorRange::Finite : FactorRange::Regular;
  bool isMask = isa<ConvertOp, arith::UIToFPOp>(op) &&
                getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  return isMask || isa<StepOp, OneHotOp, RandomOp>(op) ? FactorRange::Finite
                                                       : FactorRange::Any;
}

ArithTerm topos::guardCotangent(ArithTerm product, ArithTerm g) {
  ArithTerm zero = g.constant(0);
  ArithTerm isStopped = compare(Comparison::OEQ, g, zero);
  return where(both(isStopped, isNaN(product)), zero, product);
}

/// Where `g` is 0 the product is 0 or NaN, and as a mask only the NaN holds.
ToposTerm topos::guardCotangent(ToposTerm product, ToposTerm g) {
  ToposTerm zero = g.constant(0);
  return where(where(g, zero, product), zero, product);
}

ArithTerm topos::guardTangent(ArithTerm product, ArithTerm t,
                              ArithTerm partial) {
  ArithTerm zero = t.constant(0);
  ArithTerm isStill = compare(Comparison::OEQ, t, zero);
  ArithTerm isStopped =
      either(isStill, compare(Comparison::OEQ, partial, zero));
  return where(both(isStopped, isNaN(product - product)), zero, product);
}

ToposTerm topos::guardTangent(ToposTerm product, ToposTerm t,
                              ToposTerm partial) {
  ToposTerm zero = t.constant(0), isNotFinite = product - product;
  ToposTerm isLost = where(t, where(partial, zero, isNotFinite), isNotFinite);
  return where(isLost, zero, product);
}
