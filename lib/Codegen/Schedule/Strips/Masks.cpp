//===- Masks.cpp - Shows that masked points change no result --------------===//
//
// A score of -inf gives a weight of 0, which adds nothing to any sum, unless it
// meets an infinity or a NaN. Interval arithmetic follows a masked point
// through the nests of a band, and notes the values that it needs to be
// ordinary.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Schedule/Strips/Strips.h"

#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// An addend masks if it is no more than this. The usual ones are -1e9 and
/// less.
constexpr double kMaskingAddend = -0x1p29;
/// The exponential of less than this is 0 in every type.
constexpr double kVanishingExponent = -1000;
/// How large an ordinary value may be. The first that allows a proof is taken.
constexpr double kLimits[] = {0x1p24, 0x1p10};
constexpr unsigned kMaxDepth = 128;

Value Mask::buildIsLive(ImplicitLocOpBuilder &builder, Value emitted) const {
  Type type = emitted.getType();
  if (type.isInteger(1))
    return arith::CmpIOp::create(
        builder, arith::CmpIPredicate::ne, emitted,
        arith::ConstantOp::create(builder, builder.getBoolAttr(masksIfTrue)));
  return arith::CmpFOp::create(
      builder, arith::CmpFPredicate::UGT, emitted,
      arith::ConstantOp::create(builder,
                                builder.getFloatAttr(type, kMaskingAddend)));
}

namespace {
/// The values that a float or a condition may have.
struct Interval {
  static Interval unknown() { return {-kInfinity, kInfinity, true}; }

  bool isZero() const { return !mayBeNaN && least == 0 && most == 0; }
  bool mayBeZero() const { return least <= 0 && most >= 0; }
  bool mayBeInfinite() const { return std::isinf(least) || std::isinf(most); }

  Interval operator-() const { return {-most, -least, mayBeNaN}; }
  Interval operator+(Interval other) const {
    if (mayBeNaN || other.mayBeNaN || std::isnan(least + other.most) ||
        std::isnan(most + other.least))
      return unknown();
    return {least + other.least, most + other.most};
  }
  Interval operator-(Interval other) const { return *this + -other; }
  Interval operator*(Interval other) const {
    if (mayBeNaN || other.mayBeNaN || (mayBeZero() && other.mayBeInfinite()) ||
        (mayBeInfinite() && other.mayBeZero()))
      return unknown();
    auto [low, high] = std::minmax({least * other.least, least * other.most,
                                    most * other.least, most * other.most});
    return {low, high};
  }
  Interval operator|(Interval other) const {
    return {std::min(least, other.least), std::max(most, other.most),
            mayBeNaN || other.mayBeNaN};
  }

  /// Allows for the rounding, the underflow and the overflow of `type`.
  Interval roundTo(FloatType type) const {
    const llvm::fltSemantics &semantics = type.getFloatSemantics();
    double largest = APFloat::getLargest(semantics).convertToDouble();
    double least = APFloat::getSmallestNormalized(semantics).convertToDouble();
    auto roundUp = [&](double x) {
      x *= x > 0 ? 1.01 : 0.99;
      if (x != 0 && std::abs(x) < least)
        return x > 0 ? least : 0;
      return x > largest ? kInfinity : x;
    };
    return {-roundUp(-this->least), roundUp(most), mayBeNaN};
  }

  double least, most;
  bool mayBeNaN = false;
};
} // namespace

static LoopSet getColumns(const Band::Member &member) {
  LoopSet loops = 0;
  for (unsigned loop : member.getColumnLoops())
    loops |= loopBit(loop);
  return loops;
}

static const Band::Member *findOwner(const Band &band, Value value) {
  return band.findMember(value.getParentBlock()->getParentOp());
}

/// The strides of `op` along the digits of the rows and the columns, and its
/// start. There are none if it moves along another loop too.
static std::optional<Sizes> getStridesInBand(const Band &band,
                                             AccessOpInterface op) {
  const Band::Member *member = band.findMember(op->getParentOp());
  Access access = op.getAccess();
  Sizes strides = {access.start};
  for (const auto &loops : {member->getRowLoops(), member->getColumnLoops()})
    for (unsigned loop : loops)
      strides.push_back(std::exchange(access.strides[loop], 0));
  return access.getLoops() ? std::nullopt : std::optional(strides);
}

