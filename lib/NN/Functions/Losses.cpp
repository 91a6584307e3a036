//===- Losses.cpp - Cross entropy and squared error -----------------------===//

#include "NN/Functions/Arrays.h"

#include <cmath>

using namespace topos;
using namespace topos::nn;

/// A mean is over `count` terms, or else over all.
static TapeValue reduce(const TapeValue &losses, Reduction reduction,
                        const OptionalValue &count = {}) {
  if (reduction == Reduction::None)
    return losses;
  TapeValue total = losses.sum();
  if (reduction == Reduction::Sum)
    return total;
  return total /
         (count ? fitted(*count, total) : asTerm(volume(losses), total));
}

static TapeValue ofProbabilities(const CrossEntropy &options,
                                 const TapeValue &logits, TapeValue targets) {
  if (double share = options.labelSmoothing; share != 0) {
    TapeOperand classes = extent(logits, -1).toOperand(ElementType::F64);
    TapeOperand each = classes.number ? TapeOperand(share / *classes.number)
                                      : TapeOperand(share / classes.value);
    targets = (1 - share) * targets;
    targets = targets + fitted(each, targets);
  }
  if (options.weight)
    targets = targets * fitted(*options.weight, targets);
  TapeValue losses = -logits.logSoftmax(-1);
  // A share of 0 makes even an infinite loss count for nothing.
  TapeValue hasNoShare = targets.compare(Predicate::Eq, 0);
  TapeValue isVoid =
      hasNoShare.where(losses.compare(Predicate::Eq, INFINITY), 0);
  return (targets * isVoid.where(0, losses)).sumAlong(-1);
}

static TapeValue ofLabels(const CrossEntropy &options, const TapeValue &logits,
                          const TapeValue &labels) {
  TapeValue isLabel = reshaped(flattened(labels)
                                   .selection(extent(logits, -1).getCode())
                                   .oneHot(ElementType::I1),
                               logits.getShape());
  if (options.labelSmoothing != 0 || options.weight)
    return ofProbabilities(options, logits,
                           cast(isLabel, logits.getElementType()));
  return -isLabel.where(logits.logSoftmax(-1), 0).sumAlong(-1);
}

static TapeValue reduceOverLabels(const CrossEntropy &options, TapeValue logits,
                                  TapeValue labels) {
  OptionalValue isCounted, count;
  if (options.ignoreIndex) {
    TapeValue wide = cast(labels, ElementType::I64);
    isCounted = wide.compare(Predicate::Ne, fitted(*options.ignoreIndex, wide));
    // Whatever an ignored row holds, even NaN, must not reach the gradient.
    logits = repeated(*isCounted, -1, extent(logits, -1)).where(logits, 0);
    labels = isCounted->where(labels, 0);
  }
  auto ifCounted = [&](const TapeValue &terms) {
    return isCounted ? isCounted->where(terms, 0) : terms;
  };
  TapeValue losses = ifCounted(ofLabels(options, logits, labels));
  if (options.weight) {
    TapeValue weights = cast(*options.weight, logits.getElementType());
    count = ifCounted(embedding(weights, labels)).sum();
  } else if (isCounted) {
    count = cast(*isCounted, ElementType::I64).sum();
  }
  if (count)
    count = count->compare(Predicate::Eq, 0).where(1, *count);
  return reduce(losses, options.reduction, count);
}

TapeValue CrossEntropy::operator()(const TapeValue &logits,
                                   const TapeValue &labels,
                                   CallSite site) const {
  return compose({logits, labels, ignoreIndex, weight}, site, [&] {
    if (!isShare(labelSmoothing))
      return refuse("label smoothing must be between 0 and 1, not {0}",
                    labelSmoothing);
    ArrayRef<int64_t> shape = logits.getShape();
    if (weight && !mayMatch(weight->getShape(), shape.take_back()))
      return refuse("cross entropy: weights of {0} do not fit logits of {1}",
                    shapeOf(*weight), shapeOf(logits));
    bool isSoft = isFloat(labels.getElementType());
    if (shape.empty() ||
        !mayMatch(labels.getShape(), shape.drop_back(isSoft ? 0 : 1)))
      return refuse("cross entropy: {0} of {1} do not fit logits of {2}",
                    isSoft ? "probabilities" : "labels", shapeOf(labels),
                    shapeOf(logits));
    if (isSoft && ignoreIndex)
      return refuse("cross entropy: ignore_index needs integer labels, "
                    "not probabilities");

    TapeValue targets = expected(labels, shape.drop_back(isSoft ? 0 : 1));
    TapeValue wide = widen(logits);
    TapeValue loss =
        isSoft ? reduce(ofProbabilities(*this, wide,
                                        cast(targets, wide.getElementType())),
                        reduction)
               : reduceOverLabels(*this, wide, toIndices(targets));
    return cast(loss, logits.getElementType());
  });
}

TapeValue SquaredError::operator()(const TapeValue &predictions,
                                   const TapeValue &targets,
                                   CallSite site) const {
  return compose({predictions, targets}, site, [&] {
    if (Error error = checkFloats("squared error", {predictions, targets}))
      return TapeValue(std::move(error));
    if (targets.getRank() != 0 &&
        !mayMatch(targets.getShape(), predictions.getShape()))
      return refuse(
          "squared error: targets of {0} do not fit predictions of {1}",
          shapeOf(targets), shapeOf(predictions));
    TapeValue wide = widen(predictions);
    TapeValue wanted = targets.getRank() == 0
                           ? targets
                           : expected(targets, predictions.getShape());
    TapeValue error = wide - fitted(wanted, wide);
    return cast(reduce(error * error, reduction), predictions.getElementType());
  });
}
