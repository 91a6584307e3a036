//===- ToposTerm.h - Formulas in topos ops ----------------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RULES_TOPOS_TOPOSTERM_H
#define TOPOS_AUTODIFF_RULES_TOPOS_TOPOSTERM_H

#include "topos/Autodiff/Term.h"
#include "topos/Dialect/Ops.h"

namespace topos {

/// Keeps the derivative of a topos function in topos ops. See `ArithFamily`.
struct ToposFamily : Arithmetic {
  using Term = BasicTerm<ToposFamily>;
  using Add = AddOp;
  using Sub = SubOp;
  using Mul = MulOp;
  using Div = DivOp;
  using Neg = NegOp;
  using Select = WhereOp;

  static Term map(MapKind kind, Term x) { return x.create<MapOp>(kind, x); }
  static Term log(Term x) { return map(MapKind::Ln, x); }
  static Term sin(Term x) { return map(MapKind::Sin, x); }
  static Term cos(Term x) { return map(MapKind::Cos, x); }
  static Term erfDerivative(Term x) { return map(MapKind::ErfDerivative, x); }
  static Term pow(Term a, Term b) { return a.apply<PowfOp>(b); }
  static Term isAtLeast(Term a, Term b) { return a.apply<StepOp>(b); }
  static Term ifZero(Term x, Term onZero, Term otherwise) {
    return where(x, otherwise, onZero);
  }

  static FactorRange getRange(mlir::Value value);
  /// Assumes that the arguments that enter a `topos.matmul` or are broadcast
  /// onto its result are finite, and that no sum overflows.
  static bool hasFinitePartial(mlir::Operation *op, unsigned operand);

  mlir::Value createSplat(mlir::OpBuilder &builder, mlir::Location loc,
                          mlir::Type type, mlir::ValueRange extents,
                          double value) const override;
  mlir::Value createAdd(mlir::OpBuilder &builder, mlir::Location loc,
                        mlir::Value lhs, mlir::Value rhs) const override;
  mlir::Value createConvert(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value value,
                            mlir::Type element) const override;
  bool readsPart(mlir::Operation *op) const override {
    return mlir::isa<NarrowAtOp>(op) || Arithmetic::readsPart(op);
  }
};

using ToposTerm = ToposFamily::Term;

ToposTerm guardCotangent(ToposTerm product, ToposTerm g);
ToposTerm guardTangent(ToposTerm product, ToposTerm t, ToposTerm partial);

/// A rule that needs known ranks.
template <typename Base>
struct Ranked : Base {
  llvm::StringRef getObstacle(mlir::Operation *op) const {
    auto isUnranked = llvm::IsaPred<mlir::UnrankedTensorType>;
    if (llvm::none_of(op->getOperandTypes(), isUnranked) &&
        llvm::none_of(op->getResultTypes(), isUnranked))
      return {};
    return "its ranks are not known; fix the arguments' ranks and run "
           "--topos-infer-shapes first";
  }
};

/// Attaches the rules of Algorithms.cpp.
void attachAlgorithmRules(mlir::MLIRContext &context);

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_TOPOS_TOPOSTERM_H
