//===- Norms.cpp - Norms that neither overflow nor lose digits ------------===//

#include "NN/Functions/Arrays.h"

#include <cfloat>
#include <cmath>

using namespace topos;
using namespace topos::nn;

namespace {
/// The statistics keep an extent of 1 for each axis that they are over.
struct Normalized {
  TapeValue value;
  Statistics statistics;
};
} // namespace

/// A factor for each row of `x`: 1, or less if its squares could overflow.
static TapeValue tame(const TapeValue &x, ArrayRef<int64_t> axes) {
  if (volume(x) == 0)
    return sumOver(x, axes) + 1;
  double limit = std::pow(
      x.getElementType() == ElementType::F64 ? DBL_MAX : FLT_MAX, 0.25);
  return limit / maxOver(magnitude(x.detach()), axes).maximum(limit);
}

/// Gives no mean, and the mean square as the variance.
static Normalized divideByRms(const TapeValue &x, const TapeValue &factor,
                              ArrayRef<int64_t> axes, const TapeOperand &eps) {
  TapeValue scaled = x * spread(factor, x);
  TapeValue square = meanOver(scaled * scaled, axes);
  TapeValue root = (square + fitted(eps, factor) * factor * factor).sqrt();
  TapeValue value = scaled * spread(1 / root, x);
  return {value, {{}, square / factor / factor}};
}

static Normalized standardize(const TapeValue &x, ArrayRef<int64_t> axes,
                              const TapeOperand &eps) {
  // The mean of equal numbers need not round back to them, but that of their
  // differences from the first does.
  TapeValue first = x;
  for (int64_t axis : axes) {
    Size count = extent(x, axis).atMost(1);
    first = first.narrow(axis, 0, count.getCode());
    if (count.isDynamic())
      first = sumOver(first, axis);
  }
  first = first.detach();
  TapeValue shifted = x - spread(first, x);
  TapeValue offset = meanOver(shifted, axes);
  TapeValue centred = shifted - spread(offset, x);
  Normalized result = divideByRms(centred, tame(shifted, axes), axes, eps);
  result.statistics.mean = first + spread(offset, first);
  return result;
}

/// Scales and shifts `normalized`, and rounds it to the type of `input`. Each
/// parameter first gets `unitAxes` further axes of extent 1.
static TapeValue finish(TapeValue normalized, const TapeValue &input,
                        const Affine &affine, int64_t unitAxes = 0) {
  auto fit = [&](const TapeValue &parameter) -> TapeOperand {
    if (parameter.getElementType() != normalized.getElementType())
      if (Error error = checkFloats("a scale or shift", {input, parameter}))
        return TapeValue(std::move(error));
    return fitted(
        reshaped(parameter, join(parameter.getShape(), Extents(unitAxes, 1))),
        normalized);
  };
  if (affine.scale)
    normalized = normalized * fit(*affine.scale);
  if (affine.shift)
    normalized = normalized + fit(*affine.shift);
  return cast(normalized, input.getElementType());
}

/// Normalizes as many of the last axes as the parameters have, or else one.
static TapeValue normalizeFeatures(
    const TapeValue &x, const Affine &affine, const TapeOperand &eps,
    CallSite site,
    llvm::function_ref<Normalized(const TapeValue &, ArrayRef<int64_t>)> norm) {
  return compose({x, affine.scale, affine.shift, eps}, site, [&] {
    if (x.getRank() == 0)
      return refuse("a value of rank 0 has no axis to normalize");
    int64_t count = 1;
    for (const OptionalValue &parameter : {affine.scale, affine.shift}) {
      if (!parameter)
        continue;
      if (!mayMatch(parameter->getShape(),
                    x.getShape().take_back(parameter->getRank())))
        return refuse(
            "a scale or shift of {0} does not fit the last axes of {1}",
            shapeOf(*parameter), shapeOf(x));
      count = std::max(count, parameter->getRank());
    }
    Extents axes = axesFrom(x.getRank() - count, x.getRank());
    return finish(norm(widen(x), axes).value, x, affine);
  });
}

TapeValue nn::layerNorm(const TapeValue &x, const Affine &affine,
                        const TapeOperand &eps, CallSite site) {
  return normalizeFeatures(x, affine, eps, site, [&](auto &wide, auto axes) {
    return standardize(wide, axes, eps);
  });
}

TapeValue nn::rmsNorm(const TapeValue &x, const Affine &affine,
                      const TapeOperand &eps, CallSite site) {
  return normalizeFeatures(x, affine, eps, site, [&](auto &wide, auto axes) {
    return divideByRms(wide, tame(wide, axes), axes, eps);
  });
}

