//===- Formulas.h - Rules given as partial derivatives ----------*- C++ -*-===//
//
// An op with one result is given by one formula per operand. Its parameters
// name the forward values that it needs, and so are the read set:
//
//   struct MyFormulas : Formulas<> {
//     static Partials partials(HypotOp) {
//       return {{[](Term g, A a, Y y) { return g * (a / y); }},
//               {[](Term g, B b, Y y) { return g * (b / y); }}};
//     }
//   };
//   attachFormulas<MyFormulas, HypotOp>(context);
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_AUTODIFF_FORMULAS_H
#define TOPOS_AUTODIFF_FORMULAS_H

#include "topos/Autodiff/Models.h"
#include "topos/Autodiff/Term.h"

#include <functional>
#include <tuple>

namespace topos {

/// The range to give a partial that selects from g, and multiplies by no zero.
inline constexpr FactorRange kSelects = FactorRange::Regular;

/// The base of a table of formulas, which overloads `partials` for its ops.
template <typename Family = ArithFamily>
struct Formulas {
  using Term = BasicTerm<Family>;

  template <int Position>
  struct Read : Term {
    static mlir::Value find(mlir::Operation *op) {
      return Position < 0 ? op->getResult(0) : op->getOperand(Position);
    }
  };
  /// The operands and the result. The one operand of a unary op is also X.
  using A = Read<0>;
  using B = Read<1>;
  using C = Read<2>;
  using X = A;
  using Y = Read<-1>;

  /// A lambda that takes a derivative, and then any of the above.
  struct Formula {
    Formula() = default;
    template <typename Lambda, typename = decltype(&Lambda::operator())>
    Formula(Lambda lambda) : Formula(lambda, &Lambda::operator()) {}

    template <typename Lambda, typename... Reads>
    Formula(Lambda lambda, Term (Lambda::*)(Term, Reads...) const)
        : reads{Reads::find...}, at([=](mlir::Operation *op, Term g) {
            [[maybe_unused]] Sweep &sweep = g.getSweep();
            return std::apply(
                lambda,
                std::tuple<Term, Reads...>{
                    g,
                    Reads{{sweep, dropEncoding(sweep, Reads::find(op))}}...});
          }) {}

    llvm::SmallVector<mlir::Value (*)(mlir::Operation *), 4> reads;
    std::function<Term(mlir::Operation *, Term)> at;
  };

  /// Multiplies a derivative by the partial derivative for one operand. An
  /// elementwise op has a diagonal Jacobian, so one formula serves both modes,
  /// and is guarded here. `{}` stands for an operand that is data.
  struct Partial {
    Formula reverse = {};
    /// Of the partial derivative. One that reads nothing is a constant.
    FactorRange range =
        reverse.reads.empty() ? FactorRange::Regular : FactorRange::Any;
    Formula forward = reverse;
  };
  using Partials = llvm::SmallVector<Partial, 3>;

  /// For an op that is not elementwise: the cotangent of the operand from that
  /// of the result, and the tangent the other way. Neither gets a guard.
  static Partial byMode(Formula reverse, Formula forward) {
    return {reverse, FactorRange::Regular, forward};
  }

  static void pullBack(mlir::OpOperand &operand, const Partial &partial,
                       ReverseSweep &sweep) {
    mlir::Operation *op = operand.getOwner();
    Term g(sweep, getSeed(op, sweep)), product = partial.reverse.at(op, g);
    if (partial.range == FactorRange::Any &&
        Family::getRange(g) != FactorRange::Regular &&
        !Family::hasFinitePartial(op, operand.getOperandNumber()))
      product = guardCotangent(product, g);
    sweep.contribute(operand.get(), product);
  }

  static Term pushForward(mlir::Operation *op, const Partial &partial, Term t) {
    Term product = partial.forward.at(op, t);
    if (partial.range == FactorRange::Regular ||
        Family::getRange(t) == FactorRange::Regular)
      return product;
    return guardTangent(product, t, partial.forward.at(op, t.constant(1)));
  }
};

/// The rules of an op from `Table::partials`. Derive from it to say more.
template <typename Model, typename Op, typename Table>
struct FormulaRule : Rule<Model, Op> {
  /// Visits each operand that is not data, with its partial.
  template <typename Visit>
  static void forEachPartial(mlir::Operation *op, Visit visit) {
    for (auto [operand, partial] : llvm::zip_equal(
             op->getOpOperands(), Table::partials(mlir::cast<Op>(op))))
      if (partial.reverse.at)
        visit(operand, partial);
  }

  void describeFlow(mlir::Operation *op, Flow &flow) const {
    llvm::SmallVector<mlir::Value, 3> operands;
    forEachPartial(op, [&](auto &x, auto &) { operands.push_back(x.get()); });
    flow.connectToResults(operands);
  }

  void getReads(mlir::Operation *op, const Activity &activity,
                llvm::SmallVectorImpl<mlir::Value> &reads) const {
    forEachPartial(op, [&](mlir::OpOperand &operand, auto &partial) {
      if (activity.isActive(operand.get()))
        for (auto find : partial.reverse.reads)
          reads.push_back(find(op));
    });
  }

  mlir::LogicalResult reverse(mlir::Operation *op, ReverseSweep &sweep) const {
    forEachPartial(op, [&](mlir::OpOperand &operand, auto &partial) {
      if (sweep.isActive(operand.get()))
        Table::pullBack(operand, partial, sweep);
    });
    return mlir::success();
  }

  mlir::LogicalResult forward(mlir::Operation *op, ForwardSweep &sweep) const {
    mlir::Value result = op->getResult(0), total;
    forEachPartial(op, [&](mlir::OpOperand &operand, auto &partial) {
      if (mlir::Value t = sweep.getTangent(operand.get()))
        total = sweep.createAdd(result, total,
                                Table::pushForward(op, partial, {sweep, t}));
    });
    sweep.setTangent(result, total);
    return mlir::success();
  }
};

template <typename Op, typename Table>
struct TableRule : FormulaRule<TableRule<Op, Table>, Op, Table> {};

template <typename Table, typename... Ops>
void attachFormulas(mlir::MLIRContext &context) {
  attachRules<TableRule<Ops, Table>...>(context);
}

} // namespace topos

#endif // TOPOS_AUTODIFF_FORMULAS_H
