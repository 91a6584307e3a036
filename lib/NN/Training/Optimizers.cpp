//===- Optimizers.cpp - How a gradient changes a parameter ----------------===//

#include "topos/NN/Optimizers.h"

#include "NN/Functions/Arrays.h"

#include <cmath>

using namespace topos;
using namespace topos::nn;
using llvm::Expected;

static constexpr const char *kRemainder = "remainder";

static bool isNarrow(ElementType type) { return getByteWidth(type) == 2; }

/// Only a number is checked: a value on a tape is not known yet.
static Error checkRange(llvm::StringRef name, std::optional<double> number,
                        std::optional<int> below = std::nullopt) {
  if (!number || (*number >= 0 && (!below || *number < *below)))
    return Error::success();
  return refusal("{0} must be at least 0{1}, not {2:e}", name,
                 below ? " and below " + std::to_string(*below) : "", *number);
}

Error Optimizer::check() const { return checkRange("clipNorm", clipNorm); }

std::map<std::string, TensorSpec>
Optimizer::getMoments(const TensorSpec &parameter) const {
  TensorSpec wide(widened(parameter.elementType), parameter.shape);
  std::map<std::string, TensorSpec> moments;
  for (const std::string &name : getMomentNames())
    moments[name] = wide;
  if (isNarrow(parameter.elementType))
    moments[kRemainder] = wide;
  return moments;
}

Expected<Optimizer::Trained>
Optimizer::update(const Trained &old, const Step &step, CallSite site) const {
  llvm::SmallVector<Given, 8> given = {old.parameter, step.gradient, step.rate,
                                       step.number, step.weightDecay};
  llvm::append_range(given, llvm::make_second_range(old.moments));
  Trained next;
  Error error = composeAll(given, site, [&]() -> Error {
    ElementType type = old.parameter.getElementType();
    next = {widen(old.parameter), old.moments};
    for (const std::string &name : getMomentNames())
      if (!old.moments.count(name))
        return refusal("the parameter has no moment '{0}'", name);
    if (isNarrow(type) && old.moments.count(kRemainder))
      next.parameter = next.parameter + old.moments.at(kRemainder);
    if (step.weightDecay) {
      TapeValue kept = 1 - step.rate * fitted(*step.weightDecay, step.rate);
      next.parameter = next.parameter * fitted(kept, next.parameter);
    }

    advance(next, {cast(step.gradient, widened(type)), step.rate, step.number});
    TapeValue exact = next.parameter;
    next.parameter = cast(exact, type);
    if (isNarrow(type))
      next.moments[kRemainder] = exact - widen(next.parameter);
    for (const TapeValue &moment : llvm::make_second_range(next.moments))
      if (!moment)
        return moment.check();
    return next.parameter.check();
  });
  if (error)
    return error;
  return next;
}

Error Sgd::check() const {
  return joinErrors(checkRange("momentum", momentum.number),
                    Optimizer::check());
}

std::vector<std::string> Sgd::getMomentNames() const {
  if (momentum.number == 0.0)
    return {};
  return {"velocity"};
}

void Sgd::advance(Trained &trained, const Step &step) const {
  TapeValue direction = step.gradient;
  if (momentum.number != 0.0) {
    TapeValue &velocity = trained.moments["velocity"];
    TapeOperand share = fitted(momentum, direction);
    velocity = share * velocity + direction;
    direction = isNesterov ? direction + share * velocity : velocity;
  }
  trained.parameter =
      trained.parameter - fitted(step.rate, direction) * direction;
}

Error Adam::check() const {
  if (Error error = checkRange("b1", b1.number, 1))
    return error;
  if (Error error = checkRange("b2", b2.number, 1))
    return error;
  if (Error error = checkRange("eps", eps.number))
    return error;
  return Optimizer::check();
}

std::vector<std::string> Adam::getMomentNames() const {
  return {"mean", "variance"};
}

void Adam::advance(Trained &trained, const Step &step) const {
  const TapeValue &gradient = step.gradient;
  auto toScalar = [&](const TapeOperand &option) {
    return toValue(option, ElementType::F64, gradient);
  };
  auto average = [&](const char *name, const TapeValue &decay,
                     const TapeValue &term) {
    TapeValue &moment = trained.moments[name];
    TapeValue kept = fitted(decay, gradient) * moment;
    return moment = kept + fitted(1 - decay, gradient) * term;
  };
  TapeValue first = toScalar(b1), second = toScalar(b2);
  TapeValue mean = average("mean", first, gradient);
  TapeValue variance = average("variance", second, gradient * gradient);

  // The corrections are folded into scalars, which leaves one division for each
  // element.
  TapeValue correction = (1 - second.powf(step.number)).sqrt();
  TapeValue rate = step.rate * spread(correction, step.rate) /
                   spread(1 - first.powf(step.number), step.rate);
  TapeValue change = fitted(rate, gradient) * mean;
  TapeValue divisor =
      variance.sqrt() + fitted(toScalar(eps) * correction, gradient);
  trained.parameter = trained.parameter - change / divisor;
}

Error AdamW::check() const {
  return joinErrors(checkRange("weightDecay", weightDecay), Adam::check());
}