/// Whether `a` and `b` are the same function of the row and the column, and
/// need nothing that the band computes.
static bool isSameMask(const Band &band, Value a, Value b,
                       unsigned depth = 16) {
  if (!findOwner(band, a) || !findOwner(band, b))
    return a == b && !band.shared.contains(a);
  Operation *left = a.getDefiningOp(), *right = b.getDefiningOp();
  if (depth == 0 || left->getName() != right->getName() ||
      a.getType() != b.getType() || left->getNumResults() != 1 ||
      isa<CarryOp, ReduceOp>(left))
    return false;
  if (auto access = dyn_cast<AccessOpInterface>(left)) {
    auto strides = getStridesInBand(band, access);
    if (!strides ||
        strides != getStridesInBand(band, cast<AccessOpInterface>(right)))
      return false;
  } else if (left->getPropertiesAsAttribute() !=
             right->getPropertiesAsAttribute()) {
    return false;
  }
  return llvm::equal(
      left->getOperands(), right->getOperands(),
      [&](Value x, Value y) { return isSameMask(band, x, y, depth - 1); });
}

static bool isVeryLow(Value value) {
  APFloat constant(0.0);
  return matchPattern(value, m_ConstantFloat(&constant)) &&
         constant.convertToDouble() <= kMaskingAddend;
}

static SmallVector<Mask> findCandidates(const Band &band) {
  SmallVector<Mask> masks;
  for (Band::Member member : band.members) {
    Variance variance(member.nest);
    auto consider = [&](Mask mask) {
      auto isSame = [&](const Mask &other) {
        return isSameMask(band, mask.value, other.value) &&
               mask.masksIfTrue == other.masksIfTrue;
      };
      if ((variance.of(mask.value) & getColumns(member)) && isSame(mask) &&
          llvm::none_of(masks, isSame))
        masks.push_back(mask);
    };
    for (Operation &op : *member.nest.getBody()) {
      if (auto select = dyn_cast<arith::SelectOp>(op)) {
        if (isVeryLow(select.getTrueValue()) ||
            isVeryLow(select.getFalseValue()))
          consider({select.getCondition(), isVeryLow(select.getTrueValue())});
      } else if (isa<arith::AddFOp>(op)) {
        for (Value addend : op.getOperands())
          if (!addend.getDefiningOp<arith::SelectOp>())
            consider({addend});
      }
    }
  }
  return masks;
}

namespace {
/// Follows the points that one mask masks.
class Prover {
public:
  Prover(const Band &band, ArrayRef<Mask> candidates, Mask mask, double limit)
      : band(band), candidates(candidates), mask(mask), limit(limit) {}

  bool prove() {
    return llvm::all_of(band.members, [&](const Band::Member &member) {
      return !member.touchesWide || changesNothing(member);
    });
  }

  SmallVector<Assumption> assumptions;

private:
  bool changesNothing(Band::Member member) {
    NestOp nest = member.nest;
    Value result = nest.getResult(0);
    // Only members read it, and they leave out the same points.
    if (band.isWide(result))
      return !band.escapes(result) &&
             !(getColumns(member) & getOrderedLoops(nest));
    auto reduce = nest.getStore(0).getValue().getDefiningOp<ReduceOp>();
    std::optional<Combiner> combiner =
        reduce ? Combiner::match(reduce) : std::nullopt;
    bool overColumns = !(getColumns(member) & getParallelLoops(nest));
    if (!combiner || !(overColumns || member.accumulates()))
      return false;
    Interval term = evaluate(combiner->term, 0);
    if (isa<arith::AddFOp>(combiner->op))
      return term.isZero();
    if (!isa<arith::MaximumFOp>(combiner->op) || term.mayBeNaN ||
        term.most > -limit)
      return false;
    return term.most == -kInfinity || assumeOrdinary(result);
  }

  /// Assumes so of `tensor`, through a member that reads all of it.
  bool assumeOrdinary(Value tensor) {
    for (Operation *user : tensor.getUsers()) {
      auto load = dyn_cast<LoadOp>(user);
      if (load && band.contains(getNest(load)) &&
          load.getAccess().getDenseSize(getNest(load).getExtents()) ==
              countElements(tensor).value_or(0)) {
        assume(getNest(load), load, -limit);
        return true;
      }
    }
    return false;
  }

  Interval assume(NestOp nest, Value value, double least,
                  bool isMagnitude = false) {
    assumptions.push_back({nest, value, least, limit, isMagnitude});
    return {least, limit};
  }

  /// Whether `value` is the same in a whole row, or comes from outside.
  bool isGiven(NestOp nest, Value value) {
    auto load = value.getDefiningOp<LoadOp>();
    if (load && llvm::none_of(findLoads(nest, load), [&](LoadOp each) {
          return band.isWide(each.getTensor());
        }))
      return true;
    const Variance &variance = variances.try_emplace(nest, nest).first->second;
    return !(variance.of(value) & getColumns(*band.findMember(nest)));
  }

