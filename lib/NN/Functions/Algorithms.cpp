//===- Algorithms.cpp - Sorting, products and determinants ----------------===//

#include "topos/NN/Algorithms.h"

#include "NN/Functions/Arrays.h"

#include <cfloat>
#include <cmath>

using namespace topos;
using namespace topos::nn;

using Two = std::pair<TapeValue, TapeValue>;

/// `compose`, for steps that give two values.
static Two composeTwo(const TapeValue &x, CallSite site,
                      llvm::function_ref<Two()> steps) {
  TapeValue second;
  TapeValue first = compose(x, site, [&] {
    Two both = steps();
    second = both.second;
    return second ? both.first : second;
  });
  return {first, first ? second : first};
}

static Error checkAxis(const TapeValue &x, int64_t axis) {
  if (-x.getRank() <= axis && axis < x.getRank())
    return Error::success();
  return refusal("{0} has no axis {1}", shapeOf(x), axis);
}

Two nn::sort(const TapeValue &x, int64_t axis, int64_t count, bool isDescending,
             CallSite site) {
  return composeTwo(x, site, [&]() -> Two {
    if (Error error = checkAxis(x, axis))
      return {{}, TapeValue(std::move(error))};
    TapeValue lines = swapped(x, axis, -1);
    if (!lines)
      return {lines, lines};
    TapeValue order = apply("topos.argsort", {lines},
                            {{"axis", x.getRank() - 1},
                             {"count", count},
                             {"descending", Flag{isDescending}}});
    Size length = extent(x, axis), total = volume(x), kept(count, x);
    Size rows = length == 0 ? 0 : productOf(lines.getShape().drop_back(), x);
    ElementType type = !total.isDynamic() && llvm::isInt<32>(total.getCode())
                           ? ElementType::I32
                           : ElementType::I64;
    TapeValue numbers = cast(iota(rows, x), type);
    TapeValue starts = numbers * asTerm(length, numbers);
    TapeValue places = cast(reshaped(order, toShape({rows, kept})), type) +
                       repeated(starts, 1, kept);
    TapeValue values =
        flattened(lines).gather(flattened(places).selection(total.getCode()));
    return {order ? swapped(reshaped(values, order.getShape()), axis, -1)
                  : order,
            swapped(order, axis, -1)};
  });
}

/// In the order of `sort`.
static TapeValue isBefore(const TapeValue &a, const TapeValue &b) {
  TapeValue isNumber = a.compare(Predicate::Eq, a);
  return b.compare(Predicate::Ne, b)
      .where(isNumber, a.compare(Predicate::Lt, b));
}

TapeValue nn::searchSorted(const TapeValue &sorted, const TapeValue &values,
                           bool isRight, CallSite site) {
  return compose({sorted, values}, site, [&] {
    constexpr llvm::StringLiteral kLimit =
        "can search only a vector of fewer than 2^31 entries";
    Size length = volume(sorted);
    if (sorted.getRank() != 1 || !length.requireAtMost(INT32_MAX, kLimit))
      return refuse("{0}, not {1}", kLimit, shapeOf(sorted));
    TapeValue keys = flattened(values),
              count = iota(volume(values), values) * 0;
    // A dynamic length takes the steps of the longest. Those left over are 0,
    // and may read an entry ahead of the first.
    int64_t ahead = length.isDynamic();
    int64_t size = (length + ahead).getCode();
    TapeValue table = ahead ? sorted.pad(0, ahead, size) : sorted;
    // The answer lies in [count, count + left].
    Size left = length;
    for (int64_t most = length.getNumber().value_or(INT32_MAX); most > 0;
         most /= 2, left = left / 2) {
      TapeValue further = count + asTerm(left - left / 2, count);
      TapeValue entries =
          table.gather((ahead ? further : further - 1).selection(size));
      count = isRight ? isBefore(keys, entries).where(count, further)
                      : isBefore(entries, keys).where(further, count);
    }
    return reshaped(count, values.getShape());
  });
}

TapeValue nn::cumprod(const TapeValue &x, int64_t axis, CallSite site) {
  return compose(x, site, [&] {
    if (Error error = checkAxis(x, axis))
      return TapeValue(std::move(error));
    TapeValue lines = swapped(x, axis, -1);
    // Adding -0 changes nothing.
    TapeValue terms = spread(iota(extent(x, axis), x), lines)
                          .compare(Predicate::Eq, 0)
                          .where(lines, -0.0);
    return swapped(
        apply("topos.recurrence", {lines, terms}, {{"axis", x.getRank() - 1}}),
        axis, -1);
  });
}

