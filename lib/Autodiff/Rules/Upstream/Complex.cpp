//===- Complex.cpp - Rules of the complex dialect -------------------------===//
//
// A complex number is a pair of reals, and so is its derivative. The cotangent
// of x + iy is dL/dx + i dL/dy, so a holomorphic op multiplies a tangent by its
// slope, and a cotangent by the conjugate of that.
//
//===----------------------------------------------------------------------===//

#include "topos/Autodiff/Elementwise.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Complex/IR/Complex.h"

using namespace mlir;
using namespace mlir::complex;
using namespace topos;

template <typename Term>
static Term join(ArithTerm real, Value imaginary) {
  Sweep &sweep = real.getSweep();
  return {sweep, sweep.create<CreateOp>(ComplexType::get(real.getType()),
                                        Value(real), imaginary)};
}

namespace {
struct ComplexFamily : Arithmetic {
  using Term = BasicTerm<ComplexFamily>;
  using Add = AddOp;
  using Sub = SubOp;
  using Mul = MulOp;
  using Div = DivOp;
  using Neg = NegOp;
  using Select = arith::SelectOp;

  static Term log(Term z) { return z.apply<LogOp>(); }
  static Term sin(Term z) { return z.apply<SinOp>(); }
  static Term cos(Term z) { return z.apply<CosOp>(); }
  static Term pow(Term a, Term b) { return a.apply<PowOp>(b); }
  static Term isZero(Term z) { return z.apply<EqualOp>(z.constant(0)); }
  static Term isNaN(Term z) { return z.apply<NotEqualOp>(z); }
  static Term ifZero(Term z, Term onZero, Term otherwise) {
    return where(isZero(z), onZero, otherwise);
  }

  static FactorRange getRange(Value) { return FactorRange::Any; }
  static bool hasFinitePartial(Operation *, unsigned) { return false; }

  friend Term guardCotangent(Term product, Term g) {
    Term isStopped = isZero(g);
    Term isLost = isStopped.apply<arith::AndIOp>(isNaN(product));
    return where(isLost, g.constant(0), product);
  }
  friend Term guardTangent(Term product, Term t, Term partial) {
    Term isStill = isZero(t);
    Term isStopped = isStill.apply<arith::OrIOp>(isZero(partial));
    Term isLost = isStopped.apply<arith::AndIOp>(isNaN(product - product));
    return where(isLost, t.constant(0), product);
  }
};

/// Each formula here is that of the tangent.
struct Slopes : ElementwiseFormulas<ComplexFamily> {
  static Partials partials(MulOp op) { return ofMul(op); }
  static Partials partials(DivOp op) { return ofDiv(op); }
  static Partials partials(ExpOp) { return ofExp(); }
  static Partials partials(Expm1Op) { return ofExpm1(); }
  static Partials partials(LogOp) { return ofLog(); }
  static Partials partials(Log1pOp) { return ofLog1p(); }
  static Partials partials(SqrtOp) { return ofSqrt(); }
  static Partials partials(SinOp) { return ofSin(); }
  static Partials partials(CosOp) { return ofCos(); }
  static Partials partials(TanhOp) { return ofTanh(); }
  static Partials partials(PowOp) { return ofPow(); }

  static Partials partials(TanOp) {
    return {{[](Term t, Y y) { return t * (1 + y * y); }}};
  }
  static Partials partials(RsqrtOp) {
    return {{[](Term t, Y y) { return t * (-0.5 * y * y * y); }}};
  }

  static Partials partials(Atan2Op) {
    auto divideBySquares = [](Term a, Term b) {
      Term square = a * a;
      return a / (square + b * b);
    };
    return {{[=](Term t, A a, B b) { return t * divideBySquares(b, a); }},
            {[=](Term t, A a, B b) { return -(t * divideBySquares(a, b)); }}};
  }

  /// The power is n - 1, but 0 where n is, so that 0 has a slope too.
  static Partials partials(PowiOp) {
    auto base = [](Term t, A a, B n) {
      Term z = widen(a);
      ArithTerm real(t.getSweep(),
                     n.create<arith::SIToFPOp>(getRealType(z.getType()), n));
      Term factor = join<Term>(real, real.constant(0));
      Term power = ComplexFamily::ifZero(factor, factor, factor - 1);
      Term scaled = widen(t) * factor;
      return convert(scaled * ComplexFamily::pow(z, power), t.getType());
    };
    return {{base}, {}};
  }
};

struct HolomorphicFormulas : Formulas<ComplexFamily> {
  template <typename Op>
  static Partials partials(Op op) {
    Partials partials = Slopes::partials(op);
    for (Partial &partial : partials)
      if (partial.forward.at)
        partial.reverse.at = [at = partial.forward.at](Operation *op, Term g) {
          return at(op, g.apply<ConjOp>()).template apply<ConjOp>();
        };
    return partials;
  }
};

/// As maps of the plane these have symmetric Jacobians, so one formula serves
/// both modes.
struct SymmetricFormulas : ElementwiseFormulas<ComplexFamily> {
  static Partials partials(AddOp) { return ofAdd(); }
  static Partials partials(SubOp) { return ofSub(); }
  static Partials partials(NegOp) { return ofNeg(); }
  static Partials partials(ConjOp) {
    return {{[](Term g) { return g.apply<ConjOp>(); }}};
  }

