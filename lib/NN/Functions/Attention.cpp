//===- Attention.cpp - Scaled dot-product attention -----------------------===//

#include "NN/Functions/Arrays.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace topos;
using namespace topos::nn;

static constexpr double kHidden = -INFINITY;

/// One over the least power of two that is no less than `count`.
static TapeOperand getShare(Size count, ElementType type) {
  if (std::optional<int64_t> number = count.getNumber())
    return 1.0 / llvm::PowerOf2Ceil(*number);
  TapeValue odd = (count.atLeast(1) * 2 - 1).toOperand(ElementType::I64).value;
  TapeValue exponent = 63 - apply("math.ctlz", {odd});
  return 1 / cast(apply("arith.shli", {1, exponent}), type);
}

static TapeOperand getDefaultScale(Size depth) {
  TapeOperand size = depth.atLeast(1).toOperand(ElementType::F64);
  if (size.number)
    return std::pow(*size.number, -0.5);
  return size.value.powf(-0.5);
}

/// softmax(scores) · values, with zeros for a row of -∞ if there `mayBeEmpty`
/// ones. Dividing after the product takes one exponential for each score, and
/// no other pass over them.
static TapeValue average(const TapeValue &scores, const TapeValue &values,
                         bool mayBeEmpty, const AttentionOptions &options) {
  TapeValue top = maxOver(scores, -1).detach();
  TapeValue isEmpty;
  if (mayBeEmpty) {
    isEmpty = top.compare(Predicate::Eq, kHidden);
    top = isEmpty.where(0, top);
  }
  TapeValue weights = (scores - spread(top, scores)).exp();
  TapeValue total = sumOver(weights, -1);
  if (options.key)
    weights = dropout(weights, options.dropout, *options.key);
  if (options.kept)
    weights = spread(*options.kept, weights).where(weights, 0);
  if (mayBeEmpty)
    total = isEmpty.where(1, total);
  // A power of two changes no digit, and keeps a sum of huge values finite.
  TapeOperand share = getShare(extent(scores, -1), scores.getElementType());
  TapeValue sum = multiply(weights, values * fitted(share, values));
  return sum / spread(total * fitted(share, total), sum);
}

/// `scores`, repeated along the axes that only `other` has.
static TapeValue widenFor(const TapeValue &scores, const TapeValue &other) {
  return scores.broadcastTo(
      broadcastShapes(scores.getShape(), other.getShape()));
}

static TapeValue hideUnless(const TapeValue &mask, const TapeValue &scores) {
  TapeValue all = widenFor(scores, mask);
  return spread(mask, all).where(all, kHidden);
}

/// Whether each key comes no later than each query.
static TapeValue getCausalMask(const TapeValue &scores) {
  Size queries = extent(scores, -2), keys = extent(scores, -1);
  TapeValue latest = iota(queries, scores);
  if (keys != queries)
    latest = latest + asTerm(keys - queries, latest);
  TapeValue positions = repeated(iota(keys, scores), 0, queries);
  return positions.compare(Predicate::Le, repeated(latest, 1, keys));
}

static TapeValue attend(const TapeValue &q, const TapeValue &k,
                        const TapeValue &v, const AttentionOptions &options) {
  TapeValue queries = widen(q), keys = widen(k), values = widen(v);
  TapeValue scores = multiply(queries, swapped(keys, -1, -2));
  TapeOperand scale =
      options.scale ? *options.scale : getDefaultScale(extent(q, -1));
  if (!scale.number)
    scores = widenFor(scores, scale.value);
  scores = scores * fitted(scale, scores);
  if (options.bias) {
    scores = widenFor(scores, *options.bias);
    scores = scores + fitted(*options.bias, scores);
  }
  if (options.isCausal && volume(scores) != 0)
    scores = hideUnless(getCausalMask(scores), scores);
  if (options.mask)
    scores = hideUnless(*options.mask, scores);
  if (volume(scores) == 0)
    return multiply(scores, values);
  // With this many keys, every query sees one.
  Size needed = options.isCausal ? extent(q, -2) : extent(q, -2).atMost(1);
  bool mayBeEmpty =
      options.mask || options.bias || needed.atMost(extent(k, -2)) != needed;
  return average(scores, values, mayBeEmpty, options);
}

/// Turns the axis of heads of [..., heads, rows, columns] into two.
static TapeValue splitHeads(const TapeValue &x, int64_t outer, int64_t inner) {
  ArrayRef<int64_t> shape = x.getShape();
  return x.reshape(join(shape.drop_back(3),
                        toShape({outer, inner, extent(x, -2), extent(x, -1)})));
}