  Interval evaluate(Value value, unsigned depth, NestOp user = nullptr) {
    if (APFloat constant(0.0); matchPattern(value, m_ConstantFloat(&constant)))
      return constant.isNaN() ? Interval::unknown()
                              : Interval{constant.convertToDouble(),
                                         constant.convertToDouble()};
    if (auto found = known.find(value); found != known.end())
      return found->second;
    const Band::Member *owner = findOwner(band, value);
    Interval interval = compute(owner ? owner->nest : user, value, depth);
    return known[value] = interval;
  }

  Interval compute(NestOp nest, Value value, unsigned depth) {
    auto type = dyn_cast<FloatType>(value.getType());
    if (isSameMask(band, value, mask.value)) {
      auto flag = static_cast<double>(mask.masksIfTrue);
      return type ? Interval{-kInfinity, kMaskingAddend} : Interval{flag, flag};
    }
    if (!type)
      return {0, 1};
    if (!nest || depth > kMaxDepth)
      return Interval::unknown();
    // Another mask may well be -inf.
    if (llvm::any_of(candidates, [&](const Mask &other) {
          return isSameMask(band, value, other.value);
        }))
      return assume(nest, value, -kInfinity);
    if (isGiven(nest, value))
      return assume(nest, value, -limit);
    return apply(nest, value.getDefiningOp(), depth + 1).roundTo(type);
  }

  Interval apply(NestOp nest, Operation *op, unsigned depth) {
    auto of = [&](Value value) { return evaluate(value, depth, nest); };
    auto x = [&](unsigned index) { return of(op->getOperand(index)); };
    // The operands go in order, since each may add assumptions.
    auto both = [&](auto combine) {
      Interval first = x(0);
      return combine(first, x(1));
    };
    return llvm::TypeSwitch<Operation *, Interval>(op)
        .Case([&](LoadOp load) {
          if (!band.isWide(load.getTensor()))
            return Interval::unknown();
          return evaluate(getStore(load.getTensor()).getValue(), depth,
                          load.getTensor().getDefiningOp<NestOp>());
        })
        .Case([&](ReduceOp reduce) {
          std::optional<Combiner> sum = Combiner::match(reduce);
          if (!sum || !isa<arith::AddFOp>(sum->op) ||
              (getDynamicLoops(nest.getExtents()) & getOrderedLoops(nest)))
            return Interval::unknown();
          // Twice the terms allow for the rounding of the partial sums.
          auto terms = static_cast<double>(
              countPoints(nest.getExtents(), getOrderedLoops(nest)));
          Interval init = of(reduce.getInit());
          return init + (of(sum->term) * Interval{0, 2 * terms});
        })
        .Case([&](arith::AddFOp) { return both(std::plus()); })
        .Case([&](arith::SubFOp) { return both(std::minus()); })
        .Case([&](arith::MulFOp) { return both(std::multiplies()); })
        .Case([&](arith::NegFOp) { return -x(0); })
        .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return x(0); })
        .Case([&](arith::DivFOp quotient) {
          Interval dividend = x(0);
          return dividend * invert(nest, quotient.getRhs());
        })
        .Case([&](math::ExpOp) {
          Interval exponent = x(0);
          return Interval{0, exponent.most < kVanishingExponent ? 0 : kInfinity,
                          exponent.mayBeNaN};
        })
        .Case([&](math::TanhOp) { return Interval{-1, 1, x(0).mayBeNaN}; })
        .Case([&](arith::SelectOp) {
          Interval condition = x(0);
          Interval first = x(condition.most == 0 ? 2 : 1);
          return first | x(condition.least == 0 ? 2 : 1);
        })
        .Default(Interval::unknown());
  }

  Interval invert(NestOp nest, Value divisor) {
    if (APFloat constant(0.0);
        matchPattern(divisor, m_ConstantFloat(&constant)))
      return constant.isFiniteNonZero()
                 ? Interval{1 / constant.convertToDouble(),
                            1 / constant.convertToDouble()}
                 : Interval::unknown();
    if (!isGiven(nest, divisor))
      return Interval::unknown();
    assume(nest, divisor, 1 / limit, /*isMagnitude=*/true);
    return {-limit, limit};
  }

  const Band &band;
  ArrayRef<Mask> candidates;
  Mask mask;
  double limit;
  DenseMap<Value, Interval> known;
  DenseMap<Operation *, Variance> variances;
};
} // namespace

Skipping kernel::findSkipping(const Band &band) {
  Skipping skipping;
  SmallVector<Mask> candidates = findCandidates(band);
  for (Mask mask : candidates) {
    for (double limit : kLimits) {
      Prover prover(band, candidates, mask, limit);
      if (!prover.prove())
        continue;
      skipping.masks.push_back(mask);
      for (const Assumption &assumption : prover.assumptions)
        if (!llvm::is_contained(skipping.assumptions, assumption))
          skipping.assumptions.push_back(assumption);
      break;
    }
  }
  return skipping;
}