  /// Only the part of g across the direction y turns it.
  static Partials partials(SignOp) {
    auto turn = [](Term g, X z, Y y) {
      ArithTerm across(g.getSweep(), (y.apply<ConjOp>() * g).apply<ImOp>());
      ArithTerm radius(g.getSweep(), z.apply<AbsOp>());
      ArithTerm zero = across.constant(0), isOrigin = isZero(radius);
      return y * join<Term>(zero, where(isOrigin, zero, across / radius));
    };
    return {{turn}};
  }
};

/// The ops between reals and complex numbers.
struct PartFormulas : Formulas<> {
  static Term real(Term z) { return z.apply<ReOp>(); }
  static Term imaginary(Term z) { return z.apply<ImOp>(); }
  static Term asReal(Term x) { return join<Term>(x, x.constant(0)); }
  static Term asImaginary(Term y) { return join<Term>(y.constant(0), y); }

  static Partials partials(CreateOp) {
    return {byMode([](Term g) { return real(g); },
                   [](Term t) { return asReal(t); }),
            byMode([](Term g) { return imaginary(g); },
                   [](Term t) { return asImaginary(t); })};
  }
  static Partials partials(ReOp) {
    return {byMode([](Term g) { return asReal(g); },
                   [](Term t) { return real(t); })};
  }
  static Partials partials(ImOp) {
    return {byMode([](Term g) { return asImaginary(g); },
                   [](Term t) { return imaginary(t); })};
  }

  /// For a real function whose two partial derivatives `getSlopes` gives.
  static Partials ofRealFunction(std::pair<Term, Term> (*getSlopes)(Term)) {
    auto reverse = [=](Term g, X z) {
      auto [u, v] = getSlopes(z);
      Term first = guardCotangent(g * u, g);
      return join<Term>(first, guardCotangent(g * v, g));
    };
    auto forward = [=](Term t, X z) {
      auto [u, v] = getSlopes(z);
      Term dx = real(t), dy = imaginary(t);
      Term first = guardTangent(dx * u, dx, u);
      return first + guardTangent(dy * v, dy, v);
    };
    return {byMode(reverse, forward)};
  }

  static std::pair<Term, Term> getDirection(Term z) {
    Term sign = z.apply<SignOp>();
    return {real(sign), imaginary(sign)};
  }

  static Partials partials(AbsOp) { return ofRealFunction(getDirection); }
  static Partials partials(AngleOp) {
    return ofRealFunction([](Term z) -> std::pair<Term, Term> {
      auto [u, v] = getDirection(z);
      Term radius = z.apply<AbsOp>(), isOrigin = isZero(radius);
      Term divisor = where(isOrigin, radius.constant(1), radius);
      return {-v / divisor, u / divisor};
    });
  }
};

template <typename Op>
struct EqualityRule : Rule<EqualityRule<Op>, Op> {
  void describeFlow(Operation *, Flow &) const {}
  bool ignoresMagnitude(Operation *, OpOperand &) const { return true; }
};
} // namespace

void topos::registerComplexDerivatives(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, ComplexDialect *) {
    attachFormulas<HolomorphicFormulas, MulOp, DivOp, ExpOp, Expm1Op, LogOp,
                   Log1pOp, SqrtOp, RsqrtOp, SinOp, CosOp, TanOp, TanhOp,
                   Atan2Op, PowOp, PowiOp>(*context);
    attachFormulas<SymmetricFormulas, AddOp, SubOp, NegOp, ConjOp, SignOp>(
        *context);
    attachFormulas<PartFormulas, CreateOp, ReOp, ImOp, AbsOp, AngleOp>(
        *context);
    attachToEach<EqualityRule, EqualOp, NotEqualOp>(*context);
    attachRules<ZeroRule<ConstantOp>, BitcastRule<BitcastOp>>(*context);
  });
}
