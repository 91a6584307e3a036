//===- HloBuilder.cpp - Builds StableHLO without its library --------------===//

#include "Conversion/ToposToStableHLO/HloBuilder.h"

#include "Dialect/Transforms/Slices.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace topos;
using namespace topos::hlo;

RankedTensorType hlo::convertType(Type type) {
  if (auto selection = dyn_cast<SelectionType>(type))
    type = getIndicesType(selection);
  auto tensor = dyn_cast<TensorType>(type);
  Type element = tensor ? tensor.getElementType() : type;
  if (element.isIndex())
    element = IntegerType::get(type.getContext(), 64);
  else if (element.isSignedInteger())
    element =
        IntegerType::get(type.getContext(), element.getIntOrFloatBitWidth());
  bool isKnown =
      isa<BFloat16Type, Float16Type, Float32Type, Float64Type>(element) ||
      (element.isInteger() &&
       llvm::is_contained({1, 8, 16, 32, 64}, element.getIntOrFloatBitWidth()));
  if (!isKnown || (tensor && !tensor.hasStaticShape()))
    return nullptr;
  return RankedTensorType::get(tensor ? tensor.getShape() : ArrayRef<int64_t>(),
                               element);
}

Axes hlo::listAxes(int64_t rank, int64_t left) {
  auto axes = llvm::to_vector_of<int64_t>(llvm::seq(rank));
  llvm::erase(axes, left);
  return axes;
}

Operation *HloBuilder::createOp(StringRef name, TypeRange types,
                                ValueRange operands, Attributes attributes,
                                unsigned regions) {
  std::string full =
      name.contains('.') ? name.str() : "stablehlo." + name.str();
  OperationState state(getLoc(), full, operands, types, attributes);
  while (state.regions.size() < regions)
    state.addRegion();
  return OpBuilder::create(state);
}

void HloBuilder::fill(Region &region, TypeRange arguments,
                      function_ref<SmallVector<Value>(ValueRange)> body) {
  InsertionGuard guard(*this);
  Block *block = createBlock(&region, {}, arguments,
                             SmallVector<Location>(arguments.size(), getLoc()));
  createOp("return", {}, body(block->getArguments()));
}

NamedAttribute HloBuilder::list(StringRef name, ArrayRef<int64_t> numbers) {
  return getNamedAttr(name, getDenseI64ArrayAttr(numbers));
}

NamedAttribute HloBuilder::parse(StringRef name, const Twine &text) {
  return getNamedAttr(name, parseAttribute(text.str(), getContext()));
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

Value HloBuilder::constant(DenseElementsAttr value) {
  return op("constant", value.getType(), {}, getNamedAttr("value", value));
}

Value HloBuilder::splat(RankedTensorType type, Attribute element) {
  Value scalar = constant(
      DenseElementsAttr::get(type.clone(ArrayRef<int64_t>()), element));
  return broadcast(scalar, type.getShape(), {});
}

Value HloBuilder::integer(RankedTensorType type, int64_t number) {
  Type element = type.getElementType();
  if (element.isFloat())
    return real(type, static_cast<double>(number));
  return splat(type, getIntegerAttr(
                         element, APInt(element.getIntOrFloatBitWidth(), number,
                                        /*isSigned=*/true,
                                        /*implicitTrunc=*/true)));
}

Value HloBuilder::real(RankedTensorType type, double number) {
  return splat(type, getFloatAttr(type.getElementType(), number));
}

Value HloBuilder::iota(RankedTensorType type, int64_t axis) {
  return op("iota", type, {},
            getNamedAttr("iota_dimension", getI64IntegerAttr(axis)));
}

Value HloBuilder::compare(StringRef direction, Value a, Value b) {
  return op("compare", hlo::getType(a).clone(getI1Type()), {a, b},
            parse("comparison_direction",
                  "#stablehlo<comparison_direction " + direction + ">"));
}

Value HloBuilder::isNonzero(Value x) {
  if (getElementTypeOrSelf(x).isInteger(1))
    return x;
  return compare("NE", x, integer(hlo::getType(x), 0));
}

Value HloBuilder::extremum(StringRef name, Value a, Value b) {
  Value result = map(name, {a, b});
  for (Value x : {a, b})
    result = select(compare("NE", x, x), x, result);
  return result;
}

/// The least or the greatest value of `element`.
static Attribute getLimit(Type element, bool isLeast) {
  if (auto real = dyn_cast<FloatType>(element))
    return FloatAttr::get(element,
                          APFloat::getInf(real.getFloatSemantics(), isLeast));
  unsigned width = element.getIntOrFloatBitWidth();
  bool isUnsigned = element.isUnsignedInteger();
  return IntegerAttr::get(element,
                          isLeast ? APSInt::getMinValue(width, isUnsigned)
                                  : APSInt::getMaxValue(width, isUnsigned));
}

Value HloBuilder::widen(Value x) {
  if (!isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(x)))
    return x;
  return op("convert", hlo::getType(x).clone(getF32Type()), x);
}