/// Fails unless `x` has channels, and each of `values` an entry for each.
static Error checkChannels(llvm::StringRef layer, const TapeValue &x,
                           ArrayRef<Given> values) {
  if (x.getRank() < 2)
    return refusal("{0} takes [batch, channels, ...], not {1}", layer,
                   shapeOf(x));
  for (auto [value] : values)
    if (value && !mayMatch(value->getShape(), x.getShape().slice(1, 1)))
      return refusal("{0} of {1} channels does not fit {2}", layer,
                     shapeOf(*value), shapeOf(x));
  return Error::success();
}

TapeValue nn::groupNorm(const TapeValue &x, int64_t groups,
                        const Affine &affine, const TapeOperand &eps,
                        CallSite site) {
  return compose({x, affine.scale, affine.shift, eps}, site, [&] {
    if (Error error =
            checkChannels("a group norm", x, {affine.scale, affine.shift}))
      return TapeValue(std::move(error));
    Size channels = extent(x, 1);
    if (groups < 1 || !mayEqual(channels % groups, 0))
      return refuse("{0} channels do not make {1} groups", channels.str(),
                    groups);
    TapeValue grouped = widen(x).reshape(
        join(toShape({extent(x, 0), groups, channels / groups}),
             x.getShape().drop_front(2)));
    Extents axes = axesFrom(2, x.getRank() + 1);
    return finish(standardize(grouped, axes, eps).value.reshape(x.getShape()),
                  x, affine, x.getRank() - 2);
  });
}

/// Checks the arguments of a batch norm, and finishes what `normalize` gives.
static TapeValue composeBatchNorm(const TapeValue &x, const Statistics &running,
                                  const Affine &affine, const TapeOperand &eps,
                                  CallSite site,
                                  llvm::function_ref<TapeValue()> normalize) {
  Given all[] = {x,           eps, running.mean, running.variance, affine.scale,
                 affine.shift};
  return compose(all, site, [&] {
    if (Error error =
            checkChannels("a batch norm", x, ArrayRef(all).drop_front(2)))
      return TapeValue(std::move(error));
    return finish(normalize(), x, affine, x.getRank() - 2);
  });
}

TapeValue nn::batchNorm(const TapeValue &x, const Statistics &running,
                        const Affine &affine, const TapeOperand &eps,
                        CallSite site) {
  return composeBatchNorm(x, running, affine, eps, site, [&] {
    Extents shape = join(x.getShape()[1], Extents(x.getRank() - 2, 1));
    TapeValue mean = widen(reshaped(running.mean, shape));
    TapeValue variance = widen(reshaped(running.variance, shape));
    TapeValue centred = widen(x) - spread(mean, x);
    return centred * spread(1 / (variance + fitted(eps, variance)).sqrt(), x);
  });
}

static TapeValue blend(const TapeValue &running, const TapeValue &batch,
                       const TapeOperand &momentum) {
  TapeValue old = widen(running);
  TapeOperand rest = momentum.number ? TapeOperand(1 - *momentum.number)
                                     : TapeOperand(1 - momentum.value);
  TapeValue kept = fitted(rest, old) * old;
  TapeValue added = fitted(momentum, old) * reshaped(batch, running.getShape());
  return cast(kept + added, running.getElementType()).detach();
}

/// The estimate, from the `variance` of `count` samples, of that of all.
static TapeValue removeBias(const TapeValue &variance, Size count) {
  TapeOperand n = count.toOperand(ElementType::F64);
  if (n.number)
    return variance * (*n.number / (*n.number - 1));
  return variance * fitted(n.value / (n.value - 1), variance);
}

TapeValue nn::trainBatchNorm(const TapeValue &x, Statistics &running,
                             const TapeOperand &momentum, const Affine &affine,
                             const TapeOperand &eps, CallSite site) {
  Statistics moved;
  TapeValue y = composeBatchNorm(x, running, affine, eps, site, [&] {
    constexpr llvm::StringLiteral kTooFew =
        "a batch norm cannot train on one value per channel or none";
    Size count = extent(x, 0) * productOf(x.getShape().drop_front(2), x);
    if (!Size(2).requireAtMost(count, kTooFew))
      return refuse("{0}, as in {1}", kTooFew, shapeOf(x));
    Extents axes = join(int64_t{0}, axesFrom(2, x.getRank()));
    auto [value, batch] = standardize(widen(x), axes, eps);
    moved.mean = blend(running.mean, batch.mean, momentum);
    moved.variance =
        blend(running.variance, removeBias(batch.variance, count), momentum);
    for (const TapeValue &statistic : {moved.mean, moved.variance})
      if (!statistic)
        return statistic;
    return value;
  });
  if (y)
    running = moved;
  return y;
}
