//===- Math.cpp - Rules of the math dialect -------------------------------===//

#include "topos/Autodiff/Elementwise.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::math;
using namespace topos;
namespace numbers = llvm::numbers;

using Term = ArithTerm;

static Term square(Term x) { return x * x; }
static Term sqrt(Term x) { return x.apply<SqrtOp>(); }
static Term sign(Term x) { return x.constant(1).apply<CopySignOp>(x); }

/// 1 - x * x, in a form that stays accurate near 1.
static Term oneMinusSquare(Term x) { return (1 - x) * (1 + x); }

/// Returns x / (x * x + y * y). Both are scaled down by the larger where that
/// sum would overflow or underflow.
static Term divideBySquares(Term x, Term y) {
  Term norm = square(x) + square(y);
  // This is about 1 unless the sum or its reciprocal is infinite.
  Term unit = norm * (1 / norm);
  Term fits = compare(Comparison::OLT, unit, x.constant(2));
  Term larger = x.apply<AbsFOp>().apply<arith::MaximumFOp>(y.apply<AbsFOp>());
  Term scale = where(fits, x.constant(1), larger);
  Term u = x / scale, v = y / scale;
  Term quotient = u / (square(u) + square(v)) / scale;
  Term vanishes = isZero(1 / scale);
  return where(vanishes, x.constant(0), quotient);
}

/// Converts the signed integers or indices `n` to the floats of `type`.
static Term toFloat(Term n, Type type) {
  if (getElementTypeOrSelf(n).isIndex()) {
    Type i64 = IntegerType::get(type.getContext(), 64);
    auto shaped = dyn_cast<ShapedType>(type);
    n = n.create<arith::IndexCastOp>(shaped ? shaped.clone(i64) : i64, n);
  }
  return n.create<arith::SIToFPOp>(type, n);
}

/// Returns x to the power n - 1, or 1 where n is 0.
static Term raiseToOneLess(Term x, Term n) {
  using arith::CmpIPredicate;
  Term isConstant =
      n.create<arith::CmpIOp>(CmpIPredicate::eq, n, n.constant(0));
  Term lower = where(isConstant, n, n.apply<arith::SubIOp>(n.constant(1)));
  APInt known;
  if (matchPattern(Value(n), m_ConstantInt(&known)) &&
      !known.isMinSignedValue())
    return x.apply<FPowIOp>(lower);

  // There is no integer below the least.
  Term wraps = n.create<arith::CmpIOp>(CmpIPredicate::sgt, lower, n);
  Term power = x.apply<FPowIOp>(where(wraps, n, lower));
  return power / where(wraps, x, x.constant(1));
}

namespace {
struct MathFormulas : ElementwiseFormulas<> {
  static Partials partials(ExpOp) { return ofExp(); }
  static Partials partials(ExpM1Op) { return ofExpm1(); }
  static Partials partials(LogOp) { return ofLog(); }
  static Partials partials(Log1pOp) { return ofLog1p(); }
  static Partials partials(SqrtOp) { return ofSqrt(); }
  static Partials partials(SinOp) { return ofSin(); }
  static Partials partials(CosOp) { return ofCos(); }
  static Partials partials(TanhOp) { return ofTanh(); }
  static Partials partials(ErfOp) { return ofErf(); }
  static Partials partials(PowFOp) { return ofPow(); }
  static Partials partials(FmaOp op) { return ofFma(op); }