Value HloBuilder::convert(Value x, Type element) {
  RankedTensorType type = hlo::getType(x).clone(element);
  if (type == x.getType())
    return x;
  if (element.isInteger(1))
    return isNonzero(x);
  if (isa<BFloat16Type, Float16Type>(element))
    return op("convert", type, convert(x, getF32Type()));
  if (element.isFloat() || !getElementTypeOrSelf(x).isFloat())
    return op("convert", type, x);

  // StableHLO leaves open what a float gives that the integer cannot hold.
  x = widen(x);
  bool isUnsigned = element.isUnsignedInteger();
  double end = std::ldexp(1, static_cast<int>(element.getIntOrFloatBitWidth()) -
                                 !isUnsigned);
  Value result = op("convert", type, x);
  for (bool isLeast : {false, true}) {
    Value bound = real(hlo::getType(x), isLeast ? -end * !isUnsigned : end);
    Value isPast = compare(isLeast ? "LE" : "GE", x, bound);
    result = select(isPast, splat(type, getLimit(element, isLeast)), result);
  }
  Value isNumber = compare("EQ", x, x);
  return select(isNumber, result, integer(type, 0));
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

Value HloBuilder::reshape(Value x, ArrayRef<int64_t> shape) {
  RankedTensorType type = hlo::getType(x).clone(shape);
  return type == x.getType() ? x : op("reshape", type, x);
}

Value HloBuilder::broadcast(Value x, ArrayRef<int64_t> shape,
                            ArrayRef<int64_t> axes) {
  if (shape.empty())
    return x;
  return op("broadcast_in_dim", hlo::getType(x).clone(shape), x,
            list("broadcast_dimensions", axes));
}

Value HloBuilder::slice(Value x, int64_t axis, int64_t start, int64_t count,
                        int64_t step) {
  Axes shape = getShape(x), limits = shape;
  Axes starts(shape.size(), 0), steps(shape.size(), 1);
  shape[axis] = count;
  starts[axis] = start;
  steps[axis] = step;
  limits[axis] = start + ((count - 1) * step) + 1;
  return op("slice", hlo::getType(x).clone(shape), x,
            {list("start_indices", starts), list("limit_indices", limits),
             list("strides", steps)});
}

Value HloBuilder::pad(Value x, int64_t axis, int64_t start, int64_t extent,
                      int64_t step) {
  Axes shape = getShape(x), low(shape.size(), 0), high = low, gaps = low;
  low[axis] = start;
  high[axis] = extent - start - ((shape[axis] - 1) * step) - 1;
  gaps[axis] = step - 1;
  shape[axis] = extent;
  RankedTensorType type = hlo::getType(x).clone(shape);
  return op("pad", type, {x, integer(type.clone(ArrayRef<int64_t>()), 0)},
            {list("edge_padding_low", low), list("edge_padding_high", high),
             list("interior_padding", gaps)});
}

Value HloBuilder::concatenate(ValueRange parts, int64_t axis) {
  Axes shape = getShape(parts.front());
  for (Value part : parts.drop_front())
    shape[axis] += getShape(part)[axis];
  return op("concatenate", hlo::getType(parts.front()).clone(shape), parts,
            getNamedAttr("dimension", getI64IntegerAttr(axis)));
}

Value HloBuilder::readAt(Value x, ValueRange starts, ArrayRef<int64_t> sizes) {
  SmallVector<Value> operands = {x};
  llvm::append_range(operands, starts);
  return op("dynamic_slice", hlo::getType(x).clone(sizes), operands,
            list("slice_sizes", sizes));
}

Value HloBuilder::writeAt(Value x, Value update, ValueRange starts) {
  SmallVector<Value> operands = {x, update};
  llvm::append_range(operands, starts);
  return op("dynamic_update_slice", x.getType(), operands);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

void HloBuilder::fillWithCombiner(Region &region, StringRef combiner,
                                  Type element) {
  Type scalar = RankedTensorType::get({}, element);
  fill(region, {scalar, scalar}, [&](ValueRange pair) -> SmallVector<Value> {
    return {map(combiner, pair)};
  });
}

Value HloBuilder::reduce(StringRef combiner, Value x, ArrayRef<int64_t> axes) {
  Axes shape = getShape(x);
  for (int64_t axis : llvm::reverse(axes))
    shape.erase(shape.begin() + axis);
  Type element = getElementTypeOrSelf(x);
  auto scalar = RankedTensorType::get({}, element);
  Value start = combiner == "add" || combiner == "or"
                    ? integer(scalar, 0)
                    : splat(scalar, getLimit(element, combiner == "maximum"));
  Operation *reduction = createOp("reduce", scalar.clone(shape), {x, start},
                                  list("dimensions", axes), /*regions=*/1);
  fillWithCombiner(reduction->getRegion(0), combiner, element);
  return reduction->getResult(0);
}
