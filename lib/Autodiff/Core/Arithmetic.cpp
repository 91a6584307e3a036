//===- Arithmetic.cpp - The ops in which derivatives add up ---------------===//

#include "topos/Autodiff/Arithmetic.h"

#include "Autodiff/Loops/Iteration.h"
#include "topos/Autodiff/Interfaces.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

static Type withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

FloatType topos::getRealType(Type type) {
  if (auto tensor = dyn_cast<TensorType>(type))
    type = tensor.getElementType();
  if (auto number = dyn_cast<ComplexType>(type))
    type = number.getElementType();
  else if (auto lanes = dyn_cast<VectorType>(type))
    type = lanes.getElementType();
  return dyn_cast<FloatType>(type);
}

bool topos::isNarrow(Type type) {
  FloatType real = getRealType(type);
  return real && real.getWidth() < 32 &&
         !isa<VectorType>(getElementTypeOrSelf(type)) &&
         !isa<DifferentiableTypeInterface>(type);
}

Type topos::getSumType(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (!isNarrow(type))
    return element;
  Type wide = Float32Type::get(type.getContext());
  return isa<ComplexType>(element) ? ComplexType::get(wide) : wide;
}

namespace {
/// A pipeline that lowers linalg may well not lower arith ops on tensors. This
/// builds only generics, since the named ops change from one MLIR to the next.
class LinalgArithmetic : public Arithmetic {
public:
  Value createSplat(OpBuilder &builder, Location loc, Type type,
                    ValueRange extents, double value) const override {
    auto tensor = dyn_cast<TensorType>(type);
    Value entry = Arithmetic::createSplat(
        builder, loc, tensor ? tensor.getElementType() : type, {}, value);
    if (!tensor)
      return entry;
    return createFilled(builder, loc, entry,
                        tensor::EmptyOp::create(builder, loc, type, extents));
  }

  Value createAdd(OpBuilder &builder, Location loc, Value lhs,
                  Value rhs) const override {
    if (!isa<TensorType>(lhs.getType()))
      return Arithmetic::createAdd(builder, loc, lhs, rhs);
    return mapEntries(builder, loc, {lhs, rhs}, [&](ArrayRef<Value> at) {
      return Arithmetic::createAdd(builder, loc, at[0], at[1]);
    });
  }

  Value createConvert(OpBuilder &builder, Location loc, Value value,
                      Type element) const override {
    if (!isa<TensorType>(value.getType()))
      return Arithmetic::createConvert(builder, loc, value, element);
    Value empty = tensor::EmptyOp::create(
        builder, loc, withElement(value.getType(), element),
        tensor::createDynamicDimValues(builder, loc, value));
    Iteration each(builder, loc, IterationSpace(value));
    return each.finishWriting(
        Arithmetic::createConvert(builder, loc, each.load(value), element),
        empty);
  }
};
} // namespace

/// Whether `type` is a tensor that no arith op computes on.
static bool needsLinalg(Type type) {
  return isa<TensorType>(type) &&
         isa<ComplexType, VectorType>(getElementTypeOrSelf(type));
}

Value Arithmetic::createSplat(OpBuilder &builder, Location loc, Type type,
                              ValueRange extents, double value) const {
  if (needsLinalg(type))
    return LinalgArithmetic().createSplat(builder, loc, type, extents, value);
  if (isa<ComplexType>(type))
    return complex::ConstantOp::create(
        builder, loc, type,
        builder.getArrayAttr({builder.getFloatAttr(getRealType(type), value),
                              builder.getFloatAttr(getRealType(type), 0)}));
  Type element = getElementTypeOrSelf(type);
  TypedAttr entry =
      isa<FloatType>(element)
          ? TypedAttr(builder.getFloatAttr(element, value))
          : builder.getIntegerAttr(element, static_cast<int64_t>(value));
  auto shaped = dyn_cast<ShapedType>(type);
  if (shaped && extents.empty())
    return arith::ConstantOp::create(builder, loc,
                                     DenseElementsAttr::get(shaped, entry));
  Value scalar = arith::ConstantOp::create(builder, loc, entry);
  if (!shaped)
    return scalar;
  return tensor::SplatOp::create(builder, loc, scalar, type, extents);
}

Value Arithmetic::createAdd(OpBuilder &builder, Location loc, Value lhs,
                            Value rhs) const {
  if (needsLinalg(lhs.getType()))
    return LinalgArithmetic().createAdd(builder, loc, lhs, rhs);
  if (isa<ComplexType>(lhs.getType()))
    return complex::AddOp::create(builder, loc, lhs, rhs);
  return arith::AddFOp::create(builder, loc, lhs, rhs);
}

Value Arithmetic::createConvert(OpBuilder &builder, Location loc, Value value,
                                Type element) const {
  if (needsLinalg(value.getType()))
    return LinalgArithmetic().createConvert(builder, loc, value, element);
  if (isa<ComplexType>(element)) {
    Value parts[] = {complex::ReOp::create(builder, loc, value),
                     complex::ImOp::create(builder, loc, value)};
    for (Value &part : parts)
      part = createConvert(builder, loc, part, getRealType(element));
    return complex::CreateOp::create(builder, loc, element, parts[0], parts[1]);
  }
  Type type = withElement(value.getType(), element);
  unsigned width = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  // No op converts between two types of one width.
  if (width == element.getIntOrFloatBitWidth())
    value = createConvert(builder, loc, value, builder.getF64Type());
  else if (width < element.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(builder, loc, type, value);
  return arith::TruncFOp::create(builder, loc, type, value);
}

bool Arithmetic::readsPart(Operation *op) const {
  // A padding that may have a derivative is more than a part.
  if (auto read = dyn_cast<vector::TransferReadOp>(op)) {
    Operation *padding = read.getPadding().getDefiningOp();
    return padding && padding->hasTrait<OpTrait::ConstantLike>();
  }
  return isa<tensor::ExtractOp, tensor::ExtractSliceOp>(op);
}

Value Arithmetic::createSplatLike(OpBuilder &builder, Location loc, Value like,
                                  double value) const {
  auto type = dyn_cast<RankedTensorType>(like.getType());
  if (!type)
    return createSplat(builder, loc, like.getType(), {}, value);
  return createSplat(builder, loc, type.dropEncoding(),
                     tensor::createDynamicDimValues(builder, loc, like), value);
}

Value Arithmetic::createZero(OpBuilder &builder, Location loc,
                             Value primal) const {
  if (auto foreign = dyn_cast<DifferentiableTypeInterface>(primal.getType()))
    return foreign.createZero(builder, loc, primal);
  return createSplatLike(builder, loc, primal, 0);
}

bool topos::usesDialect(Block &block, StringRef name) {
  WalkResult search = block.walk([&](Operation *op) {
    return op->getName().getDialectNamespace() == name ? WalkResult::interrupt()
                                                       : WalkResult::advance();
  });
  return search.wasInterrupted();
}

const Arithmetic &topos::chooseUpstreamArithmetic(Block &block) {
  static const Arithmetic withArith;
  static const LinalgArithmetic withLinalg;
  return usesDialect(block, linalg::LinalgDialect::getDialectNamespace())
             ? withLinalg
             : withArith;
}
