//===- Arith.cpp - Rules of the arith dialect -----------------------------===//

#include "Autodiff/Core/ArithTerm.h"
#include "Autodiff/Loops/Iteration.h"
#include "topos/Autodiff/Elementwise.h"
#include "topos/Derivatives/Rules.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

using Term = ArithTerm;
using Point = BasicPoint<ArithFamily>;
using Partials = BasicPartials<ArithFamily>;

Value ArithFamily::createConstant(OpBuilder &builder, Location loc, Value like,
                                  double entry) {
  Type element = getElementTypeOrSelf(like);
  TypedAttr value =
      isa<FloatType>(element)
          ? TypedAttr(builder.getFloatAttr(element, entry))
          : builder.getIntegerAttr(element, static_cast<int64_t>(entry));
  auto shaped = dyn_cast<ShapedType>(like.getType());
  if (!shaped)
    return arith::ConstantOp::create(builder, loc, value);
  if (shaped.hasStaticShape() || isa<VectorType>(shaped))
    return arith::ConstantOp::create(builder, loc,
                                     DenseElementsAttr::get(shaped, value));
  Value scalar = arith::ConstantOp::create(builder, loc, value);
  return tensor::SplatOp::create(builder, loc, scalar,
                                 createExtents(builder, loc, like));
}

Term topos::convert(Term x, Type element) {
  Type from = getElementTypeOrSelf(x.getType());
  if (from == element)
    return x;
  unsigned width = from.getIntOrFloatBitWidth();
  if (width == element.getIntOrFloatBitWidth())
    return convert(convert(x, Float64Type::get(from.getContext())), element);
  auto shaped = dyn_cast<ShapedType>(x.getType());
  Type type = shaped ? shaped.clone(element) : element;
  if (width < element.getIntOrFloatBitWidth())
    return x.create<arith::ExtFOp>(type, Value(x));
  return x.create<arith::TruncFOp>(type, Value(x));
}

static Partials partials(arith::AddFOp) {
  return {{Nothing, [](Point, Term g) { return g; }},
          {Nothing, [](Point, Term g) { return g; }}};
}

static Partials partials(arith::SubFOp) {
  return {{Nothing, [](Point, Term g) { return g; }},
          {Nothing, [](Point, Term g) { return -g; }}};
}

static Partials partials(arith::NegFOp) {
  return {{Nothing, [](Point, Term g) { return -g; }}};
}

static Partials partials(arith::MulFOp op) {
  return {
      {B, [](Point at, Term g) { return g * at.b(); }, getRangeOfFactor(op, 1)},
      {A, [](Point at, Term g) { return g * at.a(); },
       getRangeOfFactor(op, 0)}};
}

static Partials partials(arith::DivFOp op) {
  return {{B, [](Point at, Term g) { return g / at.b(); },
           getRangeOfReciprocal(op.getRhs())},
          {B | Y, [](Point at, Term g) { return -(g * at.y() / at.b()); }}};
}

/// y = a - q * b for a whole q, which the result gives back without a rounding
/// that could differ from the op's.
static Partials partials(arith::RemFOp) {
  return {{Nothing, [](Point, Term g) { return g; }},
          {A | B | Y,
           [](Point at, Term g) { return g * ((at.y() - at.a()) / at.b()); }}};
}

static Partials partials(arith::SelectOp) {
  auto onTrue = [](Point at, Term g) { return where(at.a(), g, at.zero()); };
  auto onFalse = [](Point at, Term g) { return where(at.a(), at.zero(), g); };
  return {{}, {A, onTrue, kSelects}, {A, onFalse, kSelects}};
}

/// The part of g that goes to `own`. These ops are commutative, so a tie is
/// shared. An op that ignores NaN gives all of g to the number.
template <Comparison Beats, bool IgnoresNaN>
static Term getShare(Term own, Term other, Term g) {
  Term wins = compare(Beats, own, other);
  if (IgnoresNaN)
    wins = either(wins, isNaN(other));
  Term ties = compare(Comparison::OEQ, own, other);
  Term half = g * 0.5;
  return where(ties, half, where(wins, g, g.constant(0)));
}

template <Comparison Beats, bool IgnoresNaN>
static Partials extremum() {
  static constexpr auto share = getShare<Beats, IgnoresNaN>;
  auto first = [](Point at, Term g) { return share(at.a(), at.b(), g); };
  auto second = [](Point at, Term g) { return share(at.b(), at.a(), g); };
  return {{A | B, first, kSelects}, {A | B, second, kSelects}};
}

static Partials partials(arith::MaximumFOp) {
  return extremum<Comparison::UGT, /*IgnoresNaN=*/false>();
}

static Partials partials(arith::MinimumFOp) {
  return extremum<Comparison::ULT, /*IgnoresNaN=*/false>();
}

static Partials partials(arith::MaxNumFOp) {
  return extremum<Comparison::OGT, /*IgnoresNaN=*/true>();
}

static Partials partials(arith::MinNumFOp) {
  return extremum<Comparison::OLT, /*IgnoresNaN=*/true>();
}

namespace {
template <typename Op>
using PartialsRule = ElementwiseRule<ArithFamily, Op, partials>;

template <typename Op>
struct ConvertRule : Rule<ConvertRule<Op>, Op> {
  bool isView(Operation *) const { return true; }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Value x = op->getOperand(0);
    sweep.contribute(
        x, convert(Term(sweep, getSeed(op, sweep)), getElementTypeOrSelf(x)));
    return success();
  }

  /// A tangent rounds to nearest in any rounding mode, as a cotangent does.
  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    Term t(sweep, sweep.getTangentOrZero(op->getOperand(0)));
    Value y = op->getResult(0);
    sweep.setTangent(y, convert(t, getElementTypeOrSelf(y)));
    return success();
  }
};
} // namespace

void topos::registerArithDerivatives(DialectRegistry &registry) {
  using namespace arith;
  registry.addExtension(+[](MLIRContext *context, ArithDialect *) {
    attachToEach<PartialsRule, AddFOp, SubFOp, NegFOp, MulFOp, DivFOp, RemFOp,
                 SelectOp, MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp>(
        *context);
    attachToEach<ConvertRule, ExtFOp, TruncFOp>(*context);
    attachToEach<ZeroRule, ConstantOp, CmpFOp, FPToSIOp, FPToUIOp, SIToFPOp,
                 UIToFPOp>(*context);
    BitcastRule<BitcastOp>::attach(*context);
  });
}
