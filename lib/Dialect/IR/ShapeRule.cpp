//===- ShapeRule.cpp - One shape rule per op ------------------------------===//

#include "Dialect/IR/ShapeRule.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/MathExtras.h"

#include <string>

using namespace mlir;
using namespace topos;
using topos::detail::Extent;
using topos::detail::Shape;
using topos::detail::ShapeRule;

LogicalResult Extent::meet(Extent other) {
  if (!isStatic() && other.isStatic())
    *this = other;
  return success(!other.isStatic() || size == other.size);
}

Shape Shape::get(Type elementType, ArrayRef<int64_t> sizes) {
  return {elementType, /*hasRank=*/true, {sizes.begin(), sizes.end()}};
}

SmallVector<int64_t> Shape::getSizes() const {
  return llvm::map_to_vector(extents, [](Extent e) { return e.size; });
}

Type Shape::getType(MLIRContext *context) const {
  if (isSelection)
    return SelectionType::get(context, extents[0].size, extents[1].size);
  if (!hasRank)
    return UnrankedTensorType::get(elementType);
  return RankedTensorType::get(getSizes(), elementType);
}

LogicalResult Shape::meet(const Shape &other) {
  if (!other.hasRank)
    return success();
  if (!hasRank) {
    hasRank = true;
    extents = other.extents;
  }
  if (getRank() != other.getRank())
    return failure();
  for (auto [mine, theirs] : llvm::zip_equal(extents, other.extents))
    if (failed(mine.meet(theirs)))
      return failure();
  return success();
}

std::optional<int64_t> topos::detail::getByteSize(ShapedType type) {
  Type element = type.getElementType();
  int64_t bytes = element.isIntOrFloat()
                      ? llvm::divideCeil(element.getIntOrFloatBitWidth(), 8)
                      : sizeof(int64_t);
  for (int64_t size : type.getShape())
    if (ShapedType::isStatic(size) && llvm::MulOverflow(bytes, size, bytes))
      return std::nullopt;
  return bytes;
}

//===----------------------------------------------------------------------===//
// What a rule is written with
//===----------------------------------------------------------------------===//

Shape ShapeRule::getShape(unsigned operand) const {
  Shape shape;
  Type type = types[operand];
  if (auto selection = dyn_cast<SelectionType>(type)) {
    shape = Shape::get(IntegerType::get(context, 1),
                       {selection.getCount(), selection.getVocab()});
  } else if (auto ranked = dyn_cast<RankedTensorType>(type)) {
    shape = Shape::get(ranked.getElementType(), ranked.getShape());
  } else {
    shape.elementType = getElementTypeOrSelf(type);
    shape.hasRank = !isa<UnrankedTensorType>(type);
  }
  for (auto [axis, extent] : llvm::enumerate(shape.extents))
    if (ShapedType::isDynamic(extent.size))
      extent = getDynamicExtent(operand, axis);
  return shape;
}

Extent ShapeRule::getDynamicExtent(unsigned operand, unsigned axis) const {
  return getAffineSymbolExpr(operand * kMaxRank + axis, context);
}

AffineExpr ShapeRule::getFormula(Extent extent) const {
  return extent.isStatic() ? getAffineConstantExpr(extent.size, context)
                           : extent.formula;
}

LogicalResult ShapeRule::checkAxis(int64_t axis, unsigned operand) const {
  auto ranked = dyn_cast<RankedTensorType>(types[operand]);
  if (axis < 0 || axis >= (ranked ? ranked.getRank() : kMaxRank))
    return fail("axis ", axis, " is out of range for ", types[operand]);
  return success();
}

LogicalResult ShapeRule::checkPositive(StringRef what,
                                       ArrayRef<int64_t> values) const {
  for (int64_t value : values)
    if (value < 1)
      return fail(what, " must be positive, but is ", value);
  return success();
}

LogicalResult ShapeRule::checkSameElementType(unsigned lhs,
                                              unsigned rhs) const {
  if (getElementTypeOrSelf(types[lhs]) != getElementTypeOrSelf(types[rhs]))
    return fail("element types differ: ", types[lhs], " and ", types[rhs]);
  return success();
}

LogicalResult ShapeRule::checkIndexType(Type element, Extent extent) const {
  if (element.isInteger(32) && extent.isStatic() &&
      !llvm::isInt<32>(extent.size - 1))
    return fail("an axis of extent ", extent.size, " needs i64 indices");
  return success();
}

