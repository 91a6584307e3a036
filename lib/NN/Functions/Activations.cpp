//===- Activations.cpp - Activations, softmax and dropout -----------------===//

#include "NN/Functions/Arrays.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace topos;
using namespace topos::nn;

/// Applies `function` to `x` in the type to compute in.
static TapeValue
activate(const TapeValue &x, CallSite site,
         llvm::function_ref<TapeValue(const TapeValue &)> function) {
  return compose(x, site,
                 [&] { return cast(function(widen(x)), x.getElementType()); });
}

TapeValue nn::relu(const TapeValue &x, CallSite site) {
  return compose(x, site, [&] {
    if (isFloat(x.getElementType()))
      return apply("topos.maximum", {0, x});
    return x.compare(Predicate::Le, 0).where(0, x);
  });
}

TapeValue nn::gelu(const TapeValue &x, CallSite site) {
  return activate(x, site, [](const TapeValue &x) {
    TapeValue half = 0.5 * x;
    return half * (1 + (x * std::sqrt(0.5)).erf());
  });
}

TapeValue nn::geluTanh(const TapeValue &x, CallSite site) {
  return activate(x, site, [](const TapeValue &x) {
    TapeValue half = 0.5 * x;
    TapeValue cubic = x + 0.044715 * (x * x * x);
    return half * (1 + (std::sqrt(2 / llvm::numbers::pi) * cubic).tanh());
  });
}

/// exp(-|x|), which cannot overflow. At 0 it is the branch of x >= 0, to every
/// order.
static TapeValue decay(const TapeValue &x) {
  TapeValue isUpper = x.compare(Predicate::Ge, 0);
  return isUpper.where(-x, x).exp();
}

TapeValue nn::sigmoid(const TapeValue &x, CallSite site) {
  return activate(x, site, [](const TapeValue &x) {
    TapeValue small = decay(x);
    TapeValue numerator = x.compare(Predicate::Ge, 0).where(1, small);
    return numerator / (1 + small);
  });
}

TapeValue nn::silu(const TapeValue &x, CallSite site) {
  return activate(x, site, [](const TapeValue &x) { return x * sigmoid(x); });
}

TapeValue nn::softplus(const TapeValue &x, CallSite site) {
  return activate(x, site, [](const TapeValue &x) {
    TapeValue ramp = x.maximum(0);
    return ramp + decay(x).log1p();
  });
}

TapeValue nn::softmax(const TapeValue &x, ArrayRef<int64_t> axes,
                      CallSite site) {
  return activate(x, site, [&, rank = x.getRank()](const TapeValue &wide) {
    Extents sorted;
    for (int64_t axis : axes) {
      if (axis < -rank || axis >= rank ||
          llvm::is_contained(sorted, (axis + rank) % rank))
        return refuse("softmax: {0} are no axes of {1}",
                      detail::formatShape(axes), shapeOf(x));
      sorted.push_back((axis + rank) % rank);
    }
    llvm::sort(sorted);
    if (volume(wide) == 0)
      return wide;
    TapeValue top = maxOver(wide, sorted).detach();
    TapeValue weights = (wide - spread(top, wide)).exp();
    return weights / spread(sumOver(weights, sorted), wide);
  });
}

TapeValue nn::dropout(const TapeValue &x, const TapeOperand &rate,
                      const TapeValue &key, CallSite site) {
  return compose({x, rate, key}, site, [&] {
    if (rate.number && !isShare(*rate.number))
      return refuse("the dropout rate must be between 0 and 1, not {0}",
                    *rate.number);
    TapeValue wide = widen(x);
    TapeValue kept = 1 - (rate.number ? toValue(rate, ElementType::F64, x)
                                      : widen(rate.value));
    TapeValue scale = cast(1 / kept.compare(Predicate::Gt, 0).where(kept, 1),
                           wide.getElementType());
    // One draw has 24 bits, which is fine enough for any useful rate.
    TapeValue draws = key.random({ElementType::F32, x.getShape()});
    TapeValue isKept = draws.compare(Predicate::Lt, fitted(kept, draws));
    return cast(isKept.where(wide * spread(scale, x), 0), x.getElementType());
  });
}