static TapeValue attendInGroups(const TapeValue &q, const TapeValue &k,
                                const TapeValue &v, AttentionOptions options) {
  if (extent(q, -3).isDynamic() || extent(k, -3).isDynamic())
    return refuse("attention: heads in groups cannot be dynamic, as those of "
                  "{0} and {1} are",
                  shapeOf(q), shapeOf(k));
  int64_t heads = extent(q, -3).getCode(), groups = extent(k, -3).getCode();
  if (std::min({q.getRank(), k.getRank(), v.getRank()}) < 3 || groups == 0 ||
      extent(v, -3) != groups || heads % groups != 0)
    return refuse("attention: the heads of queries of {0} make no groups for "
                  "keys of {1} and values of {2}",
                  shapeOf(q), shapeOf(k), shapeOf(v));
  TapeValue queries = splitHeads(q, groups, heads / groups);
  for (OptionalValue *term : {&options.mask, &options.bias, &options.kept}) {
    if (!*term || (*term)->getRank() < 3)
      continue;
    if (extent(**term, -3) == heads)
      *term = splitHeads(**term, groups, heads / groups);
    else if (extent(**term, -3) == 1)
      *term = splitHeads(**term, 1, 1);
    else
      return refuse("attention: a mask or bias of {0} does not fit {1} heads",
                    shapeOf(**term), heads);
  }
  TapeValue keys = splitHeads(k, groups, 1), values = splitHeads(v, groups, 1);
  TapeValue y = attend(queries, keys, values, options);
  if (!y)
    return y;
  return y.reshape(join(y.getShape().drop_back(4),
                        toShape({heads, extent(y, -2), extent(y, -1)})));
}

TapeValue nn::attention(const TapeValue &q, const TapeValue &k,
                        const TapeValue &v, const AttentionOptions &options,
                        CallSite site) {
  Given all[] = {q,
                 k,
                 v,
                 options.mask,
                 options.scale,
                 options.bias,
                 options.dropout,
                 options.key,
                 options.kept};
  return compose(all, site, [&] {
    if (Error error = checkFloats("attention", {q, k, v}))
      return TapeValue(std::move(error));
    if (std::min({q.getRank(), k.getRank(), v.getRank()}) < 2 ||
        !mayEqual(extent(q, -1), extent(k, -1)) ||
        !mayEqual(extent(k, -2), extent(v, -2)))
      return refuse("attention: queries of {0}, keys of {1} and values of {2} "
                    "do not fit",
                    shapeOf(q), shapeOf(k), shapeOf(v));
    for (const OptionalValue &mask : {options.mask, options.kept})
      if (mask && mask->getElementType() != ElementType::I1)
        return refuse("attention: the mask must be of i1, not {0}",
                      mask->getSpec().str());
    if (options.bias && !isFloat(options.bias->getElementType()))
      return refuse("attention: the bias must hold floats, not {0}",
                    options.bias->getSpec().str());
    if (!options.key && options.dropout.number != 0.0)
      return refuse("attention: dropout needs a random `key`");
    return cast(options.isGrouped ? attendInGroups(q, k, v, options)
                                  : attend(q, k, v, options),
                q.getElementType());
  });
}

TapeValue nn::multiHeadAttention(const TapeValue &q, const TapeValue &k,
                                 const TapeValue &v, int64_t depth,
                                 AttentionOptions options, CallSite site) {
  auto toHeads = [&](const TapeValue &x) {
    if (x.getRank() < 2 || depth < 1 || !mayEqual(extent(x, -1) % depth, 0))
      return refuse("attention takes [..., time, width] with heads of {0}, "
                    "not {1}",
                    depth, shapeOf(x));
    Extents shape =
        join(x.getShape().drop_back(), toShape({extent(x, -1) / depth, depth}));
    return swapped(x.reshape(shape), -2, -3);
  };
  return compose({q, k, v}, site, [&] {
    TapeValue queries = toHeads(q), keys = toHeads(k), values = toHeads(v);
    options.isGrouped = extent(k, -1) != extent(q, -1);
    TapeValue y = swapped(attention(queries, keys, values, options), -2, -3);
    if (!y)
      return y;
    return y.reshape(join(y.getShape().drop_back(2), extent(q, -1).getCode()));
  });
}
