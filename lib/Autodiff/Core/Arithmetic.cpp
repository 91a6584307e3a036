//===- Arithmetic.cpp - The ops in which derivatives add up ---------------===//

#include "topos/Autodiff/Arithmetic.h"

#include "topos/Autodiff/Interfaces.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

static SmallVector<Value> createDynamicExtents(OpBuilder &builder, Location loc,
                                               Value value) {
  SmallVector<Value> extents;
  if (auto type = dyn_cast<RankedTensorType>(value.getType()))
    for (int64_t axis : llvm::seq(type.getRank()))
      if (type.isDynamicDim(axis))
        extents.push_back(tensor::DimOp::create(builder, loc, value, axis));
  return extents;
}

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
  TypedAttr entry = builder.getFloatAttr(getElementTypeOrSelf(type), value);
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
  if (getElementTypeOrSelf(value).getIntOrFloatBitWidth() <
      element.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(builder, loc, type, value);
  return arith::TruncFOp::create(builder, loc, type, value);
}

bool Arithmetic::readsPart(Operation *op) const {
  return isa<tensor::ExtractOp, tensor::ExtractSliceOp>(op);
}

Value Arithmetic::createZero(OpBuilder &builder, Location loc,
                             Value primal) const {
  if (auto foreign = dyn_cast<DifferentiableTypeInterface>(primal.getType()))
    return foreign.createZero(builder, loc, primal);
  return createSplat(builder, loc, getCotangentType(primal.getType()),
                     createDynamicExtents(builder, loc, primal), 0);
}

Value Arithmetic::createOnes(OpBuilder &builder, Location loc,
                             Value primal) const {
  if (isa<DifferentiableTypeInterface>(primal.getType()))
    return createZero(builder, loc, primal);
  return createSplat(builder, loc, getCotangentType(primal.getType()),
                     createDynamicExtents(builder, loc, primal), 1);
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
        builder, loc, lhs.getType(), createDynamicExtents(builder, loc, lhs));
    return linalg::AddOp::create(builder, loc, ValueRange{lhs, rhs}, empty)
        .getResult(0);
  }

  Value createConvert(OpBuilder &builder, Location loc, Value value,
                      Type element) const override {
    if (!isa<TensorType>(value.getType()))
      return Arithmetic::createConvert(builder, loc, value, element);
    Value empty = tensor::EmptyOp::create(
        builder, loc, withElement(value.getType(), element),
        createDynamicExtents(builder, loc, value));
    return linalg::CopyOp::create(builder, loc, value, empty).getResult(0);
  }
};
} // namespace

const Arithmetic &topos::chooseUpstreamArithmetic(Block &block) {
  static const Arithmetic withArith;
  static const LinalgArithmetic withLinalg;
  WalkResult search = block.walk([](Operation *op) {
    return isa_and_present<linalg::LinalgDialect>(op->getDialect())
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return search.wasInterrupted() ? withLinalg : withArith;
}
