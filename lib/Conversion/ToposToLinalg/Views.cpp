//===- Views.cpp - Lowers ops that rearrange, and windows -----------------===//

#include "Conversion/ToposToLinalg/Lowerings.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

/// A generic that copies `input`, reading it through `map`.
static Value view(LinalgBuilder &b, Value input, AffineMap map) {
  return b.map({{input, map}}, [](ValueRange x) { return x[0]; });
}

/// From the axes of a tensor of `windows` to those of the tensor they slide on.
template <typename Op>
static AffineMap getSlidingMap(LinalgBuilder &b, Op op,
                               ArrayRef<Length> windows) {
  int64_t axis = op.getAxis();
  // A stride that is never taken may be too large to compute with.
  int64_t step = windows[axis] != 1 ? op.getStep() : 1;
  int64_t dilation = op.getSize() > 1 ? op.getDilation() : 1;
  return b.getMultiDimIdentityMap(windows.size())
      .dropResults({axis, axis + 1})
      .insertResult(b.getAffineDimExpr(axis) * step +
                        b.getAffineDimExpr(axis + 1) * dilation,
                    axis);
}

static Value fold(LinalgBuilder &b, FoldOp op, ValueRange input) {
  Lengths windows = b.getShape(input[0]);
  int64_t axis = op.getAxis();
  // Terms arrive in ascending offset, so that loop is the outer of the two.
  auto order = llvm::to_vector(llvm::seq<int64_t>(windows.size()));
  std::swap(order[axis], order[axis + 1]);
  AffineMap swap = AffineMap::getPermutationMap(order, b.getContext());

  Type element = b.getResultElement();
  Value zeros =
      b.fill(b.getResultShape(), b.constant(getComputeType(element), 0));
  Value sums = b.update(
      {{input[0], swap}}, {zeros, getSlidingMap(b, op, windows).compose(swap)},
      {axis, axis + 1},
      [&](ValueRange x) { return b.add(x[1], b.widen(x[0])); });
  return b.round(sums, element);
}

static Value reverse(LinalgBuilder &b, ReverseOp op, ValueRange x) {
  int64_t axis = op.getAxis(), rank = op.getType().getRank();
  Length last = b.getResultShape()[axis] - 1;
  if (last.isStatic()) {
    AffineExpr mirrored = last.getEntry() - b.getAffineDimExpr(axis);
    return view(b, x[0],
                b.getMapWithout(rank, axis).insertResult(mirrored, axis));
  }
  // An indexing map takes no symbol.
  Value end = b.index(last);
  return b.map({}, [&](ValueRange) {
    auto position = llvm::map_to_vector(llvm::seq(rank), [&](int64_t loop) {
      return Value(linalg::IndexOp::create(b, loop));
    });
    position[axis] = arith::SubIOp::create(b, end, position[axis]);
    return tensor::ExtractOp::create(b, x[0], position);
  });
}

/// The start of a window of `length`, as an index that has been checked.
static Value getCheckedStart(LinalgBuilder &b, Value start, Value input,
                             int64_t axis, const Length &length) {
  if (isa<TensorType>(start.getType()))
    start = b.toIndex(tensor::ExtractOp::create(b, start, ValueRange()));
  Length last = b.getExtent(input, axis) - length;
  // As an unsigned number, a negative start is past any end.
  if (last.isStatic())
    b.check(arith::CmpIPredicate::ult, start, b.index(last + 1),
            "start {} is outside [0, " + Twine(last.getEntry()) + "]");
  else
    b.check(arith::CmpIPredicate::ule, start, b.index(last),
            "start {} is outside the range from 0 to " + kRightSide);
  return start;
}

/// The start of a window of `length` within `extent`. The verifier wants a
/// literal one below a static extent, even if the window may be empty.
static OpFoldResult getStart(LinalgBuilder &b, int64_t entry,
                             const Length &length, const Length &extent) {
  Length start = b.getFirstSize(entry);
  if (!length.isStatic() && extent.isStatic())
    return b.index(start);
  return start.getMixed(b.getContext());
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
  lowerings.add([](LinalgBuilder &b, ReshapeOp, ValueRange x) {
    return b.reshape(x[0], b.getResultShape());
  });
  lowerings.add([](LinalgBuilder &b, PermuteOp op, ValueRange x) {
    if (op.getOrder().empty())
      return x[0];
    auto order = AffineMap::getPermutationMap(op.getOrder(), b.getContext());
    return view(b, x[0], inversePermutation(order));
  });
  lowerings.add([](LinalgBuilder &, ExpectOp, ValueRange x) { return x[0]; });
  lowerings.add([](LinalgBuilder &b, ConcatOp op, ValueRange x) {
    return tensor::ConcatOp::create(b, op.getAxis(), x);
  });
  lowerings.add([](LinalgBuilder &b, NarrowOp op, ValueRange x) {
    int64_t axis = op.getAxis();
    Length length = b.getResultShape()[axis];
    return b.extractWindow(
        x[0], axis, getStart(b, op.getStart(), length, b.getExtent(x[0], axis)),
        length);
  });
  lowerings.add([](LinalgBuilder &b, PadOp op, ValueRange x) {
    int64_t axis = op.getAxis();
    const Lengths &shape = b.getResultShape();
    Value zeros = b.fill(shape, b.constant(b.getResultElement(), 0));
    return b.insertWindow(
        x[0], zeros, axis,
        getStart(b, op.getStart(), b.getExtent(x[0], axis), shape[axis]));
  });
  lowerings.add([](LinalgBuilder &b, NarrowAtOp op, ValueRange x) {
    Length length = b.getResultShape()[op.getAxis()];
    Value start = getCheckedStart(b, x[1], x[0], op.getAxis(), length);
    return b.extractWindow(x[0], op.getAxis(), start, length);
  });
  lowerings.add([](LinalgBuilder &b, UpdateAtOp op, ValueRange x) {
    Length length = b.getExtent(x[1], op.getAxis());
    Value start = getCheckedStart(b, x[2], x[0], op.getAxis(), length);
    return b.insertWindow(x[1], x[0], op.getAxis(), start);
  });
  lowerings.add([](LinalgBuilder &b, UnfoldOp op, ValueRange x) {
    return view(b, x[0], getSlidingMap(b, op, b.getResultShape()));
  });
  lowerings.add(fold);
  lowerings.add(reverse);
}
