//===- ToposElementwise.cpp - Rules of the elementwise topos ops ----------===//

#include "Autodiff/Rules/Topos/ToposTerm.h"
#include "topos/Autodiff/Elementwise.h"

using namespace mlir;
using namespace topos;

using Term = ToposTerm;
using Point = BasicPoint<ToposFamily>;
using Partials = BasicPartials<ToposFamily>;

static Partials partials(AddOp) {
  return {{Nothing, [](Point, Term g) { return g; }},
          {Nothing, [](Point, Term g) { return g; }}};
}

static Partials partials(SubOp) {
  return {{Nothing, [](Point, Term g) { return g; }},
          {Nothing, [](Point, Term g) { return -g; }}};
}

static Partials partials(NegOp) {
  return {{Nothing, [](Point, Term g) { return -g; }}};
}

static Partials partials(MulOp op) {
  return {
      {B, [](Point at, Term g) { return g * at.b(); }, getRange(op.getRhs())},
      {A, [](Point at, Term g) { return g * at.a(); }, getRange(op.getLhs())}};
}

static Partials partials(DivOp op) {
  return {{B, [](Point at, Term g) { return g / at.b(); },
           getRangeOfReciprocal(op.getRhs())},
          {B | Y, [](Point at, Term g) { return -(g * at.y() / at.b()); }}};
}

/// Where the formulas would give 0 * inf, the base is replaced by 1. In 16 bits
/// b - 1 may round to the wrong parity, so that is computed in f32.
static Partials partials(PowfOp) {
  auto base = [](Point at, Term g) {
    Term a = widen(at.a()), b = widen(at.b());
    Term safe = where(a, a, where(b, a, a.constant(1)));
    Term scaled = widen(g) * b;
    return convert(scaled * safe.apply<PowfOp>(Value(b - 1)),
                   getElementTypeOrSelf(g));
  };
  auto exponent = [](Point at, Term g) {
    Term a = at.a(), one = a.constant(1);
    Term safe = where(at.y(), where(a, a, one), one);
    Term scaled = g * at.y();
    return scaled * map(MapKind::Ln, safe);
  };
  return {{A | B, base}, {A | Y, exponent}};
}

static Partials partials(MaximumOp) {
  static constexpr auto firstWins = [](Point at) {
    return at.a().apply<StepOp>(Value(at.b()));
  };
  auto first = [](Point at, Term g) {
    return where(firstWins(at), g, at.zero());
  };
  auto second = [](Point at, Term g) {
    return where(firstWins(at), at.zero(), g);
  };
  return {{A | B, first, kSelects}, {A | B, second, kSelects}};
}

static Partials partials(WhereOp) {
  auto onTrue = [](Point at, Term g) { return where(at.a(), g, at.zero()); };
  auto onFalse = [](Point at, Term g) { return where(at.a(), at.zero(), g); };
  return {{}, {A, onTrue, kSelects}, {A, onFalse, kSelects}};
}

static Partials partials(MapOp op) {
  switch (op.getKind()) {
  case MapKind::Exp:
    return {{Y, [](Point at, Term g) { return g * at.y(); }}};
  case MapKind::Ln:
    return {{X, [](Point at, Term g) { return g / at.x(); }}};
  case MapKind::Sqrt:
    return {{Y, [](Point at, Term g) { return g / (at.y() + at.y()); }}};
  case MapKind::Tanh:
    return {{Y, [](Point at, Term g) { return g * (1 - at.y() * at.y()); }}};
  case MapKind::Sin:
    return {
        {X, [](Point at, Term g) { return g * map(MapKind::Cos, at.x()); }}};
  case MapKind::Cos:
    return {
        {X, [](Point at, Term g) { return -(g * map(MapKind::Sin, at.x())); }}};
  case MapKind::Log1p:
    return {{X, [](Point at, Term g) { return g / (1 + at.x()); }}};
  case MapKind::Expm1:
    return {{Y, [](Point at, Term g) { return g * (at.y() + 1); }}};
  case MapKind::Erf:
    return {{X, [](Point at, Term g) {
               return g * map(MapKind::ErfDerivative, at.x());
             }}};
  case MapKind::ErfDerivative:
    return {{X | Y, [](Point at, Term g) {
               // y vanishes long before x overflows.
               Term y = at.y();
               return -(g * where(y, at.x() + at.x(), y) * y);
             }}};
  }
  llvm_unreachable("unknown map");
}

template <typename... Ops>
static void attachPartials(MLIRContext &context) {
  attachRules<ElementwiseRule<ToposFamily, Ops, partials>...>(context);
}

void topos::attachToposElementwiseRules(MLIRContext &context) {
  attachPartials<AddOp, SubOp, NegOp, MulOp, DivOp, PowfOp, MaximumOp, WhereOp,
                 MapOp>(context);
}
