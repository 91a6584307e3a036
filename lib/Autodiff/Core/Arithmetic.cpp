//===- Arithmetic.cpp - The ops in which derivatives add up ---------------===//

#include "topos/Autodiff/Arithmetic.h"

#include "topos/Autodiff/Interfaces.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

static Type withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

bool topos::isNarrow(Type type) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  return element && element.getWidth() < 32 &&
         !isa<DifferentiableTypeInterface>(type);
}

Type topos::getSumType(Type type) {
  return isNarrow(type) ? Float32Type::get(type.getContext())
                        : getElementTypeOrSelf(type);
}

Value Arithmetic::createSplat(OpBuilder &builder, Location loc, Type type,
                              ValueRange extents, double value) const {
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
  return arith::AddFOp::create(builder, loc, lhs, rhs);
}

Value Arithmetic::createConvert(OpBuilder &builder, Location loc, Value value,
                                Type element) const {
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

namespace {
/// A pipeline that lowers linalg may well not lower arith ops on tensors.
class LinalgArithmetic : public Arithmetic {
public:
  Value createSplat(OpBuilder &builder, Location loc, Type type,
                    ValueRange extents, double value) const override {
    Value scalar = Arithmetic::createSplat(
        builder, loc, isa<TensorType>(type) ? getElementTypeOrSelf(type) : type,
        {}, value);
    if (!isa<TensorType>(type))
      return scalar;
    Value empty = tensor::EmptyOp::create(builder, loc, type, extents);
    return linalg::FillOp::create(builder, loc, scalar, empty).getResult(0);
  }

  Value createAdd(OpBuilder &builder, Location loc, Value lhs,
                  Value rhs) const override {
    if (!isa<TensorType>(lhs.getType()))
      return Arithmetic::createAdd(builder, loc, lhs, rhs);
    Value empty = tensor::EmptyOp::create(
        builder, loc, lhs.getType(),
        tensor::createDynamicDimValues(builder, loc, lhs));
    return linalg::AddOp::create(builder, loc, ValueRange{lhs, rhs}, empty)
        .getResult(0);
  }

  Value createConvert(OpBuilder &builder, Location loc, Value value,
                      Type element) const override {
    if (!isa<TensorType>(value.getType()))
      return Arithmetic::createConvert(builder, loc, value, element);
    Value empty = tensor::EmptyOp::create(
        builder, loc, withElement(value.getType(), element),
        tensor::createDynamicDimValues(builder, loc, value));
    return linalg::CopyOp::create(builder, loc, value, empty).getResult(0);
  }
};
} // namespace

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
