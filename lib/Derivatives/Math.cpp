//===- Math.cpp - Rules of the math dialect -------------------------------===//

#include "ArithTerm.h"
#include "Elementwise.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::math;
using namespace topos;
namespace numbers = llvm::numbers;

using Term = ArithTerm;
using Point = BasicPoint<ArithFamily>;
using Partials = BasicPartials<ArithFamily>;

static Term square(Term x) { return x * x; }
static Term sqrt(Term x) { return x.apply<SqrtOp>(); }
static Term sign(Term x) { return x.constant(1).apply<CopySignOp>(Value(x)); }
static Term isZero(Term x) {
  return compare(Comparison::OEQ, x, x.constant(0));
}

/// 1 - x * x, in a form that stays accurate near 1.
static Term oneMinusSquare(Term x) { return (1 - x) * (1 + x); }

static Term erfDerivative(Term x) {
  return (2 * numbers::inv_sqrtpi) * (-square(x)).apply<ExpOp>();
}

/// Gives a unary op the partial `formula`, in terms of `g` and of `x` or `y`.
#define TOPOS_UNARY(Op, reads, value, formula)                                 \
  static Partials partials(Op) {                                               \
    return {{reads, [](Point at, Term g) {                                     \
               Term value = at.value();                                        \
               return formula;                                                 \
             }}};                                                              \
  }

// clang-format off
TOPOS_UNARY(ExpOp,   Y, y, g * y)
TOPOS_UNARY(Exp2Op,  Y, y, g * (y * numbers::ln2))
TOPOS_UNARY(ExpM1Op, Y, y, g * (y + 1))
TOPOS_UNARY(LogOp,   X, x, g / x)
TOPOS_UNARY(Log2Op,  X, x, g / (x * numbers::ln2))
TOPOS_UNARY(Log10Op, X, x, g / (x * numbers::ln10))
TOPOS_UNARY(Log1pOp, X, x, g / (1 + x))
TOPOS_UNARY(SqrtOp,  Y, y, g / (y + y))
TOPOS_UNARY(RsqrtOp, Y, y, g * (-0.5 * y * square(y)))
TOPOS_UNARY(CbrtOp,  Y, y, g / (3 * square(y)))
TOPOS_UNARY(SinOp,   X, x, g * x.apply<CosOp>())
TOPOS_UNARY(CosOp,   X, x, -(g * x.apply<SinOp>()))
TOPOS_UNARY(TanOp,   Y, y, g * (1 + square(y)))
TOPOS_UNARY(AsinOp,  X, x, g / sqrt(oneMinusSquare(x)))
TOPOS_UNARY(AcosOp,  X, x, -(g / sqrt(oneMinusSquare(x))))
TOPOS_UNARY(AtanOp,  X, x, g / (1 + square(x)))
TOPOS_UNARY(SinhOp,  X, x, g * x.apply<CoshOp>())
TOPOS_UNARY(CoshOp,  X, x, g * x.apply<SinhOp>())
TOPOS_UNARY(TanhOp,  Y, y, g * (1 - square(y)))
TOPOS_UNARY(AsinhOp, Y, y, g / y.apply<CoshOp>())
TOPOS_UNARY(AcoshOp, X, x, g / (sqrt(x - 1) * sqrt(x + 1)))
TOPOS_UNARY(AtanhOp, X, x, g / oneMinusSquare(x))
TOPOS_UNARY(ErfOp,   X, x, g * erfDerivative(x))
TOPOS_UNARY(ErfcOp,  X, x, -(g * erfDerivative(x)))
TOPOS_UNARY(AbsFOp,  X, x, where(isZero(x), g.constant(0), g * sign(x)))
// clang-format on
#undef TOPOS_UNARY

static Partials partials(CopySignOp) {
  return {{A | B,
           [](Point at, Term g) { return g * (sign(at.a()) * sign(at.b())); }},
          {}};
}

