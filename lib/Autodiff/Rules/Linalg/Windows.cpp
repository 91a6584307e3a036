//===- Windows.cpp - Finds the windows that a sum adds through ------------===//

#include "Autodiff/Rules/Linalg/Windows.h"

#include "mlir/Analysis/FlatLinearValueConstraints.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace topos;

/// The most convolutions that one gradient becomes. Only a window of dynamic
/// extent or a dilated one needs more than two per axis.
constexpr int64_t kMaxPieces = 256;
/// Windows are unrolled while padding multiplies the work by more than this.
constexpr double kMaxPadding = 1.5;
/// That takes more pieces. So the op must have this many points, and each piece
/// must sum this many terms, to repay its pass over the result.
constexpr double kMinUnrolledPoints = 1 << 20, kMinUnrolledTerms = 16;
constexpr int64_t kMaxUnrolledPieces = 64;

bool WindowedSum::matchWindow(unsigned axis, int64_t extent) {
  AffineExpr expr = outputMap.getResult(axis);
  SmallVector<int64_t> factors;
  if (failed(getFlattenedAffineExpr(expr, extents.size(), 0, &factors)) ||
      factors.size() != extents.size() + 1)
    return false;
  Window window;
  window.axis = axis;
  window.index = expr;
  window.offset = factors.pop_back_val();
  SmallVector<unsigned> loops =
      llvm::filter_to_vector(llvm::seq<unsigned>(factors.size()),
                             [&](unsigned loop) { return factors[loop] != 0; });
  if (loops.empty() || loops.size() > 2)
    return false;
  for (unsigned loop : loops)
    if (extents[loop] == 1)
      factors[loop] = 1;

  // Each row meets each tap, so the two loops take the roles that make this
  // cheaper. Where that is not known, the outer or the dynamic one is longer.
  auto getCost = [&](unsigned position, unsigned tap) {
    return (extents[position] +
            (extents[tap] - 1) * std::abs(factors[tap]) / factors[position]) *
           extents[tap];
  };
  auto isDynamic = [&](unsigned loop) {
    return ShapedType::isDynamic(extents[loop]);
  };
  unsigned position = loops.front(), tap = loops.back();
  if (factors[tap] > 0 &&
      (factors[position] < 0 ||
       (!isDynamic(position) &&
        (isDynamic(tap) || getCost(tap, position) < getCost(position, tap)))))
    std::swap(position, tap);
  window.position = getAffineDimExpr(position, op.getContext());
  window.stride = factors[position];
  if (tap != position) {
    window.tap = getAffineDimExpr(tap, op.getContext());
    window.dilation = std::abs(factors[tap]);
  }
  if (window.stride < 0 || (factors[tap] < 0 && isDynamic(tap)))
    return false;
  if (factors[tap] < 0) {
    window.reversedFrom = extents[tap] - 1;
    window.offset -= window.dilation * window.reversedFrom;
  }
  windows.push_back(window);
  // The last row is computed whole, however little of it there is.
  return window.offset >= 0 &&
         (ShapedType::isStatic(extent) || window.stride <= kMaxPieces);
}

std::pair<size_t, WindowedSum::Role>
WindowedSum::classify(AffineExpr expr) const {
  for (auto [number, window] : llvm::enumerate(windows)) {
    if (expr == window.position)
      return {number, Role::Position};
    if (expr == window.index)
      return {number, Role::Entry};
    if (window.tap && expr.isFunctionOfDim(getNumber(window.tap))) {
      AffineExpr rest =
          expr.replace(window.tap, getAffineConstantExpr(0, op.getContext()));
      return {number, rest.isSymbolicOrConstant() ? Role::Tap : Role::Other};
    }
    if (expr.isFunctionOfDim(getNumber(window.position)))
      return {number, Role::Other};
  }
  return {0, Role::None};
}

bool WindowedSum::haveAllAxesRoles() const {
  for (OpOperand *input : inputs)
    for (AffineExpr expr : op.getMatchingIndexingMap(input).getResults())
      if (classify(expr).second == Role::Other)
        return false;
  return true;
}

/// Whether `op` may also run on padding, and at other points than its own.
static bool isHarmless(Operation &op) {
  return op.hasTrait<OpTrait::ConstantLike>() ||
         ((op.hasTrait<OpTrait::Elementwise>() ||
           isa_and_present<complex::ComplexDialect>(op.getDialect())) &&
          isPure(&op) &&
          !isa<arith::RemSIOp, arith::RemUIOp, arith::FloorDivSIOp,
               math::IPowIOp>(op));
}

