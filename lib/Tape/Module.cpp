//===- Module.cpp - Layers that own parameters ----------------------------===//

#include "topos/Tape/Module.h"

#include "Tape/TapeState.h"

using namespace topos;
using namespace topos::detail;
using llvm::StringRef;

std::vector<Symbol> Module::parameters() const {
  struct Collector : Visitor {
    void parameter(StringRef, Symbol symbol) override {
      if (!llvm::is_contained(symbols, symbol))
        symbols.push_back(symbol);
    }
    std::vector<Symbol> symbols;
  } collector;
  visit(collector);
  return std::move(collector.symbols);
}

static Error checkInitialValues(const Tensor &weights, const Tensor &bias) {
  if (!weights || !bias)
    return invalidArgument("Linear needs initial weights and an initial bias");
  if (weights.getRank() != 2 || !isFloat(weights.getElementType()))
    return invalidArgument(
        "the weights of Linear must be floats of [inputs, outputs], not " +
        weights.getSpec().str());
  TensorSpec wanted(weights.getElementType(), weights.getShape().back());
  if (bias.getSpec() != wanted)
    return invalidArgument("the bias for weights of " +
                           weights.getSpec().str() + " must be " +
                           wanted.str() + ", not " + bias.getSpec().str());
  return Error::success();
}

Expected<Linear> Linear::create(Tape tape, StringRef name,
                                const Tensor &weights, const Tensor &bias,
                                CallSite site) {
  if (Error error = checkInitialValues(weights, bias))
    return error;
  // Asked first, so that a refusal does not leave the weights on the tape.
  std::string biasName = (name + ".bias").str();
  if (Error error = TapeState::of(tape).checkParameterName(biasName))
    return error;

  TapeValue weightsValue =
      tape.parameter((name + ".weights").str(), weights, site);
  if (!weightsValue)
    return weightsValue.check();
  TapeValue biasValue = tape.parameter(biasName, bias, site);
  if (!biasValue)
    return biasValue.check();
  return Linear(weightsValue.getSymbol(), biasValue.getSymbol(), site);
}

TapeValue Linear::express(const TapeValue &input) const {
  Expected<Tape> tape = input.getTape();
  if (!tape)
    return TapeValue(tape.takeError());
  TapeValue product = input.matmul(tape->resolve(weightsSymbol), site);
  TapeValue rows =
      tape->resolve(biasSymbol).broadcastAlongLike(0, product, site);
  return product.add({rows, site});
}

void Linear::visit(Visitor &visitor) const {
  visitor.parameter("weights", weightsSymbol);
  visitor.parameter("bias", biasSymbol);
}
