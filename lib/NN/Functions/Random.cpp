//===- Random.cpp - Random values, and initial weights --------------------===//

#include "topos/NN/Random.h"

#include "NN/Functions/Arrays.h"
#include "Tape/TapeState.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace topos;
using namespace topos::nn;

static constexpr ElementType kWord = ElementType::U32;
/// Keeps the keys of `foldIn` apart from those of repeated splits.
static constexpr uint64_t kFoldInOffset = uint64_t{0x9E3779B9} << 32;

/// The low and then the high 32 bits.
static TapeValue recordWords(Graph &graph, uint64_t bits, CallSite site) {
  uint32_t words[] = {llvm::Lo_32(bits), llvm::Hi_32(bits)};
  return graph.recordConstant(Tensor::borrow({kWord, 2}, words), site);
}

TapeValue nn::makeKey(Tape tape, uint64_t seed, CallSite site) {
  return recordWords(detail::TapeState::of(tape), seed, site);
}

TapeValue nn::makeKey(const TapeValue &seed, CallSite site) {
  return compose(seed, site, [&] {
    if (seed.getRank() != 0 || isFloat(seed.getElementType()))
      return refuse("a seed is one integer, not {0}", seed.getSpec().str());
    TapeValue low = cast(seed, ElementType::I64).reshape(1);
    return low.concat(low.floorDivide(0x1p32), 0).convert(kWord);
  });
}

TapeValue nn::split(const TapeValue &key, int64_t index, int64_t count,
                    CallSite site) {
  return compose(key, site, [&] {
    return take(key.random({kWord, {count, 2}}), 0, index);
  });
}

TapeValue nn::foldIn(const TapeValue &key, const TapeValue &data,
                     CallSite site) {
  return compose({key, data}, site, [&] {
    TapeValue words = data.getRank() == 0 ? makeKey(data) : data;
    if (words && words.getSpec() != TensorSpec(kWord, 2))
      return refuse("expected a key or one integer, not {0}",
                    data.getSpec().str());
    TapeValue sum = key.random({ElementType::I32, 2});
    for (const TapeValue &term :
         {words, recordWords(*Graph::of(key), kFoldInOffset, site)})
      sum = sum + cast(term, ElementType::I32);
    return sum.random({kWord, 2});
  });
}

static TapeValue drawFloats(const TapeValue &key, const TensorSpec &spec) {
  if (!isFloat(spec.elementType))
    return refuse("expected a float type, not {0}",
                  stringifyElementType(spec.elementType));
  return key.random(spec);
}

TapeValue nn::uniform(const TapeValue &key, const TensorSpec &spec,
                      const TapeOperand &low, const TapeOperand &high,
                      CallSite site) {
  return compose({key, low, high}, site, [&] {
    TapeValue unit = drawFloats(key, spec);
    TapeValue least = spread(toValue(low, spec.elementType, unit), unit);
    TapeValue bound = spread(toValue(high, spec.elementType, unit), unit);
    TapeValue drawn = unit * (bound - least) + least;
    // Rounding gives each bound half of a float's share, so the upper one's
    // goes to the lower.
    TapeValue isAtBound = drawn.compare(Predicate::Ge, bound);
    return isAtBound.where(least.compare(Predicate::Lt, bound), 0)
        .where(least, drawn);
  });
}

TapeValue nn::normal(const TapeValue &key, const TensorSpec &spec,
                     CallSite site) {
  return compose(key, site, [&] {
    ElementType type = spec.elementType;
    TapeValue pairs = drawFloats(
        key, {isFloat(type) ? widened(type) : type, join(2, spec.shape)});
    TapeValue radius = (-2 * (1 - take(pairs, 0, 0)).ln()).sqrt();
    return cast(radius * (2 * llvm::numbers::pi * take(pairs, 0, 1)).cos(),
                type);
  });
}

/// Draws the weight for `part` 0, and the bias for 1.
static TapeValue drawInitial(const TapeValue &key, const TensorSpec &weight,
                             Init init, int64_t part, ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> extents = weight.shape;
  if (extents.size() < 2 || *llvm::min_element(extents) < 1)
    return refuse("a layer's sizes must be positive, and its weight have two "
                  "axes or more, but that would be {0}",
                  detail::formatShape(extents));
  if (Error error = weight.computeByteSize().takeError())
    return TapeValue(std::move(error));
  bool isMatrix = extents.size() == 2;
  double window = llvm::product_of(extents.drop_front(2));
  double inputs = window * extents[isMatrix ? 0 : 1];
  double outputs = window * extents[isMatrix ? 1 : 0];

  TensorSpec spec(weight.elementType, shape);
  if (init != Init::Default && part == 1)
    return toValue(0, spec.elementType, key).broadcast(shape);
  TapeValue own = split(key, part, 2);
  if (init == Init::Kaiming)
    return normal(own, spec) * std::sqrt(2 / inputs);
  double bound =
      std::sqrt(init == Init::Xavier ? 6 / (inputs + outputs) : 1 / inputs);
  return uniform(own, spec, -bound, bound);
}

TapeValue nn::initialWeight(const TapeValue &key, const TensorSpec &weight,
                            Init init, CallSite site) {
  return compose(key, site, [&] {
    return drawInitial(key, weight, init, 0, weight.shape);
  });
}

TapeValue nn::initialBias(const TapeValue &key, const TensorSpec &weight,
                          int64_t count, Init init, CallSite site) {
  return compose(key, site,
                 [&] { return drawInitial(key, weight, init, 1, count); });
}