FailureOr<Shape> ShapeRule::getSharedShape(unsigned lhs, unsigned rhs) const {
  if (failed(checkSameElementType(lhs, rhs)))
    return failure();
  Shape shape = getShape(lhs);
  if (failed(shape.meet(getShape(rhs))))
    return fail("shapes differ: ", types[lhs], " and ", types[rhs]);
  return shape;
}

FailureOr<Shape> ShapeRule::keepAxis(int64_t axis) const {
  if (failed(checkAxis(axis)))
    return failure();
  return getShape(0);
}

FailureOr<Shape> ShapeRule::removeAxis(int64_t axis) const {
  FailureOr<Shape> shape = keepAxis(axis);
  if (succeeded(shape) && shape->hasRank)
    shape->extents.erase(shape->extents.begin() + axis);
  return shape;
}

//===----------------------------------------------------------------------===//
// The interfaces
//===----------------------------------------------------------------------===//

LogicalResult ShapeRule::checkLimits(Type type) const {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return success();
  if (tensor.getRank() > kMaxRank)
    return fail("rank ", tensor.getRank(), " is above the limit of ", kMaxRank);
  if (tensor.getEncoding())
    return fail("does not take a tensor with an encoding: ", type);
  if (llvm::is_contained(tensor.getShape(), 0))
    return fail("does not take an extent of 0: ", type);
  if (!getByteSize(tensor))
    return fail(type, " is too large: its size in bytes overflows 64 bits");
  return success();
}

FailureOr<SmallVector<Shape, 1>> ShapeRule::run() const {
  for (Type type : types)
    if (failed(checkLimits(type)))
      return failure();
  FailureOr<Shape> shape = infer(*this);
  if (failed(shape))
    return failure();
  if (!shape->elementType.isIntOrIndexOrFloat())
    return fail("does not take the element type ", shape->elementType);
  if (failed(checkLimits(shape->getType(context))))
    return failure();
  SmallVector<Shape, 1> shapes = {*shape};
  llvm::append_range(shapes, shape->further);
  return shapes;
}

LogicalResult ShapeRule::inferType(SmallVectorImpl<Type> &results) const {
  FailureOr<SmallVector<Shape, 1>> shapes = run();
  if (failed(shapes))
    return failure();
  results.clear();
  for (const Shape &shape : *shapes)
    results.push_back(shape.getType(context));
  return success();
}

LogicalResult ShapeRule::refineType(SmallVectorImpl<Type> &results) const {
  SmallVector<Type, 2> declaredTypes(results.begin(), results.end());
  if (failed(inferType(results)))
    return failure();
  for (auto [declared, result] : llvm::zip(declaredTypes, results)) {
    if (declared == result)
      continue;
    Type refined = meetTypes(declared, result);
    if (!refined)
      return fail("result type is ", declared, ", but the operands give ",
                  result);
    if (failed(checkLimits(result = refined)))
      return failure();
  }
  return success();
}

LogicalResult ShapeRule::verify(TypeRange declared) const {
  SmallVector<Type, 2> results(declared);
  return refineType(results);
}

LogicalResult
ShapeRule::inferComponents(const ValueShapeRange &operandShapes,
                           SmallVectorImpl<ShapedTypeComponents> &shapes) {
  // The caller may know more of the operands than their types say.
  for (auto [index, type] : llvm::enumerate(types)) {
    ShapeAdaptor known = operandShapes.getShape(static_cast<int>(index));
    if (!isa<TensorType>(type) || !known || !known.hasRank())
      continue;
    SmallVector<int64_t> sizes;
    known.getDims(sizes);
    type = cast<TensorType>(type).clone(sizes);
  }
  FailureOr<SmallVector<Shape, 1>> results = run();
  if (failed(results))
    return failure();
  for (const Shape &shape : *results) {
    if (shape.hasRank)
      shapes.emplace_back(shape.getSizes(), shape.elementType);
    else
      shapes.emplace_back(shape.elementType);
  }
  return success();
}

