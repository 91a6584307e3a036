//===- Elementwise.h - Rules given as partial derivatives -------*- C++ -*-===//
//
// The Jacobian of an elementwise op is diagonal, and so its own transpose. One
// formula per operand therefore gives the reverse rule, the forward rule and,
// with the forward values that it names, the read set.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_AUTODIFF_ELEMENTWISE_H
#define TOPOS_AUTODIFF_ELEMENTWISE_H

#include "Autodiff/Core/Guards.h"
#include "Autodiff/Rules/Topos/DenseLayers.h"
#include "topos/Autodiff/Models.h"
#include "topos/Autodiff/Term.h"

#include <cstdint>
#include <utility>

namespace topos {

/// The forward values of an op: operands a, b and c, and the result y. The one
/// operand of a unary op is also called x.
enum Reads : std::uint8_t { Nothing = 0, A = 1, X = A, B = 2, C = 4, Y = 8 };

/// Where a formula is evaluated.
template <typename Family>
class BasicPoint {
public:
  using Term = BasicTerm<Family>;

  BasicPoint(mlir::Operation *op, ReverseSweep &sweep)
      : op(op), sweep(&sweep), checker(&sweep) {}
  BasicPoint(mlir::Operation *op, ForwardSweep &sweep)
      : op(op), sweep(&sweep) {}

  Term x() const { return a(); }
  Term a() const { return read(op->getOperand(0)); }
  Term b() const { return read(op->getOperand(1)); }
  Term c() const { return read(op->getOperand(2)); }
  Term y() const { return read(op->getResult(0)); }
  /// The zero derivative of the result, whatever its type.
  Term zero() const { return {*sweep, sweep->createZero(op->getResult(0))}; }

private:
  Term read(mlir::Value value) const {
    return {*sweep,
            dropEncoding(*sweep, checker ? checker->read(value) : value)};
  }

  mlir::Operation *op;
  Sweep *sweep;
  ReverseSweep *checker = nullptr;
};

/// Multiplies g by the partial derivative for one operand. The default stands
/// for an operand that is data.
template <typename Family>
struct BasicPartial {
  using Term = BasicTerm<Family>;

  unsigned reads = Nothing;
  Term (*times)(BasicPoint<Family> at, Term g) = nullptr;
  /// Of the partial derivative. One that reads nothing is a constant.
  FactorRange range =
      reads == Nothing ? FactorRange::Regular : FactorRange::Any;
};

/// The range to give a partial that selects from g, and multiplies by no zero.
inline constexpr FactorRange kSelects = FactorRange::Regular;

/// The range of 1 / `divisor`, as far as a guard is concerned.
inline FactorRange getRangeOfReciprocal(mlir::Value divisor) {
  return getRange(divisor) == FactorRange::Regular ? FactorRange::Regular
                                                   : FactorRange::Any;
}

template <typename Family>
using BasicPartials = llvm::SmallVector<BasicPartial<Family>, 3>;

/// The rules of any op whose partials are known.
template <typename Family>
class Jacobian {
public:
  Jacobian(mlir::Operation *op, BasicPartials<Family> partials)
      : op(op), partials(std::move(partials)) {}

  void describeFlow(Flow &flow) const {
    llvm::SmallVector<mlir::Value, 3> operands;
    for (auto [operand, partial] : llvm::zip_equal(op->getOperands(), partials))
      if (partial.times)
        operands.push_back(operand);
    flow.connectToResults(operands);
  }

  void getReads(const Activity &activity,
                llvm::SmallVectorImpl<mlir::Value> &reads) const {
    unsigned wanted = Nothing;
    for (auto [operand, partial] : llvm::zip_equal(op->getOperands(), partials))
      if (activity.isActive(operand))
        wanted |= partial.reads;
    for (auto [position, operand] : llvm::enumerate(op->getOperands()))
      if (wanted & (A << position))
        reads.push_back(operand);
    if (wanted & Y)
      reads.push_back(op->getResult(0));
  }

  void reverse(ReverseSweep &sweep) const {
    Term g(sweep, getSeed(op, sweep));
    for (auto [position, operand] : llvm::enumerate(op->getOperands()))
      if (partials[position].times && sweep.isActive(operand))
        sweep.contribute(operand, pullBack(position, {op, sweep}, g));
  }

  void forward(ForwardSweep &sweep) const {
    mlir::Value result = op->getResult(0), total;
    for (auto [operand, partial] : llvm::zip_equal(op->getOperands(), partials))
      if (mlir::Value tangent = sweep.getTangent(operand);
          tangent && partial.times)
        total = sweep.createAdd(
            result, total, pushForward(partial, {op, sweep}, {sweep, tangent}));
    sweep.setTangent(result, total);
  }

private:
  using Term = BasicTerm<Family>;
  using Partial = BasicPartial<Family>;
  using Point = BasicPoint<Family>;

  Term pullBack(unsigned position, Point at, Term g) const {
    const Partial &partial = partials[position];
    Term product = partial.times(at, g);
    if (partial.range != FactorRange::Any ||
        getRange(g) == FactorRange::Regular || hasFinitePartial(op, position))
      return product;
    return guardCotangent(product, g);
  }

  static Term pushForward(const Partial &partial, Point at, Term t) {
    Term product = partial.times(at, t);
    if (partial.range == FactorRange::Regular ||
        getRange(t) == FactorRange::Regular)
      return product;
    return guardTangent(product, t, partial.times(at, t.constant(1)));
  }

  mlir::Operation *op;
  BasicPartials<Family> partials;
};

/// `Partials` gives one entry per operand.
template <typename Family, typename Op, BasicPartials<Family> (*Partials)(Op)>
struct ElementwiseRule : Rule<ElementwiseRule<Family, Op, Partials>, Op> {
  static Jacobian<Family> getJacobian(mlir::Operation *op) {
    return {op, Partials(mlir::cast<Op>(op))};
  }

  llvm::StringRef getObstacle(mlir::Operation *op) const {
    return Family::getObstacle(op);
  }
  void describeFlow(mlir::Operation *op, Flow &flow) const {
    getJacobian(op).describeFlow(flow);
  }
  void getReads(mlir::Operation *op, const Activity &activity,
                llvm::SmallVectorImpl<mlir::Value> &reads) const {
    getJacobian(op).getReads(activity, reads);
  }
  mlir::LogicalResult reverse(mlir::Operation *op, ReverseSweep &sweep) const {
    getJacobian(op).reverse(sweep);
    return mlir::success();
  }
  mlir::LogicalResult forward(mlir::Operation *op, ForwardSweep &sweep) const {
    getJacobian(op).forward(sweep);
    return mlir::success();
  }
};

} // namespace topos

#endif // TOPOS_AUTODIFF_ELEMENTWISE_H