  // clang-format off
#define TOPOS_UNARY(Op, value, formula)                                        \
  static Partials partials(Op) {                                               \
    return {{[](Term g, value) { return formula; }}};                          \
  }
  TOPOS_UNARY(Exp2Op,  Y y, g * (y * numbers::ln2))
  TOPOS_UNARY(Log2Op,  X x, g / (x * numbers::ln2))
  TOPOS_UNARY(Log10Op, X x, g / (x * numbers::ln10))
  TOPOS_UNARY(RsqrtOp, Y y, g * (-0.5 * y * square(y)))
  TOPOS_UNARY(CbrtOp,  Y y, g / (3 * square(y)))
  TOPOS_UNARY(TanOp,   Y y, g * (1 + square(y)))
  TOPOS_UNARY(AsinOp,  X x, g / sqrt(oneMinusSquare(x)))
  TOPOS_UNARY(AcosOp,  X x, -(g / sqrt(oneMinusSquare(x))))
  TOPOS_UNARY(AtanOp,  X x, g / (1 + square(x)))
  TOPOS_UNARY(SinhOp,  X x, g * x.apply<CoshOp>())
  TOPOS_UNARY(CoshOp,  X x, g * x.apply<SinhOp>())
  TOPOS_UNARY(AsinhOp, Y y, g / y.apply<CoshOp>())
  TOPOS_UNARY(AcoshOp, X x, g / (sqrt(x - 1) * sqrt(x + 1)))
  TOPOS_UNARY(AtanhOp, X x, g / oneMinusSquare(x))
  TOPOS_UNARY(ErfcOp,  X x, -(g * ArithFamily::erfDerivative(x)))
#undef TOPOS_UNARY
  // clang-format on

  static Partials partials(AbsFOp) {
    auto slope = [](Term g, X x) {
      return where(isZero(x), g.constant(0), g * sign(x));
    };
    return {{slope, kSelects}};
  }

  static Partials partials(CopySignOp) {
    auto magnitude = [](Term g, A a, B b) { return g * (sign(a) * sign(b)); };
    return {{magnitude, FactorRange::Regular}, {}};
  }

  static Partials partials(Atan2Op) {
    return {{[](Term g, A a, B b) { return g * divideBySquares(b, a); }},
            {[](Term g, A a, B b) { return -(g * divideBySquares(a, b)); }}};
  }

  /// A 16-bit float may not hold the power, so this computes in f32.
  static Partials partials(FPowIOp) {
    auto base = [](Term g, A a, B n) {
      Term x = widen(a), factor = toFloat(n, x.getType());
      Term scaled = widen(g) * factor;
      return convert(scaled * raiseToOneLess(x, n), getElementTypeOrSelf(g));
    };
    return {{base}, {}};
  }

  /// Lowerings of this op disagree on the order of its bounds. Sharing g among
  /// the operands that equal the result is right for all of them.
  static Partials partials(ClampFOp) {
    auto share = [](unsigned own) {
      return [own](Term g, A a, B b, C c, Y y) {
        auto isChosen = [&](Term x) { return compare(Comparison::UEQ, x, y); };
        auto count = [&](Term x) {
          return x.create<arith::UIToFPOp>(x.getType(), isChosen(x));
        };
        Term operands[] = {a, b, c}, ties = count(a) + count(b) + count(c);
        return where(isChosen(operands[own]), g / ties, g.constant(0));
      };
    };
    return {{share(0), kSelects}, {share(1), kSelects}, {share(2), kSelects}};
  }
};
} // namespace

static void expandSincos(SincosOp op, RewriterBase &rewriter) {
  rewriter.replaceOp(
      op, ValueRange{SinOp::create(rewriter, op.getLoc(), op.getOperand()),
                     CosOp::create(rewriter, op.getLoc(), op.getOperand())});
}

void topos::registerMathDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, MathDialect *) {
    attachFormulas<MathFormulas, ExpOp, Exp2Op, ExpM1Op, LogOp, Log2Op, Log10Op,
                   Log1pOp, SqrtOp, RsqrtOp, CbrtOp, SinOp, CosOp, TanOp,
                   AsinOp, AcosOp, AtanOp, SinhOp, CoshOp, TanhOp, AsinhOp,
                   AcoshOp, AtanhOp, ErfOp, ErfcOp, AbsFOp, CopySignOp, FmaOp,
                   Atan2Op, PowFOp, FPowIOp, ClampFOp>(*context);
    attachToEach<ZeroRule, CeilOp, FloorOp, RoundOp, RoundEvenOp, TruncOp>(
        *context);
    CompositeRule<SincosOp, expandSincos>::attach(*context);
  });
}