/// The most convolutions that `window` multiplies their number by.
int64_t WindowedSum::countPieces(const Window &window) const {
  int64_t numTaps = window.tap ? extents[getNumber(window.tap)] : 1;
  if (ShapedType::isDynamic(numTaps))
    return window.getPeriod();
  return std::min({numTaps, window.getPeriod(), window.getStep() + 1});
}

bool WindowedSum::matchWindows() {
  if (llvm::is_contained(extents, 0) ||
      !llvm::all_of(op.getBody()->without_terminator(), isHarmless))
    return false;
  for (auto [axis, expr, extent] : llvm::enumerate(
           outputMap.getResults(), op.getShape(op.getDpsInitOperand(0))))
    if (!isa<AffineDimExpr>(expr) && (expr != 0 || extent != 1) &&
        !matchWindow(axis, extent))
      return false;
  for (unsigned loop : llvm::seq(outputMap.getNumDims()))
    if (llvm::count_if(outputMap.getResults(), [&](AffineExpr expr) {
          return expr.isFunctionOfDim(loop);
        }) > 1)
      return false;

  int64_t numPieces = 1;
  for (const Window &window : windows) {
    numPieces *= countPieces(window);
    if (numPieces > kMaxPieces)
      return false;
  }

  for (OpOperand *input : op.getDpsInputOperands())
    if (op.payloadUsesValueFromOperand(input))
      inputs.push_back(input);
  return !windows.empty() && haveAllAxesRoles();
}

bool WindowedSum::vanishes(Value term, const Window &window) const {
  if (matchPattern(term, m_AnyZeroFloat()))
    return true;
  if (auto choice = term.getDefiningOp<arith::SelectOp>();
      choice && choice->getParentOp() == op)
    return vanishes(choice.getTrueValue(), window) &&
           vanishes(choice.getFalseValue(), window);

  bool isPadded = false;
  SetVector<Value> factors;
  factors.insert(term);
  for (size_t next = 0; next < factors.size(); ++next) {
    Value factor = factors[next];
    if (factor.getParentBlock() != op.getBody())
      continue;
    if (auto entry = dyn_cast<BlockArgument>(factor))
      isPadded |= llvm::is_contained(
          op.getMatchingIndexingMap(op.getMatchingOpOperand(entry))
              .getResults(),
          window.position);
    else if (isa<arith::ConstantOp, arith::MulFOp, arith::NegFOp,
                 CastOpInterface, complex::ConjOp, complex::MulOp>(
                 factor.getDefiningOp()))
      factors.insert_range(factor.getDefiningOp()->getOperands());
    else
      return false;
  }
  return isPadded;
}

void WindowedSum::unrollWindows() {
  // A dynamic extent counts as 1.
  auto getExtent = [&](AffineExpr loop) {
    return loop ? std::max<int64_t>(extents[getNumber(loop)], 1) : 1;
  };
  auto countTaps = [&](const Window &window) {
    return static_cast<double>(
        llvm::divideCeilSigned(getExtent(window.tap), window.getPeriod()));
  };
  auto getPadding = [&](const Window &window) {
    int64_t positions = extents[getNumber(window.position)];
    if (ShapedType::isDynamic(positions))
      return 1.0;
    return 1 +
           ((countTaps(window) - 1) * static_cast<double>(window.getStep()) /
            static_cast<double>(positions));
  };
  double points = 1, terms = 1, padding = 1;
  for (auto [loop, known] : llvm::enumerate(extents)) {
    auto extent = static_cast<double>(std::max<int64_t>(known, 1));
    points *= extent;
    terms *= outputMap.isFunctionOfDim(loop) ? 1 : extent;
  }
  int64_t numPieces = 1;
  for (const Window &window : windows) {
    terms *= countTaps(window);
    padding *= getPadding(window);
    numPieces *= countPieces(window);
  }

  for (Window &window : windows) {
    if (points < kMinUnrolledPoints || padding <= kMaxPadding ||
        getPadding(window) == 1 ||
        terms / countTaps(window) < kMinUnrolledTerms)
      continue;
    // With no padding to save, the shorter loop makes the better taps.
    Window before = window;
    if (getExtent(window.tap) > getExtent(window.position) &&
        !window.reversedFrom) {
      std::swap(window.tap, window.position);
      std::swap(window.stride, window.dilation);
    }
    int64_t others = numPieces / countPieces(before);
    if (getExtent(window.tap) > kMaxUnrolledPieces / others ||
        !haveAllAxesRoles()) {
      window = before;
      continue;
    }
    window.isUnrolled = true;
    terms /= countTaps(before);
    padding /= getPadding(before);
    numPieces = others * getExtent(window.tap);
  }
}

std::optional<WindowedSum> WindowedSum::match(linalg::GenericOp op) {
  WindowedSum sum(op);
  if (!sum.matchWindows())
    return std::nullopt;
  sum.unrollWindows();
  return sum;
}
