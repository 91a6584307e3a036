//===- Softmax.cpp - Softmax as generics ----------------------------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "Support/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;

namespace {
/// Builds generics over the axes of a softmax. An operand of a lower rank lacks
/// the softmax's axis.
class RowBuilder : public ImplicitLocOpBuilder {
public:
  RowBuilder(linalg::SoftmaxOp op, PatternRewriter &rewriter)
      : ImplicitLocOpBuilder(op.getLoc(), rewriter), axis(op.getDimension()) {
    for (int64_t each : llvm::seq(op.getInputOperandRank()))
      extents.push_back(
          Extent::of(op.getInput(), each).materialize(*this, getLoc()));
  }

  Value createEmpty(Type element) {
    return tensor::EmptyOp::create(*this, extents, element);
  }

  /// A tensor with `value` for each row.
  Value fillRows(FloatType type, const APFloat &value) {
    SmallVector<OpFoldResult> rows(extents);
    rows.erase(rows.begin() + axis);
    Value start = arith::ConstantFloatOp::create(*this, type, value);
    Value empty = tensor::EmptyOp::create(*this, rows, type);
    return linalg::FillOp::create(*this, start, empty).getResult(0);
  }

  Value update(ValueRange inputs, Value output,
               function_ref<Value(ValueRange)> body) {
    auto isPerRow = [&](Value tensor) {
      return cast<ShapedType>(tensor.getType()).getShape().size() <
             extents.size();
    };
    AffineMap whole = getMultiDimIdentityMap(extents.size());
    SmallVector<AffineMap> maps;
    for (Value operand : llvm::concat<Value>(inputs, ValueRange(output)))
      maps.push_back(isPerRow(operand) ? whole.dropResult(axis) : whole);
    SmallVector<utils::IteratorType> iterators(extents.size(),
                                               utils::IteratorType::parallel);
    if (isPerRow(output))
      iterators[axis] = utils::IteratorType::reduction;
    auto buildBody = [&](OpBuilder &, Location, ValueRange scalars) {
      linalg::YieldOp::create(*this, body(scalars));
    };
    return linalg::GenericOp::create(*this, output.getType(), inputs, output,
                                     maps, iterators, buildBody)
        .getResult(0);
  }

private:
  int64_t axis;
  SmallVector<OpFoldResult> extents;
};
} // namespace

/// Upstream has no loops for this op, so it works on a copy of its input.
static void moveToTensors(linalg::SoftmaxOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value input = bufferization::ToTensorOp::create(
      b, memref::getTensorTypeFromMemRefType(op.getInput().getType()),
      op.getInput());
  Value empty =
      tensor::EmptyOp::create(b, tensor::getMixedSizes(b, b.getLoc(), input),
                              getElementTypeOrSelf(op.getOutput()));
  Value result = linalg::SoftmaxOp::create(b, empty.getType(), input, empty,
                                           op.getDimension())
                     ->getResult(0);
  rewriter.replaceOpWithNewOp<bufferization::MaterializeInDestinationOp>(
      op, TypeRange(), result, op.getOutput(), /*restrict=*/false,
      /*writable=*/true);
}

LogicalResult kernel::decomposeSoftmax(linalg::SoftmaxOp op,
                                       PatternRewriter &rewriter) {
  if (op.hasPureBufferSemantics()) {
    moveToTensors(op, rewriter);
    return success();
  }
  auto type = dyn_cast<FloatType>(getElementTypeOrSelf(op.getInput()));
  if (!op.hasPureTensorSemantics() || !type ||
      getElementTypeOrSelf(op.getOutput()) != type)
    return failure();
  RowBuilder b(op, rewriter);
  FloatType wide = type.getWidth() < 32 ? b.getF32Type() : type;
  const llvm::fltSemantics &semantics = wide.getFloatSemantics();
  auto widen = [&](Value x) -> Value {
    return wide == type ? x : arith::ExtFOp::create(b, wide, x);
  };

  Value largest =
      b.update(op.getInput(),
               b.fillRows(wide, APFloat::getInf(semantics, /*Negative=*/true)),
               [&](ValueRange x) {
                 return arith::MaximumFOp::create(b, x[1], widen(x[0]));
               });
  Value powers = b.update({op.getInput(), largest}, b.createEmpty(wide),
                          [&](ValueRange x) {
                            return math::ExpOp::create(
                                b, arith::SubFOp::create(b, widen(x[0]), x[1]));
                          });
  Value totals = b.update(
      powers, b.fillRows(wide, APFloat::getZero(semantics)),
      [&](ValueRange x) { return arith::AddFOp::create(b, x[1], x[0]); });
  rewriter.replaceOp(
      op,
      b.update({powers, totals}, op.getOutput(), [&](ValueRange x) -> Value {
        Value share = arith::DivFOp::create(b, x[0], x[1]);
        return wide == type ? share : arith::TruncFOp::create(b, type, share);
      }));
  return success();
}