static Partials partials(FmaOp) {
  return {{B, [](Point at, Term g) { return g * at.b(); }},
          {A, [](Point at, Term g) { return g * at.a(); }},
          {Nothing, [](Point, Term g) { return g; }}};
}

static Partials partials(Atan2Op) {
  static constexpr auto norm = [](Point at) {
    return square(at.a()) + square(at.b());
  };
  return {{A | B, [](Point at, Term g) { return g * (at.b() / norm(at)); }},
          {A | B, [](Point at, Term g) { return -(g * (at.a() / norm(at))); }}};
}

/// Where the formulas would give 0 * inf, the base is replaced by 1.
static Partials partials(PowFOp) {
  auto base = [](Point at, Term g) {
    Term a = at.a(), b = at.b();
    Term isUndefined = both(isZero(a), isZero(b));
    Term safe = where(isUndefined, a.constant(1), a);
    return g * b * safe.apply<PowFOp>(Value(b - 1));
  };
  auto exponent = [](Point at, Term g) {
    Term a = at.a();
    return g * at.y() * where(isZero(a), a.constant(1), a).apply<LogOp>();
  };
  return {{A | B, base}, {A | Y, exponent}};
}

static Partials partials(FPowIOp) {
  auto base = [](Point at, Term g) {
    Term n = at.b();
    Term isConstant = n.create<arith::CmpIOp>(arith::CmpIPredicate::eq,
                                              Value(n), Value(n.constant(0)));
    Term lower =
        where(isConstant, n, n.apply<arith::SubIOp>(Value(n.constant(1))));
    Term scaled = g * n.create<arith::SIToFPOp>(g.getType(), Value(n));
    return scaled * at.a().apply<FPowIOp>(Value(lower));
  };
  return {{A | B, base}, {}};
}

/// Lowerings of this op disagree on the order of its bounds. Sharing g among
/// the operands that equal the result is right for all of them.
static Partials partials(ClampFOp) {
  static constexpr auto share = [](Point at, Term own, Term g) {
    auto isChosen = [&](Term x) { return compare(Comparison::UEQ, x, at.y()); };
    auto count = [&](Term x) {
      return x.create<arith::UIToFPOp>(x.getType(), Value(isChosen(x)));
    };
    Term ties = count(at.a()) + count(at.b()) + count(at.c());
    return where(isChosen(own), g / ties, g.constant(0));
  };
  constexpr unsigned all = A | B | C | Y;
  return {{all, [](Point at, Term g) { return share(at, at.a(), g); }},
          {all, [](Point at, Term g) { return share(at, at.b(), g); }},
          {all, [](Point at, Term g) { return share(at, at.c(), g); }}};
}

static void expandSincos(SincosOp op, RewriterBase &rewriter) {
  rewriter.replaceOp(
      op, ValueRange{SinOp::create(rewriter, op.getLoc(), op.getOperand()),
                     CosOp::create(rewriter, op.getLoc(), op.getOperand())});
}

template <typename Op>
using PartialsRule = ElementwiseRule<ArithFamily, Op, partials>;

void topos::registerMathDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, MathDialect *) {
    attachToEach<PartialsRule, ExpOp, Exp2Op, ExpM1Op, LogOp, Log2Op, Log10Op,
                 Log1pOp, SqrtOp, RsqrtOp, CbrtOp, SinOp, CosOp, TanOp, AsinOp,
                 AcosOp, AtanOp, SinhOp, CoshOp, TanhOp, AsinhOp, AcoshOp,
                 AtanhOp, ErfOp, ErfcOp, AbsFOp, CopySignOp, FmaOp, Atan2Op,
                 PowFOp, FPowIOp, ClampFOp>(*context);
    attachToEach<ZeroRule, CeilOp, FloorOp, RoundOp, RoundEvenOp, TruncOp>(
        *context);
    CompositeRule<SincosOp, expandSincos>::attach(*context);
  });
}
