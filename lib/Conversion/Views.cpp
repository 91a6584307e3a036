//===- Views.cpp - Lowers ops that rearrange, and windows -----------------===//

#include "Conversion/Lowering.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

/// A generic that copies `input`, reading it through `map`.
static Value view(LinalgBuilder &b, RankedTensorType type, Value input,
                  AffineMap map) {
  return b.map(type, {{input, map}}, [](ValueRange x) { return x[0]; });
}

/// From the axes of a tensor of `windows` to those of the tensor they slide on.
template <typename Op>
static AffineMap getSlidingMap(LinalgBuilder &b, Op op,
                               RankedTensorType windows) {
  int64_t axis = op.getAxis();
  // A stride that is never taken may be too large to compute with.
  int64_t step = windows.getDimSize(axis) > 1 ? op.getStep() : 1;
  int64_t dilation = op.getSize() > 1 ? op.getDilation() : 1;
  return b.getMultiDimIdentityMap(windows.getRank())
      .dropResults({axis, axis + 1})
      .insertResult(b.getAffineDimExpr(axis) * step +
                        b.getAffineDimExpr(axis + 1) * dilation,
                    axis);
}

static Value fold(LinalgBuilder &b, FoldOp op, Value input) {
  RankedTensorType windows = getTensorType(input);
  int64_t axis = op.getAxis();
  // Terms arrive in ascending offset, so that loop is the outer of the two.
  auto order = llvm::to_vector(llvm::seq(windows.getRank()));
  std::swap(order[axis], order[axis + 1]);
  AffineMap swap = AffineMap::getPermutationMap(order, b.getContext());

  Type element = windows.getElementType();
  Value zeros =
      b.fill(op.getType().getShape(), b.constant(getComputeType(element), 0));
  Value sums = b.update(
      {{input, swap}}, {zeros, getSlidingMap(b, op, windows).compose(swap)},
      {axis, axis + 1},
      [&](ValueRange x) { return b.add(x[1], b.widen(x[0])); });
  return b.round(sums, element);
}

/// The start of a window of `length`, as an index that has been checked.
static Value getCheckedStart(LinalgBuilder &b, Operation *op, Value start,
                             Value input, int64_t axis, int64_t length) {
  if (isa<TensorType>(start.getType()))
    start = b.toIndex(tensor::ExtractOp::create(b, start, ValueRange()));
  int64_t last = getTensorType(input).getDimSize(axis) - length;
  b.checkBelow(op, start, last + 1,
               "start {} is outside [0, " + Twine(last) + "]");
  return start;
}

Value lowering::lowerView(LinalgBuilder &b, Operation *op,
                          ValueRange operands) {
  RankedTensorType type = getLoweredResultType(op);
  int64_t rank = type.getRank();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](BroadcastOp) {
        return view(b, type, b.reshape(operands[0], {}),
                    AffineMap::get(rank, /*symbolCount=*/0, b.getContext()));
      })
      .Case([&](BroadcastAlongOp op) {
        return view(b, type, operands[0], b.getMapWithout(rank, op.getAxis()));
      })
      .Case([&](ReshapeOp) { return b.reshape(operands[0], type.getShape()); })
      .Case([&](PermuteOp op) {
        if (rank == 0)
          return operands[0];
        return view(b, type, operands[0],
                    inversePermutation(AffineMap::getPermutationMap(
                        op.getOrder(), b.getContext())));
      })
      .Case([&](ConcatOp op) {
        return tensor::ConcatOp::create(b, type, op.getAxis(), operands);
      })
      .Case([&](NarrowOp op) {
        return b.extractWindow(operands[0], op.getAxis(),
                               b.getIndexAttr(op.getStart()), op.getLen());
      })
      .Case([&](PadOp op) {
        Value zeros =
            b.fill(type.getShape(), b.constant(type.getElementType(), 0));
        return b.insertWindow(operands[0], zeros, op.getAxis(),
                              b.getIndexAttr(op.getStart()));
      })
      .Case([&](NarrowAtOp op) {
        Value start = getCheckedStart(b, op, operands[1], operands[0],
                                      op.getAxis(), op.getLen());
        return b.extractWindow(operands[0], op.getAxis(), start, op.getLen());
      })
      .Case([&](UpdateAtOp op) {
        int64_t length = getTensorType(operands[1]).getDimSize(op.getAxis());
        Value start = getCheckedStart(b, op, operands[2], operands[0],
                                      op.getAxis(), length);
        return b.insertWindow(operands[1], operands[0], op.getAxis(), start);
      })
      .Case([&](UnfoldOp op) {
        return view(b, type, operands[0], getSlidingMap(b, op, type));
      })
      .Case([&](FoldOp op) { return fold(b, op, operands[0]); })
      .Default(Value());
}
