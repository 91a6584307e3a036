//===- ToposTerm.cpp - Formulas in topos ops ------------------------------===//

#include "Autodiff/Rules/Topos/ToposTerm.h"

#include "topos/Derivatives/Rules.h"

using namespace mlir;
using namespace topos;

FactorRange ToposFamily::getRange(Value value) {
  Operation *op = value.getDefiningOp();
  for (; op && op->hasTrait<trait::View>(); op = value.getDefiningOp())
    value = op->getOperand(0);
  if (isa_and_present<StepOp, OneHotOp, RandomOp>(op) ||
      (isa_and_present<ConvertOp>(op) &&
       getElementTypeOrSelf(op->getOperand(0)).isInteger(1)))
    return FactorRange::Finite;
  return ArithFamily::getRange(value);
}

/// Where `g` is 0 the product is 0 or NaN, and as a mask only the NaN holds.
ToposTerm topos::guardCotangent(ToposTerm product, ToposTerm g) {
  ToposTerm zero = g.constant(0);
  return where(where(g, zero, product), zero, product);
}

ToposTerm topos::guardTangent(ToposTerm product, ToposTerm t,
                              ToposTerm partial) {
  ToposTerm zero = t.constant(0), isNotFinite = product - product;
  ToposTerm isLost = where(t, where(partial, zero, isNotFinite), isNotFinite);
  return where(isLost, zero, product);
}

static bool fitsTopos(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() <= kMaxRank &&
         !llvm::is_contained(tensor.getShape(), 0) &&
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(
             tensor.getElementType());
}

Value ToposFamily::createSplat(OpBuilder &builder, Location loc, Type type,
                               ValueRange extents, double value) const {
  if (!fitsTopos(type))
    return Arithmetic::createSplat(builder, loc, type, extents, value);
  FloatAttr entry = builder.getFloatAttr(getElementTypeOrSelf(type), value);
  auto tensor = cast<RankedTensorType>(type);
  auto constant = extents.empty() ? tensor : tensor.clone({}, entry.getType());
  Value leaf =
      LeafOp::create(builder, loc, DenseElementsAttr::get(constant, entry));
  if (extents.empty())
    return leaf;
  return BroadcastOp::create(builder, loc, leaf, tensor.getShape(), extents);
}

Value ToposFamily::createAdd(OpBuilder &builder, Location loc, Value lhs,
                             Value rhs) const {
  if (!fitsTopos(lhs.getType()))
    return Arithmetic::createAdd(builder, loc, lhs, rhs);
  return AddOp::create(builder, loc, lhs, rhs);
}

Value ToposFamily::createConvert(OpBuilder &builder, Location loc, Value value,
                                 Type element) const {
  if (!fitsTopos(value.getType()) ||
      !fitsTopos(cast<ShapedType>(value.getType()).clone(element)))
    return Arithmetic::createConvert(builder, loc, value, element);
  return ConvertOp::create(builder, loc, value, element);
}

const Arithmetic &topos::chooseArithmetic(Block &block) {
  static const ToposFamily withTopos;
  return usesDialect(block, ToposDialect::getDialectNamespace())
             ? withTopos
             : chooseUpstreamArithmetic(block);
}
