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
  RankedTensorType type = getTensorType(input);
  AffineMap kept = b.getMultiDimIdentityMap(type.getRank()).dropResults(axes);
  return {b.fill(applyPermutationMap(kept, type.getShape()), initial), kept};
}

/// Starting from -0 is starting from the first term, since -0 + x is x.
static Value getEmptySum(LinalgBuilder &b, Value input) {
  return b.constant(getComputeType(getTensorType(input).getElementType()),
                    -0.0);
}

/// The sum stays in the compute type.
static Value sum(LinalgBuilder &b, Value input, ArrayRef<int64_t> axes) {
  return b.update({input},
                  startReduction(b, input, axes, getEmptySum(b, input)), axes,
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
  int64_t last = getTensorType(input).getDimSize(axis) - 1;
  Access output = startReduction(b, input, axis, b.integer(type, last));
  return b.update({input, greatest}, output, axis, [&](ValueRange x) {
    Value wins = isMaximum(b, x[0], x[1]);
    Value index =
        arith::IndexCastOp::create(b, type, linalg::IndexOp::create(b, axis));
    index = arith::SelectOp::create(b, wins, index, b.integer(type, last));
    return arith::MinSIOp::create(b, x[2], index);
  });
}

static Value matmul(LinalgBuilder &b, Value lhs, Value rhs) {
  RankedTensorType type = b.getResultType();
  // The loops are the batch axes, then m, n and k.
  int64_t k = type.getRank(), n = k - 1, m = k - 2;
  auto getMap = [&](int64_t rows, int64_t columns) {
    auto loops = llvm::to_vector(llvm::seq<unsigned>(m));
    loops.push_back(rows);
    loops.push_back(columns);
    return AffineMap::getMultiDimMapWithTargets(k + 1, loops, b.getContext());
  };
  Access output(b.fill(type.getShape(), getEmptySum(b, lhs)), getMap(m, n));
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
  RankedTensorType type = getTensorType(input);
  Value terms =
      b.map(type.clone(getComputeType(type.getElementType())),
            {input, along(b, shift, axis)}, [&](ValueRange x) {
              return math::ExpOp::create(b, subtractWide(b, x[0], x[1]));
            });
  Value total = sum(b, terms, axis);
  return b.map(getTensorType(total), {total},
               [&](ValueRange x) { return math::LogOp::create(b, x[0]); });
}

static Value logSoftmax(LinalgBuilder &b, Value input, int64_t axis) {
  Value shift = maximum(b, input, axis);
  Value logSum = logSumOfShifted(b, input, shift, axis);
  return b.map(getTensorType(input),
               {input, along(b, shift, axis), along(b, logSum, axis)},
               [&](ValueRange x) {
                 Value y = subtractWide(b, subtractWide(b, x[0], x[1]), x[2]);
                 return b.cast(y, x[0].getType());
               });
}

static Value logsumexp(LinalgBuilder &b, Value input, int64_t axis) {
  Value greatest = maximum(b, input, axis);
  RankedTensorType type = getTensorType(greatest);
  Type element = type.getElementType();
  Value shift = b.map(type, {greatest}, [&](ValueRange x) {
    Value magnitude = math::AbsFOp::create(b, x[0]);
    Value isFinite =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, magnitude,
                              b.constant(element, kInfinity));
    return arith::SelectOp::create(b, isFinite, x[0], b.constant(element, 0));
  });
  return b.map(type, {shift, logSumOfShifted(b, input, shift, axis)},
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
