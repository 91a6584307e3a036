//===- ShapeFormulas.cpp - The shapes of an op at run time ----------------===//

#include "Dialect/IR/ShapeFormulas.h"

#include "topos/Dialect/Ops.h"

using namespace mlir;
using namespace topos;

std::optional<Extent> topos::findSelectionExtent(Value selection,
                                                 int64_t axis) {
  auto type = cast<SelectionType>(selection.getType());
  int64_t entry = axis == 0 ? type.getCount() : type.getVocab();
  auto maker = selection.getDefiningOp<SelectionOp>();
  if (maker && axis == 1 && ShapedType::isDynamic(entry))
    entry = maker.getVocab();
  if (ShapedType::isStatic(entry))
    return Extent{Builder(type.getContext()).getIndexAttr(entry)};
  if (!maker)
    return std::nullopt;
  if (axis == 1)
    return Extent{maker.getSizes().front()};
  if (!maker.getIndices().getType().hasRank())
    return std::nullopt;
  return Extent{nullptr, maker.getIndices(), 0};
}

std::optional<Extent> ShapeFormulas::findExtent(Operation *op,
                                                AffineExpr formula) {
  if (auto constant = dyn_cast<AffineConstantExpr>(formula))
    return Extent{Builder(op).getIndexAttr(constant.getValue())};
  auto symbol = dyn_cast<AffineSymbolExpr>(formula);
  if (!symbol)
    return std::nullopt;
  auto [position, axis] = getOperandAndAxis(symbol);
  Value operand = op->getOperand(position);
  if (isa<SelectionType>(operand.getType()))
    return findSelectionExtent(operand, axis);
  if (operand.getType().isIndex())
    return Extent{operand};
  if (!isa<RankedTensorType>(operand.getType()))
    return std::nullopt;
  return Extent{nullptr, operand, axis};
}

std::string ShapeFormulas::Requirement::getMessage(const Extent &left,
                                                   const Extent &right) const {
  if (!isEquality)
    return message.str();
  std::string origins = describeMisfit(left, right);
  return "extent {} does not fit" +
         (origins.empty() ? ": it should be " + kRightSide.str() : origins);
}
