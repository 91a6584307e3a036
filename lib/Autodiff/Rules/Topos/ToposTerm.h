//===- ToposTerm.h - Formulas in topos ops ----------------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RULES_TOPOS_TOPOSTERM_H
#define TOPOS_AUTODIFF_RULES_TOPOS_TOPOSTERM_H

#include "topos/Autodiff/Term.h"
#include "topos/Dialect/Ops.h"

#include "mlir/IR/TypeUtilities.h"

namespace topos {

struct ToposFamily {
  using Add = AddOp;
  using Sub = SubOp;
  using Mul = MulOp;
  using Div = DivOp;
  using Neg = NegOp;

  static mlir::Value createSplat(mlir::OpBuilder &builder, mlir::Location loc,
                                 mlir::ShapedType type, double entry) {
    return LeafOp::create(
        builder, loc,
        mlir::DenseElementsAttr::get(
            type, builder.getFloatAttr(type.getElementType(), entry)));
  }

  static mlir::Value createConstant(mlir::OpBuilder &builder,
                                    mlir::Location loc, mlir::Value like,
                                    double entry) {
    return createSplat(builder, loc,
                       mlir::cast<mlir::ShapedType>(like.getType()), entry);
  }

  static llvm::StringRef getObstacle(mlir::Operation *op) {
    if (llvm::all_of(op->getOperandTypes(), isStaticType) &&
        llvm::all_of(op->getResultTypes(), isStaticType))
      return {};
    return "its shapes are not static; fix the arguments' shapes and run "
           "--topos-infer-shapes first";
  }
};

using ToposTerm = BasicTerm<ToposFamily>;

inline ToposTerm map(MapKind kind, ToposTerm x) {
  return x.create<MapOp>(kind, mlir::Value(x));
}

inline ToposTerm where(ToposTerm mask, mlir::Value onTrue,
                       mlir::Value onFalse) {
  return mask.apply<WhereOp>(onTrue, onFalse);
}

inline ToposTerm convert(ToposTerm x, mlir::Type element) {
  return mlir::getElementTypeOrSelf(x) == element ? x
                                                  : x.apply<ConvertOp>(element);
}

/// Extends `x` to the type in which it adds up.
inline ToposTerm widen(ToposTerm x) {
  return convert(x, getSumType(x.getType()));
}

void attachToposElementwiseRules(mlir::MLIRContext &context);

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_TOPOS_TOPOSTERM_H
