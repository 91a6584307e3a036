//===- Clipping.cpp - The norm of all gradients together ------------------===//

#include "NN/Functions/Arrays.h"
#include "topos/NN/Optimizers.h"

#include <cmath>

using namespace topos;
using namespace topos::nn;

static constexpr ElementType kWide = ElementType::F64;

/// The largest magnitude among `arrays`, or 1 if that is 0 or not finite.
static TapeValue findUnit(ArrayRef<TapeValue> arrays) {
  TapeValue top;
  for (const TapeValue &x : arrays) {
    TapeValue own = flattened(magnitude(x)).maxAlong(0);
    top = &x == arrays.begin() ? own : top.maximum(own);
  }
  top = top.detach();
  TapeValue isFinite = top.compare(Predicate::Lt, INFINITY);
  return isFinite.where(top.compare(Predicate::Gt, 0), 0).where(top, 1);
}

TapeValue nn::globalNorm(ArrayRef<TapeValue> gradients, CallSite site) {
  if (gradients.empty())
    return refuse("a norm needs at least one gradient");
  return compose(llvm::to_vector_of<Given>(gradients), site, [&] {
    // An f64 holds the square of any narrower float. Others are scaled first.
    llvm::SmallVector<TapeValue> arrays;
    bool mayOverflow = false;
    for (const TapeValue &gradient : gradients) {
      if (volume(gradient) == 0)
        continue;
      arrays.push_back(cast(gradient, kWide));
      mayOverflow |= gradient.getElementType() == kWide;
    }
    TapeValue unit = mayOverflow ? findUnit(arrays) : TapeValue();
    TapeValue total = toValue(0, kWide, gradients.front());
    for (const TapeValue &array : arrays) {
      TapeValue x = mayOverflow ? array / spread(unit, array) : array;
      total = total + (x * x).sum();
    }
    return mayOverflow ? total.sqrt() * unit : total.sqrt();
  });
}

llvm::Expected<std::vector<TapeValue>>
nn::clipByGlobalNorm(ArrayRef<TapeValue> gradients, const TapeOperand &limit,
                     CallSite site) {
  std::vector<TapeValue> clipped;
  if (gradients.empty())
    return clipped;
  auto given = llvm::to_vector_of<Given>(gradients);
  given.push_back(limit);
  Error error = composeAll(given, site, [&]() -> Error {
    if (limit.number && !(*limit.number >= 0))
      return refusal("the limit of a norm must be at least 0, not {0:e}",
                     *limit.number);
    TapeValue norm = globalNorm(gradients), most = toValue(limit, kWide, norm);
    TapeValue isWithin = norm.compare(Predicate::Le, most);
    TapeValue scale = isWithin.where(1, most / norm.maximum(most));
    // A scale too small for f32 is applied in two steps, the first one exact.
    constexpr double kTiny = 0x1p-64;
    TapeValue isTiny = scale.compare(Predicate::Lt, kTiny);
    TapeValue first = isTiny.where(kTiny, toValue(1, kWide, norm));
    TapeValue second = scale / first;
    for (const TapeValue &gradient : gradients) {
      TapeValue x = widen(gradient);
      x = x * fitted(first, x);
      clipped.push_back(cast(x * fitted(second, x), gradient.getElementType()));
      if (!clipped.back())
        return clipped.back().check();
    }
    return Error::success();
  });
  if (error)
    return error;
  return clipped;
}
