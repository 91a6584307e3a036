//===- VectorSums.cpp - The vector ops that combine lanes -----------------===//
//
// Each takes its terms in lexicographic order, after the accumulator, and
// rounds at every step.
//
//===----------------------------------------------------------------------===//

#include "Interpreter/Ops/Vectors.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;
using vector::CombiningKind;

/// What a reduction of no lanes gives.
static APInt getNeutral(CombiningKind kind, Type type) {
  unsigned width = getBitWidth(type);
  if (auto real = dyn_cast<FloatType>(type)) {
    const llvm::fltSemantics &semantics = real.getFloatSemantics();
    return (kind == CombiningKind::ADD        ? APFloat::getZero(semantics)
            : kind == CombiningKind::MUL      ? APFloat::getOne(semantics)
            : kind == CombiningKind::MINIMUMF ? APFloat::getInf(semantics)
            : kind == CombiningKind::MAXIMUMF ? -APFloat::getInf(semantics)
                                              : APFloat::getNaN(semantics))
        .bitcastToAPInt();
  }
  switch (kind) {
  case CombiningKind::MUL:
    return {width, 1};
  case CombiningKind::AND:
  case CombiningKind::MINUI:
    return APInt::getAllOnes(width);
  case CombiningKind::MINSI:
    return APInt::getSignedMaxValue(width);
  case CombiningKind::MAXSI:
    return APInt::getSignedMinValue(width);
  default:
    return APInt::getZero(width);
  }
}

/// The lane of a vector of `shape` that `map` gives for `point`.
static int64_t locate(AffineMap map, ArrayRef<int64_t> shape,
                      ArrayRef<int64_t> point) {
  int64_t lane = 0;
  for (auto [axis, extent] : llvm::enumerate(shape))
    lane = lane * extent + point[map.getDimPosition(axis)];
  return lane;
}

namespace {
class Combiner {
public:
  Combiner(Operation *op, ArrayRef<Datum> x, const APInt *mask,
           CombiningKind kind)
      : op(op), x(x), mask(mask), kind(kind),
        element(getElementTypeOrSelf(op->getResult(0))),
        combine(getFormula(stringifyEnum(kind), element)),
        multiply(getFormula("mul", element)) {}

  Results run() {
    if (!combine)
      return refuse(op);
    return TypeSwitch<Operation *, Results>(op)
        .Case<vector::ContractionOp, vector::MultiDimReductionOp,
              vector::OuterProductOp, vector::ReductionOp, vector::ScanOp>(
            [&](auto op) { return run(op); });
  }

private:
  bool isEnabled(size_t lane) const { return !mask || (*mask)[lane]; }

  /// Combines the term of each point of a space into the lane of the
  /// accumulator, the last operand, that `map` gives.
  Results
  accumulate(ArrayRef<int64_t> space, AffineMap map,
             function_ref<APInt(size_t, ArrayRef<int64_t>)> getTerm) const {
    Lanes totals = getLanes(op, x, x.size() - 1);
    size_t number = 0;
    for (Odometer point(space); point; ++point, ++number) {
      APInt &total = totals[locate(map, getShape(op->getResult(0)), *point)];
      APInt term = getTerm(number, *point);
      if (isEnabled(number))
        total = combine(total, term, term);
    }
    return give(joinLanes(totals));
  }

  Results run(vector::ReductionOp) const {
    std::optional<APInt> total;
    if (x.size() == 2)
      total = x[1].bits;
    for (auto [number, lane] : llvm::enumerate(getLanes(op, x, 0)))
      if (isEnabled(number))
        total = total ? combine(*total, lane, lane) : lane;
    return give(total ? *total : getNeutral(kind, element));
  }