/// The run-time extent of a tensor, or of a selection that is made in sight.
static OpFoldResult reifyExtent(OpBuilder &builder, Location location,
                                Value value, int64_t axis) {
  if (auto selection = value.getDefiningOp<SelectionOp>()) {
    if (axis == 1)
      return builder.getIndexAttr(selection.getVocab());
    value = selection.getIndices();
  }
  if (!isa<RankedTensorType>(value.getType()))
    return {};
  return tensor::getMixedSize(builder, location, value, axis);
}

LogicalResult ShapeRule::reify(OpBuilder &builder, Operation *op,
                               ReifiedRankedShapedTypeDims &shapes) const {
  FailureOr<SmallVector<Shape, 1>> results = run();
  if (failed(results))
    return failure();
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), *results))
    if (failed(reify(builder, result, shape, shapes.emplace_back())))
      return failure();
  return success();
}

LogicalResult ShapeRule::reify(OpBuilder &builder, Value result,
                               const Shape &shape,
                               SmallVectorImpl<OpFoldResult> &sizes) const {
  auto declared = dyn_cast<RankedTensorType>(result.getType());
  if (!declared || !shape.hasRank)
    return failure();
  for (auto [size, extent] : llvm::zip(declared.getShape(), shape.extents)) {
    if (ShapedType::isStatic(size) || extent.isStatic()) {
      sizes.push_back(
          builder.getIndexAttr(extent.isStatic() ? extent.size : size));
      continue;
    }
    DenseMap<AffineExpr, AffineExpr> renumbering;
    SmallVector<OpFoldResult> symbols;
    extent.formula.walk([&](AffineExpr part) {
      auto symbol = dyn_cast<AffineSymbolExpr>(part);
      if (!symbol)
        return;
      renumbering[symbol] = builder.getAffineSymbolExpr(symbols.size());
      symbols.push_back(reifyExtent(builder, result.getLoc(),
                                    operands[symbol.getPosition() / kMaxRank],
                                    symbol.getPosition() % kMaxRank));
    });
    if (llvm::is_contained(symbols, OpFoldResult()))
      return failure();
    AffineMap map =
        AffineMap::get(0, symbols.size(), extent.formula.replace(renumbering));
    sizes.push_back(affine::makeComposedFoldedAffineApply(
        builder, result.getLoc(), map, symbols));
  }
  return success();
}

/// Checks what a rule relies on: that no operand or attribute is missing.
static LogicalResult verifyArity(Operation *op) {
  // Other dialects have optional attributes.
  if (isa<ToposDialect>(op->getDialect()))
    for (StringAttr attribute : op->getName().getAttributeNames())
      if (!op->getAttr(attribute))
        return op->emitOpError("requires a valid attribute ") << attribute;
  if (op->hasTrait<OpTrait::OneOperand>())
    return OpTrait::impl::verifyOneOperand(op);
  if (op->hasTrait<OpTrait::NOperands<2>::Impl>())
    return OpTrait::impl::verifyNOperands(op, 2);
  if (op->hasTrait<OpTrait::NOperands<3>::Impl>())
    return OpTrait::impl::verifyNOperands(op, 3);
  return success();
}

llvm::Expected<Operation *> topos::tryCreate(OpBuilder &builder,
                                             OperationState &state) {
  std::string message;
  ScopedDiagnosticHandler handler(
      builder.getContext(),
      [&](Diagnostic &diagnostic) { message = diagnostic.str(); });

  std::optional<RegisteredOperationName> name = state.name.getRegisteredInfo();
  bool hasPair = name && name->hasTrait<OpTrait::NResults<2>::Impl>();
  if (!name || (!hasPair && !name->hasTrait<OpTrait::OneResult>()) ||
      !name->hasInterface<InferTypeOpInterface>())
    return llvm::createStringError("'" + state.name.getStringRef() +
                                   "' is not an op with inferred results");

  state.types.assign(hasPair ? 2 : 1, builder.getNoneType());
  Operation *op = Operation::create(state);
  SmallVector<Type, 1> types;
  if (succeeded(verifyArity(op)) &&
      succeeded(cast<InferTypeOpInterface>(op).inferReturnTypes(
          op->getContext(), op->getLoc(), op->getOperands(),
          op->getRawDictionaryAttrs(), op->getPropertiesStorage(), {},
          types))) {
    for (auto [result, type] : llvm::zip_equal(op->getResults(), types))
      result.setType(type);
    if (succeeded(name->verifyInvariants(op)))
      return builder.insert(op);
  }
  op->erase();
  return llvm::createStringError(message);
}
