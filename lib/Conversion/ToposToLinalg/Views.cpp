//===- Views.cpp - Lowers ops that rearrange, and windows -----------------===//

#include "Conversion/ToposToLinalg/Lowerings.h"

#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

/// A generic that copies `input`, reading it through `map`.
static Value view(LinalgBuilder &b, Value input, AffineMap map) {
  return b.map(b.getResultType(), {{input, map}},
               [](ValueRange x) { return x[0]; });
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

static Value fold(LinalgBuilder &b, FoldOp op, ValueRange input) {
  RankedTensorType windows = getTensorType(input[0]);
  int64_t axis = op.getAxis();
  // Terms arrive in ascending offset, so that loop is the outer of the two.
  auto order = llvm::to_vector(llvm::seq(windows.getRank()));
  std::swap(order[axis], order[axis + 1]);
  AffineMap swap = AffineMap::getPermutationMap(order, b.getContext());

  Type element = windows.getElementType();
  Value zeros =
      b.fill(op.getType().getShape(), b.constant(getComputeType(element), 0));
  Value sums = b.update(
      {{input[0], swap}}, {zeros, getSlidingMap(b, op, windows).compose(swap)},
      {axis, axis + 1},
      [&](ValueRange x) { return b.add(x[1], b.widen(x[0])); });
  return b.round(sums, element);
}

/// The start of a window of `length`, as an index that has been checked.
static Value getCheckedStart(LinalgBuilder &b, Value start, Value input,
                             int64_t axis, int64_t length) {
  if (isa<TensorType>(start.getType()))
    start = b.toIndex(tensor::ExtractOp::create(b, start, ValueRange()));
  int64_t last = getTensorType(input).getDimSize(axis) - length;
  b.checkBelow(start, last + 1, "start {} is outside [0, " + Twine(last) + "]");
  return start;
}

void lowering::addViews(const Lowerings &lowerings) {
  lowerings.add([](LinalgBuilder &b, BroadcastOp op, ValueRange x) {
    return view(b, b.reshape(x[0], {}),
                AffineMap::get(op.getShape().size(), /*symbolCount=*/0,
                               b.getContext()));
  });
  lowerings.add([](LinalgBuilder &b, BroadcastAlongOp op, ValueRange x) {
    return view(b, x[0], b.getMapWithout(op.getType().getRank(), op.getAxis()));
  });
  lowerings.add([](LinalgBuilder &b, ReshapeOp op, ValueRange x) {
    return b.reshape(x[0], op.getShape());
  });
  lowerings.add([](LinalgBuilder &b, PermuteOp op, ValueRange x) {
    if (op.getOrder().empty())
      return x[0];
    auto order = AffineMap::getPermutationMap(op.getOrder(), b.getContext());
    return view(b, x[0], inversePermutation(order));
  });
  lowerings.add([](LinalgBuilder &b, ReverseOp op, ValueRange x) {
    RankedTensorType type = b.getResultType();
    int64_t axis = op.getAxis();
    AffineExpr mirrored = type.getDimSize(axis) - 1 - b.getAffineDimExpr(axis);
    AffineMap others = b.getMapWithout(type.getRank(), axis);
    return view(b, x[0], others.insertResult(mirrored, axis));
  });
  lowerings.add([](LinalgBuilder &b, ConcatOp op, ValueRange x) {
    return tensor::ConcatOp::create(b, b.getResultType(), op.getAxis(), x);
  });
  lowerings.add([](LinalgBuilder &b, NarrowOp op, ValueRange x) {
    return b.extractWindow(x[0], op.getAxis(), b.getIndexAttr(op.getStart()),
                           op.getLen());
  });
  lowerings.add([](LinalgBuilder &b, PadOp op, ValueRange x) {
    RankedTensorType type = b.getResultType();
    Value zeros = b.fill(type.getShape(), b.constant(type.getElementType(), 0));
    return b.insertWindow(x[0], zeros, op.getAxis(),
                          b.getIndexAttr(op.getStart()));
  });
  lowerings.add([](LinalgBuilder &b, NarrowAtOp op, ValueRange x) {
    Value start = getCheckedStart(b, x[1], x[0], op.getAxis(), op.getLen());
    return b.extractWindow(x[0], op.getAxis(), start, op.getLen());
  });
  lowerings.add([](LinalgBuilder &b, UpdateAtOp op, ValueRange x) {
    int64_t length = getTensorType(x[1]).getDimSize(op.getAxis());
    Value start = getCheckedStart(b, x[2], x[0], op.getAxis(), length);
    return b.insertWindow(x[1], x[0], op.getAxis(), start);
  });
  lowerings.add([](LinalgBuilder &b, UnfoldOp op, ValueRange x) {
    return view(b, x[0], getSlidingMap(b, op, b.getResultType()));
  });
  lowerings.add(fold);
}
