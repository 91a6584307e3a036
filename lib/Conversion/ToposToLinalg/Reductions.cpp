//===- Reductions.cpp - Lowers ops that combine along axes ----------------===//

#include "Conversion/ToposToLinalg/Lowerings.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include <limits>

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

using Access = LinalgBuilder::Access;

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// `initial` in the shape that is left of `input` without `axes`.
static Access startReduction(LinalgBuilder &b, Value input,
                             ArrayRef<int64_t> axes, Value initial) {
  Lengths shape = b.getShape(input);
  AffineMap kept = b.getMultiDimIdentityMap(shape.size()).dropResults(axes);
  for (int64_t axis : llvm::reverse(axes))
    shape.erase(shape.begin() + axis);
  return {b.fill(shape, initial), kept};
}

/// What a sum along `axes` of `input` starts from. With -0 that is its first
/// term, since -0 + x is x. A sum of no terms is +0.
static Value getEmptySum(LinalgBuilder &b, Value input,
                         ArrayRef<int64_t> axes) {
  Type element = getComputeType(getElementTypeOrSelf(input));
  Value start = b.constant(element, -0.0);
  if (!element.isFloat())
    return start;
  Lengths shape = b.getShape(input);
  for (int64_t axis : axes) {
    if (shape[axis].isStatic())
      continue;
    Value extent = b.index(shape[axis]);
    Value isEmpty =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, extent, b.index(0));
    start = arith::SelectOp::create(b, isEmpty, b.constant(element, 0), start);
  }
  return start;
}

/// The sum stays in the compute type.
static Value sum(LinalgBuilder &b, Value input, ArrayRef<int64_t> axes) {
  Value start = getEmptySum(b, input, axes);
  return b.update({input}, startReduction(b, input, axes, start), axes,
                  [&](ValueRange x) { return b.add(x[1], b.widen(x[0])); });
}

static Value maximum(LinalgBuilder &b, Value input, int64_t axis) {
  Type element = getElementTypeOrSelf(input);
  arith::AtomicRMWKind kind = getMaximumKind(element);
  Value least = arith::getIdentityValue(kind, element, b, b.getLoc());
  return b.update({input}, startReduction(b, input, axis, least), axis,
                  [&](ValueRange x) {
                    return getReductionOp(kind, b, b.getLoc(), x[1], x[0]);
                  });
}

/// Reads a tensor that lacks `axis` at every position along it.
static Access along(LinalgBuilder &b, Value reduced, int64_t axis) {
  return {reduced, b.getMapWithout(getTensorType(reduced).getRank() + 1, axis)};
}

static Value isMaximum(LinalgBuilder &b, Value x, Value greatest) {
  if (x.getType().isInteger())
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, greatest);
  Value matches =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x, greatest);
  Value isNaN = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, x, x);
  return arith::OrIOp::create(b, matches, isNaN);
}

/// The least index that holds the maximum. Two plain reductions may be split
/// and vectorized in any order, which one over pairs may not.
static Value argmax(LinalgBuilder &b, Value input, int64_t axis, Type type) {
  Access greatest = along(b, maximum(b, input, axis), axis);
  Length end = b.getExtent(input, axis) - 1;
  Value last = end.isStatic() ? b.integer(type, end.getEntry())
                              : b.cast(b.index(end), type);
  Access output = startReduction(b, input, axis, last);
  return b.update({input, greatest}, output, axis, [&](ValueRange x) {
    Value wins = isMaximum(b, x[0], x[1]);
    Value index =
        arith::IndexCastOp::create(b, type, linalg::IndexOp::create(b, axis));
    index = arith::SelectOp::create(b, wins, index, last);
    return arith::MinSIOp::create(b, x[2], index);
  });
}

