//===- LinalgBuilder.cpp - The forms that topos ops lower to --------------===//

#include "Conversion/ToposToLinalg/LinalgBuilder.h"
#include "Simplify/Simplify.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos::lowering;

Type topos::lowering::getComputeType(Type element) {
  return element.isFloat(16) ? Float32Type::get(element.getContext()) : element;
}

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

Value LinalgBuilder::fill(ArrayRef<int64_t> shape, Value scalar) {
  Value empty = tensor::EmptyOp::create(*this, shape, scalar.getType());
  return linalg::FillOp::create(*this, scalar, empty).getResult(0);
}

Value LinalgBuilder::map(RankedTensorType type, ArrayRef<Access> inputs,
                         Body body) {
  Value empty =
      tensor::EmptyOp::create(*this, type.getShape(), type.getElementType());
  return update(inputs, empty, {},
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
  RankedTensorType type = getTensorType(tensor);
  if (type.getElementType() == element)
    return tensor;
  return map(type.clone(element), {tensor},
             [&](ValueRange x) { return cast(x[0], element); });
}

Value LinalgBuilder::reshape(Value tensor, ArrayRef<int64_t> shape) {
  // Cut both shapes into the shortest runs of equal volume. Each run collapses
  // to one axis and expands again, so that other axes stay as they are.
  RankedTensorType type = getTensorType(tensor);
  ArrayRef<int64_t> source = type.getShape();
  auto sourceRank = static_cast<int64_t>(source.size());
  auto rank = static_cast<int64_t>(shape.size());
  SmallVector<ReassociationIndices> collapsed, expanded;
  int64_t from = 0, to = 0;
  while (from < sourceRank && to < rank) {
    int64_t volume = source[from], target = shape[to];
    collapsed.push_back({from++});
    expanded.push_back({to++});
    while (volume != target) {
      if (volume < target) {
        volume *= source[from];
        collapsed.back().push_back(from++);
      } else {
        target *= shape[to];
        expanded.back().push_back(to++);
      }
    }
  }
  if (!collapsed.empty()) {
    llvm::append_range(collapsed.back(), llvm::seq(from, sourceRank));
    llvm::append_range(expanded.back(), llvm::seq(to, rank));
  }

  if (collapsed.size() != source.size())
    tensor = tensor::CollapseShapeOp::create(*this, tensor, collapsed);
  if (expanded.size() != shape.size())
    tensor = tensor::ExpandShapeOp::create(*this, type.clone(shape), tensor,
                                           expanded);
  return tensor;
}

Value LinalgBuilder::extractWindow(Value tensor, int64_t axis,
                                   OpFoldResult start, int64_t length) {
  return tensor::ExtractSliceOp::create(*this, tensor,
                                        getWindow(tensor, axis, start, length));
}

Value LinalgBuilder::insertWindow(Value window, Value tensor, int64_t axis,
                                  OpFoldResult start) {
  int64_t length = getTensorType(window).getDimSize(axis);
  return tensor::InsertSliceOp::create(*this, window, tensor,
                                       getWindow(tensor, axis, start, length));
}

void LinalgBuilder::checkBelow(Value value, int64_t end, const Twine &message) {
  // As an unsigned number, a negative value is past any end.
  value = toIndex(value);
  Value holds = arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, value,
                                      index(end));
  cf::AssertOp::create(*this, holds,
                       getStringAttr(describeLocation(op->getLoc()) + "'" +
                                     op->getName().stripDialect() + "' op " +
                                     message));
}
