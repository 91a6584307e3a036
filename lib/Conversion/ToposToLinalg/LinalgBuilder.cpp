//===- LinalgBuilder.cpp - The forms that topos ops lower to --------------===//

#include "Conversion/ToposToLinalg/LinalgBuilder.h"
#include "Simplify/Simplify.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

Type topos::lowering::getComputeType(Type element) {
  return element.isFloat(16) ? Float32Type::get(element.getContext()) : element;
}

//===----------------------------------------------------------------------===//
// Extents
//===----------------------------------------------------------------------===//

LinalgBuilder::LinalgBuilder(Operation *op, ValueRange operands,
                             ConversionPatternRewriter &rewriter)
    : ImplicitLocOpBuilder(op->getLoc(), rewriter), op(op), operands(operands),
      rewriter(rewriter) {
  if (hasStaticTypes(op)) {
    for (Type type : op->getResultTypes())
      resultShapes.emplace_back(
          mlir::cast<ShapedType>(lowerType(type)).getShape());
    return;
  }
  ShapeFormulas formulas = *ShapeFormulas::of(op);
  for (const ShapeFormulas::Requirement &requirement : formulas.requirements)
    checkRequirement(requirement);
  for (ArrayRef<AffineExpr> extents : formulas.results)
    resultShapes.push_back(llvm::map_to_vector<4>(
        extents, [&](AffineExpr extent) { return evaluate(extent); }));
  // Only its indices are left of a selection.
  if (isa<SelectionOp>(op))
    resultShapes.front().pop_back();
}

Length LinalgBuilder::adopt(const Extent &extent) {
  Extent origin = extent.trace();
  if (origin.shaped)
    origin.shaped = rewriter.getRemappedValue(origin.shaped);
  else if (auto size = dyn_cast<Value>(origin.size))
    origin.size = rewriter.getRemappedValue(size);
  return {*this, origin, getLoc()};
}

Length LinalgBuilder::evaluate(AffineExpr formula) {
  if (auto constant = dyn_cast<AffineConstantExpr>(formula))
    return constant.getValue();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(formula)) {
    if (std::optional<Extent> extent = ShapeFormulas::findExtent(op, symbol))
      return adopt(*extent);
    // It is the count of a selection that is made elsewhere.
    return {*this, operands[ShapeFormulas::getOperandAndAxis(symbol).first], 0};
  }
  auto binary = mlir::cast<AffineBinaryOpExpr>(formula);
  Length lhs = evaluate(binary.getLHS()), rhs = evaluate(binary.getRHS());
  if (formula.getKind() == AffineExprKind::FloorDiv)
    return lhs / rhs.getEntry();
  return formula.getKind() == AffineExprKind::Add ? lhs + rhs : lhs * rhs;
}

void LinalgBuilder::checkRequirement(
    const ShapeFormulas::Requirement &requirement) {
  Length lhs = evaluate(requirement.lhs), rhs = evaluate(requirement.rhs);
  bool isEquality = requirement.isEquality;
  if (lhs == rhs || (!isEquality && lhs == 0 && rhs.getExtent().shaped))
    return;
  Value left = index(lhs), right = index(rhs);
  check(isEquality ? arith::CmpIPredicate::eq : arith::CmpIPredicate::sle, left,
        right, requirement.getMessage(lhs.getExtent(), rhs.getExtent()));
}

Lengths LinalgBuilder::getShape(Value tensor) {
  Lengths shape(getTensorType(tensor).getShape());
  size_t position = llvm::find(operands, tensor) - operands.begin();
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (ShapedType::isStatic(extent.getEntry()))
      continue;
    extent = position == operands.size()
                 ? Length(*this, tensor, static_cast<int64_t>(axis))
                 : evaluate(getAffineSymbolExpr(
                       ShapeFormulas::getSymbol(position, axis)));
  }
  return shape;
}

Length LinalgBuilder::getFirstSize(int64_t entry) {
  if (ShapedType::isStatic(entry))
    return entry;
  return adopt({getSizeOperands(op).front()});
}

void LinalgBuilder::check(Value holds, const Twine &message) {
  cf::AssertOp::create(*this, holds,
                       getStringAttr(describeLocation(op->getLoc()) + "'" +
                                     op->getName().stripDialect() + "' op " +
                                     message));
}