static Value matmul(LinalgBuilder &b, Value lhs, Value rhs) {
  // The loops are the batch axes, then m, n and k.
  int64_t k = getTensorType(lhs).getRank(), n = k - 1, m = k - 2;
  auto getMap = [&](int64_t rows, int64_t columns) {
    auto loops = llvm::to_vector(llvm::seq<unsigned>(m));
    loops.push_back(rows);
    loops.push_back(columns);
    return AffineMap::getMultiDimMapWithTargets(k + 1, loops, b.getContext());
  };
  Value start = getEmptySum(b, lhs, /*axes=*/k - 1);
  Access output(b.fill(b.getResultShape(), start), getMap(m, n));
  return b.update({{lhs, getMap(m, k)}, {rhs, getMap(k, n)}}, output, k,
                  [&](ValueRange x) {
                    Value left = b.widen(x[0]);
                    Value right = b.widen(x[1]);
                    return b.add(x[2], arith::MulFOp::create(b, left, right));
                  });
}

static Value subtractWide(LinalgBuilder &b, Value lhs, Value rhs) {
  lhs = b.widen(lhs);
  return arith::SubFOp::create(b, lhs, b.widen(rhs));
}

/// ln(sum(exp(input - shift))) along `axis`, in the compute type.
static Value logSumOfShifted(LinalgBuilder &b, Value input, Value shift,
                             int64_t axis) {
  Type element = getComputeType(getElementTypeOrSelf(input));
  Value terms =
      b.map(b.getShape(input), element, {input, along(b, shift, axis)},
            [&](ValueRange x) {
              return math::ExpOp::create(b, subtractWide(b, x[0], x[1]));
            });
  Value total = sum(b, terms, axis);
  return b.map(b.getShape(total), element, {total},
               [&](ValueRange x) { return math::LogOp::create(b, x[0]); });
}

static Value logSoftmax(LinalgBuilder &b, Value input, int64_t axis) {
  Value shift = maximum(b, input, axis);
  Value logSum = logSumOfShifted(b, input, shift, axis);
  return b.map({input, along(b, shift, axis), along(b, logSum, axis)},
               [&](ValueRange x) {
                 Value y = subtractWide(b, subtractWide(b, x[0], x[1]), x[2]);
                 return b.cast(y, x[0].getType());
               });
}

static Value logsumexp(LinalgBuilder &b, Value input, int64_t axis) {
  Value greatest = maximum(b, input, axis);
  Type element = b.getResultElement();
  Value shift = b.map({greatest}, [&](ValueRange x) {
    Value magnitude = math::AbsFOp::create(b, x[0]);
    Value isFinite =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, magnitude,
                              b.constant(element, kInfinity));
    return arith::SelectOp::create(b, isFinite, x[0], b.constant(element, 0));
  });
  return b.map({shift, logSumOfShifted(b, input, shift, axis)},
               [&](ValueRange x) {
                 return b.cast(b.add(b.widen(x[0]), x[1]), element);
               });
}

void lowering::addReductions(const Lowerings &lowerings) {
  lowerings.add([](LinalgBuilder &b, MatmulOp op, ValueRange x) {
    return b.round(matmul(b, x[0], x[1]), getElementTypeOrSelf(op));
  });
  lowerings.add([](LinalgBuilder &b, SumOp op, ValueRange x) {
    auto axes = llvm::to_vector(llvm::seq(getTensorType(x[0]).getRank()));
    return axes.empty() ? x[0]
                        : b.round(sum(b, x[0], axes), getElementTypeOrSelf(op));
  });
  lowerings.add([](LinalgBuilder &b, SumAlongOp op, ValueRange x) {
    return b.round(sum(b, x[0], op.getAxis()), getElementTypeOrSelf(op));
  });
  lowerings.add([](LinalgBuilder &b, MaxAlongOp op, ValueRange x) {
    return maximum(b, x[0], op.getAxis());
  });
  lowerings.add([](LinalgBuilder &b, ArgmaxAlongOp op, ValueRange x) {
    return argmax(b, x[0], op.getAxis(), op.getElementType());
  });
  lowerings.add([](LinalgBuilder &b, LogSoftmaxOp op, ValueRange x) {
    return logSoftmax(b, x[0], op.getAxis());
  });
  lowerings.add([](LinalgBuilder &b, LogsumexpOp op, ValueRange x) {
    return logsumexp(b, x[0], op.getAxis());
  });
}
