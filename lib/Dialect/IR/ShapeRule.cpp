//===- ShapeRule.cpp - One shape rule per op ------------------------------===//

#include "Dialect/IR/ShapeRule.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/MathExtras.h"

#include <string>

using namespace mlir;
using namespace topos;
using topos::detail::Formula;
using topos::detail::Shape;
using topos::detail::ShapeRule;

Shape Shape::get(Type elementType, ArrayRef<int64_t> sizes) {
  return {elementType, /*hasRank=*/true, {sizes.begin(), sizes.end()}};
}

SmallVector<int64_t> Shape::getSizes() const {
  return llvm::map_to_vector(extents, [](Formula e) { return e.size; });
}

Type Shape::getType(MLIRContext *context) const {
  if (isSelection)
    return SelectionType::get(context, extents[0].size, extents[1].size);
  if (!hasRank)
    return UnrankedTensorType::get(elementType);
  return RankedTensorType::get(getSizes(), elementType);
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

/// Its dynamic extents have no formulas yet.
static Shape getShapeOf(Type type) {
  Shape shape;
  if (auto selection = dyn_cast<SelectionType>(type)) {
    shape = Shape::get(IntegerType::get(type.getContext(), 1),
                       {selection.getCount(), selection.getVocab()});
  } else if (auto ranked = dyn_cast<RankedTensorType>(type)) {
    shape = Shape::get(ranked.getElementType(), ranked.getShape());
  } else {
    shape.elementType = getElementTypeOrSelf(type);
    shape.hasRank = !isa<UnrankedTensorType>(type);
  }
  return shape;
}

Shape ShapeRule::getShape(unsigned operand) const {
  Shape shape = getShapeOf(types[operand]);
  for (auto [axis, extent] : llvm::enumerate(shape.extents))
    if (ShapedType::isDynamic(extent.size))
      extent = getDynamicExtent(operand, axis);
  return shape;
}

Formula ShapeRule::getDynamicExtent(unsigned operand, unsigned axis) const {
  return getAffineSymbolExpr(ShapeFormulas::getSymbol(operand, axis), context);
}

AffineExpr ShapeRule::getFormula(Formula extent) const {
  return extent.isStatic() ? getAffineConstantExpr(extent.size, context)
                           : extent.formula;
}

LogicalResult ShapeRule::meet(Formula &extent, Formula other) const {
  if (extent.isStatic() && other.isStatic())
    return success(extent.size == other.size);
  if (other.isStatic())
    std::swap(extent, other);
  if (requirements && extent.formula != other.formula)
    requirements->push_back(
        {other.formula, getFormula(extent), /*isEquality=*/true});
  return success();
}

LogicalResult ShapeRule::meet(Shape &shape, const Shape &other) const {
  if (!other.hasRank)
    return success();
  if (!shape.hasRank) {
    shape.hasRank = true;
    shape.extents = other.extents;
  }
  if (shape.getRank() != other.getRank())
    return failure();
  for (auto [mine, theirs] : llvm::zip_equal(shape.extents, other.extents))
    if (failed(meet(mine, theirs)))
      return failure();
  return success();
}

LogicalResult ShapeRule::isAtMost(Formula lhs, Formula rhs,
                                  StringLiteral message) const {
  if (lhs.isStatic() && rhs.isStatic())
    return success(lhs.size <= rhs.size);
  if (requirements && lhs.formula != rhs.formula)
    requirements->push_back(
        {getFormula(lhs), getFormula(rhs), /*isEquality=*/false, message});
  return success();
}

FailureOr<SmallVector<Formula, 4>> ShapeRule::resolve(ArrayRef<int64_t> entries,
                                                      ValueRange sizes) const {
  size_t count = llvm::count_if(entries, ShapedType::isDynamic);
  if (sizes.size() != count ||
      !llvm::all_of(sizes.getTypes(), llvm::IsaPred<IndexType>))
    return fail("needs an index for each of its ", count,
                " dynamic sizes, but has ", sizes.size(), " further operands");
  unsigned next = operands.size() - count;
  SmallVector<Formula, 4> extents(entries);
  for (Formula &extent : extents) {
    if (ShapedType::isStatic(extent.size))
      continue;
    extent = getDynamicExtent(next++, 0);
    (void)isAtMost(0, extent, "has a negative size: {right}");
  }
  return extents;
}

FailureOr<SmallVector<Formula, 4>>
ShapeRule::resolveExtents(StringRef what, ArrayRef<int64_t> entries,
                          ValueRange sizes) const {
  FailureOr<SmallVector<Formula, 4>> extents = resolve(entries, sizes);
  if (succeeded(extents))
    for (Formula extent : *extents)
      if (failed(checkPositive(what, extent)))
        return failure();
  return extents;
}

LogicalResult ShapeRule::checkAxis(int64_t axis, unsigned operand) const {
  auto ranked = dyn_cast<RankedTensorType>(types[operand]);
  if (axis < 0 || axis >= (ranked ? ranked.getRank() : kMaxRank))
    return fail("axis ", axis, " is out of range for ", types[operand]);
  return success();
}

LogicalResult ShapeRule::checkPositive(StringRef what, Formula value) const {
  if (value.isStatic() && value.size < 1)
    return fail(what, " must be positive, but is ", value.size);
  return success();
}

LogicalResult ShapeRule::checkSameElementType(unsigned lhs,
                                              unsigned rhs) const {
  if (getElementTypeOrSelf(types[lhs]) != getElementTypeOrSelf(types[rhs]))
    return fail("element types differ: ", types[lhs], " and ", types[rhs]);
  return success();
}

LogicalResult ShapeRule::checkIndexType(Type element, Formula extent) const {
  if (element.isInteger(32) &&
      failed(isAtMost(extent, int64_t{1} << 31,
                      "an axis of extent {} needs i64 indices")))
    return fail("an axis of extent ", extent.size, " needs i64 indices");
  return success();
}

FailureOr<Shape> ShapeRule::getSharedShape(unsigned lhs, unsigned rhs) const {
  if (failed(checkSameElementType(lhs, rhs)))
    return failure();
  Shape shape = getShape(lhs);
  if (failed(meet(shape, getShape(rhs))))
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

FailureOr<ShapeFormulas> ShapeRule::getFormulas(TypeRange declared) {
  ShapeFormulas formulas;
  requirements = &formulas.requirements;
  location.reset();
  FailureOr<SmallVector<Shape, 1>> shapes = run();
  if (failed(shapes) || llvm::any_of(types, llvm::IsaPred<UnrankedTensorType>))
    return failure();
  for (auto [type, shape] : llvm::zip_equal(declared, *shapes)) {
    // The type may say more than the operands do.
    Shape given = getShapeOf(type);
    if (!given.hasRank || given.getRank() != shape.getRank())
      return failure();
    SmallVector<AffineExpr, 4> &extents = formulas.results.emplace_back();
    for (auto [extent, said] : llvm::zip_equal(shape.extents, given.extents)) {
      if (ShapedType::isStatic(said.size) && failed(meet(extent, said)))
        return failure();
      extents.push_back(getFormula(extent));
    }
  }
  return formulas;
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
      auto known = ShapeFormulas::findExtent(result.getDefiningOp(), symbol);
      symbols.push_back(known ? known->materialize(builder, result.getLoc())
                              : OpFoldResult());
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
  if (op->hasTrait<OpTrait::AtLeastNOperands<1>::Impl>())
    return OpTrait::impl::verifyAtLeastNOperands(op, 1);
  if (op->hasTrait<OpTrait::AtLeastNOperands<2>::Impl>())
    return OpTrait::impl::verifyAtLeastNOperands(op, 2);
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