void LinalgBuilder::check(arith::CmpIPredicate predicate, Value lhs, Value rhs,
                          const Twine &message) {
  check(arith::CmpIOp::create(*this, predicate, lhs, rhs), message);
}

//===----------------------------------------------------------------------===//
// Scalars and tensors
//===----------------------------------------------------------------------===//

LinalgBuilder::Access::Access(Value tensor)
    : tensor(tensor),
      map(AffineMap::getMultiDimIdentityMap(getTensorType(tensor).getRank(),
                                            tensor.getContext())) {}

Value LinalgBuilder::constant(Type type, double value) {
  if (type.isIntOrIndex())
    return integer(type, static_cast<int64_t>(value));
  return arith::ConstantOp::create(*this, getFloatAttr(type, value));
}

Value LinalgBuilder::integer(Type type, int64_t value) {
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  APInt bits = APInt(64, value).trunc(width);
  return arith::ConstantOp::create(*this, getIntegerAttr(type, bits));
}

Value LinalgBuilder::toIndex(Value integer) {
  return getValueOrCreateCastToIndexLike(*this, getLoc(), getIndexType(),
                                         integer);
}

Value LinalgBuilder::cast(Value value, Type type, bool isUnsigned) {
  return convertScalarToDtype(*this, getLoc(), value, type, isUnsigned);
}

Value LinalgBuilder::widen(Value value) {
  return cast(value, getComputeType(value.getType()));
}

Value LinalgBuilder::add(Value lhs, Value rhs) {
  if (getElementTypeOrSelf(lhs).isFloat())
    return arith::AddFOp::create(*this, lhs, rhs);
  return arith::AddIOp::create(*this, lhs, rhs);
}

Value LinalgBuilder::empty(ArrayRef<Length> shape, Type element) {
  return tensor::EmptyOp::create(*this, getEntries(shape), element,
                                 getDynamicSizes(shape));
}

Value LinalgBuilder::fill(ArrayRef<Length> shape, Value scalar) {
  return linalg::FillOp::create(*this, scalar, empty(shape, scalar.getType()))
      .getResult(0);
}

Value LinalgBuilder::map(ArrayRef<Length> shape, Type element,
                         ArrayRef<Access> inputs, Body body) {
  return update(inputs, empty(shape, element), {},
                [&](ValueRange scalars) { return body(scalars.drop_back()); });
}

Value LinalgBuilder::update(ArrayRef<Access> inputs, Access output,
                            ArrayRef<int64_t> reductionLoops, Body body) {
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const Access &input : inputs) {
    tensors.push_back(input.tensor);
    maps.push_back(input.map);
  }
  maps.push_back(output.map);
  SmallVector<utils::IteratorType> iterators(output.map.getNumDims(),
                                             utils::IteratorType::parallel);
  for (int64_t loop : reductionLoops)
    iterators[loop] = utils::IteratorType::reduction;

  auto buildBody = [&](OpBuilder &, Location, ValueRange scalars) {
    linalg::YieldOp::create(*this, body(scalars));
  };
  return linalg::GenericOp::create(*this, output.tensor.getType(), tensors,
                                   output.tensor, maps, iterators, buildBody)
      .getResult(0);
}

Value LinalgBuilder::round(Value tensor, Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return map(getShape(tensor), element, {tensor},
             [&](ValueRange x) { return cast(x[0], element); });
}

Value LinalgBuilder::recast(Value tensor, ArrayRef<int64_t> entries) {
  RankedTensorType type = getTensorType(tensor);
  if (type.getShape() == entries)
    return tensor;
  return tensor::CastOp::create(*this, type.clone(entries), tensor);
}

Value LinalgBuilder::extractWindow(Value tensor, int64_t axis,
                                   OpFoldResult start, const Length &length) {
  return tensor::ExtractSliceOp::create(
      *this, tensor, getWindow(*this, getShape(tensor), axis, start, length));
}

Value LinalgBuilder::insertWindow(Value window, Value tensor, int64_t axis,
                                  OpFoldResult start) {
  // The sizes have to be those of the window's type.
  Lengths shape = getShape(window);
  return tensor::InsertSliceOp::create(
      *this, window, tensor, getWindow(*this, shape, axis, start, shape[axis]));
}
