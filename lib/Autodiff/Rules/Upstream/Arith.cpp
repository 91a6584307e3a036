//===- Arith.cpp - Rules of the arith dialect -----------------------------===//

#include "topos/Autodiff/Elementwise.h"
#include "topos/Derivatives/Rules.h"

using namespace mlir;
using namespace mlir::arith;
using namespace topos;

namespace {
struct ArithFormulas : ElementwiseFormulas<> {
  static Partials partials(AddFOp) { return ofAdd(); }
  static Partials partials(SubFOp) { return ofSub(); }
  static Partials partials(NegFOp) { return ofNeg(); }
  static Partials partials(MulFOp op) { return ofMul(op); }
  static Partials partials(DivFOp op) { return ofDiv(op); }
  static Partials partials(SelectOp op) { return ofSelect(op); }

  /// y = a - q * b for a whole q, which the result gives back without a
  /// rounding that could differ from the op's.
  static Partials partials(RemFOp) {
    return {{[](Term g) { return g; }},
            {[](Term g, A a, B b, Y y) { return g * ((y - a) / b); }}};
  }

  /// These ops are commutative, so a tie is shared. An op that ignores NaN
  /// gives all of g to the number.
  static Partials ofExtremum(Comparison beats, bool ignoresNaN) {
    auto share = [=](Term g, Term own, Term other) {
      Term wins = compare(beats, own, other);
      if (ignoresNaN)
        wins = either(wins, isNaN(other));
      Term ties = compare(Comparison::OEQ, own, other);
      Term half = g * 0.5;
      return where(ties, half, where(wins, g, g.constant(0)));
    };
    return {{[=](Term g, A a, B b) { return share(g, a, b); }, kSelects},
            {[=](Term g, A a, B b) { return share(g, b, a); }, kSelects}};
  }

  static Partials partials(MaximumFOp op) {
    if (op->hasAttr(attr::kFirstWins))
      return ofMaximumWhereFirstWins();
    return ofExtremum(Comparison::UGT, /*ignoresNaN=*/false);
  }
  static Partials partials(MinimumFOp) {
    return ofExtremum(Comparison::ULT, /*ignoresNaN=*/false);
  }
  static Partials partials(MaxNumFOp) {
    return ofExtremum(Comparison::OGT, /*ignoresNaN=*/true);
  }
  static Partials partials(MinNumFOp) {
    return ofExtremum(Comparison::OLT, /*ignoresNaN=*/true);
  }
};

struct ConvertFormulas : Formulas<> {
  /// A tangent rounds to nearest in any rounding mode, as a cotangent does.
  static Partials partials(Operation *op) {
    Type from = getElementTypeOrSelf(op->getOperand(0));
    Type to = getElementTypeOrSelf(op->getResult(0));
    return {byMode([=](Term g) { return convert(g, from); },
                   [=](Term t) { return convert(t, to); })};
  }
};

template <typename Op>
struct ConvertRule : FormulaRule<ConvertRule<Op>, Op, ConvertFormulas> {
  bool isView(Operation *) const { return true; }
};
} // namespace

void topos::registerArithDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, ArithDialect *) {
    attachFormulas<ArithFormulas, AddFOp, SubFOp, NegFOp, MulFOp, DivFOp,
                   RemFOp, SelectOp, MaximumFOp, MinimumFOp, MaxNumFOp,
                   MinNumFOp>(*context);
    attachToEach<ConvertRule, ExtFOp, TruncFOp>(*context);
    attachToEach<ZeroRule, ConstantOp, CmpFOp, FPToSIOp, FPToUIOp, SIToFPOp,
                 UIToFPOp>(*context);
    BitcastRule<BitcastOp>::attach(*context);
  });
}
