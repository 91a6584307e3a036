//===- Math.cpp - Rules of the math dialect -------------------------------===//

#include "Autodiff/Core/ArithTerm.h"
#include "topos/Autodiff/Elementwise.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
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
// clang-format on
#undef TOPOS_UNARY

static Partials partials(AbsFOp) {
  auto slope = [](Point at, Term g) {
    Term x = at.x();
    return where(isZero(x), g.constant(0), g * sign(x));
  };
  return {{X, slope, kSelects}};
}

static Partials partials(CopySignOp) {
  auto magnitude = [](Point at, Term g) {
    return g * (sign(at.a()) * sign(at.b()));
  };
  return {{A | B, magnitude, FactorRange::Regular}, {}};
}

static Partials partials(FmaOp op) {
  return {
      {B, [](Point at, Term g) { return g * at.b(); }, getRangeOfFactor(op, 1)},
      {A, [](Point at, Term g) { return g * at.a(); }, getRangeOfFactor(op, 0)},
      {Nothing, [](Point, Term g) { return g; }}};
}

/// Returns x / (x * x + y * y). Both are scaled down by the larger where that
/// sum would overflow or underflow.
static Term divideBySquares(Term x, Term y) {
  Term norm = square(x) + square(y);
  // This is about 1 unless the sum or its reciprocal is infinite.
  Term unit = norm * (1 / norm);
  Term fits = compare(Comparison::OLT, unit, x.constant(2));
  Term larger =
      x.apply<AbsFOp>().apply<arith::MaximumFOp>(Value(y.apply<AbsFOp>()));
  Term scale = where(fits, x.constant(1), larger);
  Term u = x / scale, v = y / scale;
  Term quotient = u / (square(u) + square(v)) / scale;
  Term vanishes = isZero(1 / scale);
  return where(vanishes, x.constant(0), quotient);
}

static Partials partials(Atan2Op) {
  auto first = [](Point at, Term g) {
    return g * divideBySquares(at.b(), at.a());
  };
  auto second = [](Point at, Term g) {
    return -(g * divideBySquares(at.a(), at.b()));
  };
  return {{A | B, first}, {A | B, second}};
}

/// Where the formulas would give 0 * inf, the base is replaced by 1. In 16 bits
/// b - 1 may round to the wrong parity, so that is computed in f32.
static Partials partials(PowFOp) {
  auto base = [](Point at, Term g) {
    Term a = widen(at.a()), b = widen(at.b());
    Term isUndefined = both(isZero(a), isZero(b));
    Term safe = where(isUndefined, a.constant(1), a);
    Term scaled = widen(g) * b;
    return convert(scaled * safe.apply<PowFOp>(Value(b - 1)),
                   getElementTypeOrSelf(g));
  };
  auto exponent = [](Point at, Term g) {
    Term a = at.a(), y = at.y();
    Term isUndefined = isZero(a);
    isUndefined = either(isUndefined, isZero(y));
    Term scaled = g * y;
    return scaled * where(isUndefined, a.constant(1), a).apply<LogOp>();
  };
  return {{A | B, base}, {A | Y, exponent}};
}

/// Converts the signed integers or indices `n` to the floats of `type`.
static Term toFloat(Term n, Type type) {
  if (getElementTypeOrSelf(n).isIndex()) {
    Type i64 = IntegerType::get(type.getContext(), 64);
    auto shaped = dyn_cast<ShapedType>(type);
    n = n.create<arith::IndexCastOp>(shaped ? shaped.clone(i64) : i64,
                                     Value(n));
  }
  return n.create<arith::SIToFPOp>(type, Value(n));
}

/// Returns x to the power n - 1, or 1 where n is 0.
static Term raiseToOneLess(Term x, Term n) {
  using arith::CmpIPredicate;
  Term isConstant = n.create<arith::CmpIOp>(CmpIPredicate::eq, Value(n),
                                            Value(n.constant(0)));
  Term lower =
      where(isConstant, n, n.apply<arith::SubIOp>(Value(n.constant(1))));
  APInt known;
  if (matchPattern(Value(n), m_ConstantInt(&known)) &&
      !known.isMinSignedValue())
    return x.apply<FPowIOp>(Value(lower));

  // There is no integer below the least.
  Term wraps =
      n.create<arith::CmpIOp>(CmpIPredicate::sgt, Value(lower), Value(n));
  Term power = x.apply<FPowIOp>(Value(where(wraps, n, lower)));
  return power / where(wraps, x, x.constant(1));
}

/// A 16-bit float may not hold the power, so this computes in f32.
static Partials partials(FPowIOp) {
  auto base = [](Point at, Term g) {
    Term x = widen(at.a()), n = at.b(), factor = toFloat(n, x.getType());
    Term scaled = widen(g) * factor;
    return convert(scaled * raiseToOneLess(x, n), getElementTypeOrSelf(g));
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
  auto value = [](Point at, Term g) { return share(at, at.a(), g); };
  auto low = [](Point at, Term g) { return share(at, at.b(), g); };
  auto high = [](Point at, Term g) { return share(at, at.c(), g); };
  return {{all, value, kSelects}, {all, low, kSelects}, {all, high, kSelects}};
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