/// The last of the `running` products along `axis`, or 1 if there is none.
static TapeValue getLastProduct(const TapeValue &running, int64_t axis) {
  Size length = extent(running, axis);
  if (!length.isDynamic())
    return take(running, axis, length - 1);
  Extents shape(running.getShape());
  shape[(axis + running.getRank()) % running.getRank()] = 1;
  TapeValue ones =
      toValue(1, running.getElementType(), running).broadcast(shape);
  return take(ones.concat(running, axis), axis, length);
}

TapeValue nn::prod(const TapeValue &x, int64_t axis, CallSite site) {
  return compose(x, site, [&] {
    return extent(x, axis) == 0 ? x.sumAlong(axis) + 1
                                : getLastProduct(cumprod(x, axis), axis);
  });
}

//===----------------------------------------------------------------------===//
// Matrices
//===----------------------------------------------------------------------===//

/// Whether `row predicate column` holds at each entry of `a`.
static TapeValue isWhere(Predicate predicate, const TapeValue &a) {
  TapeValue columns = spread(iota(extent(a, -1), a), a);
  return swapped(columns, -1, -2).compare(predicate, columns);
}

static Error checkSquare(const TapeValue &a) {
  if (a.getRank() >= 2 && extent(a, -1) == extent(a, -2))
    return Error::success();
  return refusal("expected square matrices, not {0}", shapeOf(a));
}

TapeValue nn::inv(const TapeValue &a, CallSite site) {
  return compose(a, site, [&] {
    if (Error error = checkSquare(a))
      return TapeValue(std::move(error));
    return apply("topos.solve",
                 {a, cast(isWhere(Predicate::Eq, a), a.getElementType())});
  });
}

/// The pivots, and the sign of the order of the rows. All multiply to det(a).
static Two findPivots(const TapeValue &a) {
  TapeValue factors = apply("topos.lu", {a});
  if (!factors)
    return {factors, factors};
  TapeValue later = repeated(factors.getResult(1), -2, extent(a, -1));
  TapeValue isInverted = later.compare(Predicate::Lt, swapped(later, -1, -2));
  TapeValue inversions = isWhere(Predicate::Lt, a)
                             .where(cast(isInverted, ElementType::I32), 0)
                             .sumAlong(-1)
                             .sumAlong(-1);
  return {
      isWhere(Predicate::Eq, a).where(factors, -0.0).sumAlong(-1),
      cast(1 - 2 * apply("arith.andi", {inversions, 1}), a.getElementType())};
}

/// The product along the last axis, even where a part of it is out of range.
static TapeValue multiplyInRange(const TapeValue &x) {
  bool isDouble = x.getElementType() == ElementType::F64;
  double least = isDouble ? DBL_MIN : FLT_MIN,
         most = isDouble ? DBL_MAX : FLT_MAX;
  TapeValue sizes = magnitude(x.detach());
  sizes = sizes.compare(Predicate::Gt, 0)
              .where(sizes.compare(Predicate::Le, most).where(sizes, 1), 1);
  // Logarithms cost digits, so they serve only where the plain product fails.
  TapeValue running = cumprod(sizes, -1);
  TapeValue isLost =
      running.compare(Predicate::Lt, least).where(1, running.step(HUGE_VAL));
  TapeValue size = isLost.maxAlong(-1).where(sizes.ln().sumAlong(-1).exp(),
                                             getLastProduct(running, -1));
  TapeValue unit = prod(x / sizes, -1);
  return unit *
         unit.compare(Predicate::Eq, 0).where(-(-size).maximum(-most), size);
}

TapeValue nn::det(const TapeValue &a, CallSite site) {
  return compose(a, site, [&] {
    auto [pivots, sign] = findPivots(a);
    return multiplyInRange(pivots) * sign;
  });
}

Two nn::slogdet(const TapeValue &a, CallSite site) {
  return composeTwo(a, site, [&]() -> Two {
    auto [pivots, sign] = findPivots(a);
    TapeValue signs =
        pivots.compare(Predicate::Gt, 0)
            .where(1, pivots.compare(Predicate::Lt, 0).where(-1, pivots));
    return {prod(signs.detach(), -1) * sign + 0,
            magnitude(pivots).ln().sumAlong(-1)};
  });
}