  Results run(vector::MultiDimReductionOp reduction) const {
    ArrayRef<int64_t> space = getShape(reduction.getSource());
    Lanes terms = getLanes(op, x, 0);
    Index dropped(reduction.getReductionDims());
    llvm::sort(dropped);
    return accumulate(
        space,
        AffineMap::getMultiDimIdentityMap(space.size(), op->getContext())
            .dropResults(dropped),
        [&](size_t number, ArrayRef<int64_t>) { return terms[number]; });
  }

  Results run(vector::ContractionOp contraction) const {
    SmallVector<AffineMap> maps = contraction.getIndexingMapsArray();
    Index space(maps[0].getNumDims(), 1);
    Lanes factors[2];
    for (auto [number, lanes] : llvm::enumerate(factors)) {
      Value factor = op->getOperand(number);
      for (auto [axis, extent] : llvm::enumerate(getShape(factor)))
        space[maps[number].getDimPosition(axis)] = extent;
      lanes = getLanes(op, x, number);
      if (!extend(lanes, getElementTypeOrSelf(factor)))
        return refuse(op);
    }
    return accumulate(space, maps[2], [&](size_t, ArrayRef<int64_t> point) {
      auto get = [&](unsigned factor) -> Bits {
        return factors[factor][locate(maps[factor],
                                      getShape(op->getOperand(factor)), point)];
      };
      return multiply(get(0), get(1), get(1));
    });
  }

  /// Extends `lanes` of `type` to the result's elements, if that can be done.
  bool extend(Lanes &lanes, Type type) const {
    if (type == element)
      return true;
    auto from = dyn_cast<FloatType>(type), to = dyn_cast<FloatType>(element);
    if (!from != !to || getBitWidth(type) >= getBitWidth(element))
      return false;
    for (APInt &lane : lanes)
      lane = from ? roundFloat(to.getFloatSemantics(),
                               widenFloat(from.getFloatSemantics(), lane))
                  : lane.sext(getBitWidth(element));
    return true;
  }

  Results run(vector::OuterProductOp) const {
    Lanes lanes, rhs = getLanes(op, x, 1);
    Lanes totals = x.size() == 3 ? getLanes(op, x, 2) : Lanes();
    Formula fma =
        kind == CombiningKind::ADD ? getFormula("fma", element) : nullptr;
    for (Bits a : getLanes(op, x, 0)) {
      for (Bits b : rhs) {
        APInt lane = multiply(a, b, b);
        if (!totals.empty()) {
          Bits total = totals[lanes.size()];
          lane = !isEnabled(lanes.size()) ? total
                 : fma                    ? fma(a, b, total)
                                          : combine(total, lane, lane);
        }
        lanes.push_back(lane);
      }
    }
    return give(joinLanes(lanes));
  }

  Results run(vector::ScanOp scan) const {
    ArrayRef<int64_t> shape = getShape(scan.getSource());
    auto axis = static_cast<int64_t>(scan.getReductionDim());
    AffineMap line =
        AffineMap::getMultiDimIdentityMap(shape.size(), op->getContext())
            .dropResult(axis);
    Lanes terms = getLanes(op, x, 0), totals = getLanes(op, x, 1), lanes;
    int64_t lag = scan.getInclusive() ? 0 : getRowMajorStrides(shape)[axis];
    for (Odometer point(shape); point; ++point) {
      APInt &total =
          totals[locate(line, getShape(scan.getInitialValue()), *point)];
      if ((*point)[axis] != 0) {
        Bits term = terms[lanes.size() - lag];
        total = combine(total, term, term);
      } else if (scan.getInclusive()) {
        total = terms[lanes.size()];
      }
      lanes.push_back(total);
    }
    return Data{joinLanes(lanes), joinLanes(totals)};
  }

  Operation *op;
  ArrayRef<Datum> x;
  const APInt *mask;
  CombiningKind kind;
  Type element;
  Formula combine, multiply;
};
} // namespace

Results interpreter::combineLanes(Operation *op, CombiningKind kind,
                                  ArrayRef<Datum> x, const APInt *mask) {
  return Combiner(op, x, mask, kind).run();
}
