//===- Pools.cpp - The maximum and the mean of windows --------------------===//

#include "NN/Functions/Windows.h"

#include <cmath>

using namespace topos;
using namespace topos::nn;

/// A pool this small is fastest with an op for each entry, unless its windows
/// overlap. Those of a larger one compile slowly.
static constexpr int64_t kMostUnrolled = 3;

static bool overlaps(const Windows &pool) {
  return pool.stride.height < pool.size.height ||
         pool.stride.width < pool.size.width;
}

static bool isSmall(const Windows &pool) {
  return !overlaps(pool) &&
         std::max(pool.size.height, pool.size.width) <= kMostUnrolled;
}

static int64_t getArea(const Windows &pool) {
  return pool.size.height * pool.size.width;
}

static TapeValue padForPool(const TapeValue &x, const Windows &pool,
                            const Padding &padding, double fill) {
  TapeValue padded = pool.pad(x, padding, fill);
  if (padded && (padding.amounts.height > pool.size.height / 2 ||
                 padding.amounts.width > pool.size.width / 2))
    return refuse("padding {0} is more than half of the pool size {1}",
                  format(padding.amounts), format(pool.size));
  return padded;
}

/// Combines the entries of each window, in any order.
static TapeValue reduce(llvm::StringRef op, const Windows &pool,
                        const TapeValue &x) {
  auto along = [&](const TapeValue &terms, int64_t axis) {
    return apply(op, {terms}, {{"axis", axis}});
  };
  if (!x)
    return x;
  if (extent(x, -2) == pool.size.height && extent(x, -1) == pool.size.width)
    return along(
        x.reshape(join(x.getShape().drop_back(2), {1, 1, getArea(pool)})), -1);
  // Whole rows are combined first, which vectorizes, and is shared by windows
  // side by side.
  TapeValue rows =
      along(x.unfold(-2, pool.size.height, pool.stride.height, 1), -2);
  return along(rows.unfold(-1, pool.size.width, pool.stride.width, 1), -1);
}

/// Unlike `maxAlong`, this gives a tie's whole gradient to its first entry.
/// The `axis` must be static.
static TapeValue chainMaximum(const TapeValue &x, int64_t axis) {
  llvm::SmallVector<TapeValue> entries;
  for (int64_t index = 0; extent(x, axis) != index; ++index)
    entries.push_back(take(x, axis, index));
  TapeValue largest = entries.front();
  for (const TapeValue &entry : llvm::drop_begin(entries))
    largest = isFloat(x.getElementType())
                  ? largest.maximum(entry)
                  : largest.compare(Predicate::Ge, entry).where(largest, entry);
  return largest;
}

/// One entry for each window, shaped like what `Windows::unfold` gives.
static TapeValue perWindow(const TapeValue &x) {
  if (!x)
    return x;
  return x.reshape(
      join(x.getShape().drop_back(), toShape({1, extent(x, -1), 1})));
}

/// The cotangent of `x` that chains along each row, and then down, would give.
static TapeValue sendToEarliest(const Windows &pool, const TapeValue &x,
                                const TapeValue &largest,
                                const TapeValue &seed) {
  auto [height, width] = pool.size;
  int64_t last = getArea(pool) - 1;
  TapeValue windows = pool.unfold(x), target = perWindow(largest);
  TapeValue positions =
      spread(iota(last + 1, x).reshape({height, 1, width}), windows);
  TapeValue isLate;
  if (height > 1 && width > 1) {
    // After a NaN a chain takes each new operand, so it ends in the last row.
    TapeValue isNan = target.compare(Predicate::Ne, target);
    TapeValue ofLastRow = maxOver(windows.narrow(-3, height - 1, 1), -1);
    TapeValue first = cast(isNan, ElementType::I32) * (last + 1 - width);
    isLate = positions.compare(Predicate::Ge, spread(first, windows));
    target = isNan.where(ofLastRow, target);
  }
  TapeValue wins = windows.compare(Predicate::Eq, spread(target, windows));
  if (isLate)
    wins = wins.where(isLate, 0);
  TapeValue earliest = -maxOver(-wins.where(positions, last), {-3, -1});
  TapeValue isEarliest =
      positions.compare(Predicate::Eq, spread(earliest, windows));
  return isEarliest.where(spread(perWindow(seed), windows), 0)
      .fold(-1, width, pool.stride.width, 1, extent(x, -1).getCode())
      .fold(-2, height, pool.stride.height, 1, extent(x, -2).getCode());
}

static TapeValue pullBackMaximum(const Windows &pool, const TapeValue &x,
                                 const TapeValue &largest,
                                 const TapeValue &seed) {
  if (!overlaps(pool) || extent(largest, -2) * extent(largest, -1) == 1)
    return sendToEarliest(pool, x, largest, seed);
  // Windows that overlap share the search of each row.
  Windows across{{1, pool.size.width}, {1, pool.stride.width}};
  Windows down{{pool.size.height, 1}, {pool.stride.height, 1}};
  TapeValue ofRows =
      x.unfold(-1, pool.size.width, pool.stride.width, 1).maxAlong(-1);
  return sendToEarliest(across, x, ofRows,
                        sendToEarliest(down, ofRows, largest, seed));
}

static double getLeast(ElementType type) {
  if (isFloat(type))
    return -INFINITY;
  if (isUnsigned(type) || type == ElementType::I1)
    return 0;
  return -std::ldexp(1, 8 * getByteWidth(type) - 1);
}

TapeValue nn::maxPool(const TapeValue &x, Pair size, const PoolOptions &options,
                      CallSite site) {
  return compose(x, site, [&] {
    Windows pool{size, options.stride.value_or(size)};
    TapeValue padded =
        padForPool(x, pool, options.padding, getLeast(x.getElementType()));
    if (!padded || isSmall(pool) || !isFloat(x.getElementType()))
      return chainMaximum(chainMaximum(pool.unfold(padded), -1), -2);

    // With a rule of its own, only a derivative looks for each maximum's place.
    auto compute = [&](const TapeValue &input) {
      return reduce("topos.max_along", pool, input);
    };
    auto pullBack = [&](const auto &...values) {
      return pullBackMaximum(pool, values...);
    };
    std::string name =
        llvm::formatv("max_pool_{0}x{1}_by_{2}x{3}", size.height, size.width,
                      pool.stride.height, pool.stride.width);
    return Graph::of(x)->recordCustom({name, compute, pullBack}, padded, site);
  });
}

TapeValue nn::avgPool(const TapeValue &x, Pair size, const PoolOptions &options,
                      CallSite site) {
  return compose(x, site, [&] {
    Windows pool{size, options.stride.value_or(size)};
    TapeValue padded = widen(padForPool(x, pool, options.padding, 0));
    if (!padded)
      return padded;
    TapeValue sums = isSmall(pool)
                         ? pool.unfold(padded).sumAlong(-1).sumAlong(-2)
                         : reduce("topos.sum_along", pool, padded);
    return cast(sums / getArea(pool), x.getElementType());
  });
}
