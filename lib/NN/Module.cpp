//===- Module.cpp - Layers that own parameters ----------------------------===//

#include "topos/Tape/Module.h"

#include "Tape/TapeState.h"
#include "topos/NN/Functions.h"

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

Scope Scope::operator/(StringRef name) const {
  return {tape, path.empty() ? name.str() : path + "." + name.str(),
          elementType, site};
}

TapeValue Seed::getKey(const Scope &scope) const {
  if (const auto *integer = std::get_if<uint64_t>(&source))
    return nn::makeKey(scope.tape, *integer, scope.site);
  return std::get<TapeValue>(source);
}

//===----------------------------------------------------------------------===//
// Layer
//===----------------------------------------------------------------------===//

Layer::Layer(const Scope &scope)
    : site(scope.site), tape(TapeState::of(scope.tape).share()),
      path(scope.path), elementType(scope.elementType) {}

Scope Layer::getScope() const {
  std::shared_ptr<TapeState> state = tape.lock();
  return {state ? state->getTape() : Tape(), path, elementType, site};
}

TapeValue Layer::resolve(Symbol symbol) const {
  return getScope().tape.resolve(symbol);
}

TapeValue Layer::refuse(const llvm::Twine &message) const {
  return TapeState::of(getScope().tape).refuse(message, site);
}

void Layer::visit(Visitor &visitor) const {
  for (const Entry &entry : entries) {
    if (entry.part) {
      visitor.enter(entry.name);
      entry.part->visit(visitor);
      visitor.leave();
    } else if (entry.isBuffer) {
      visitor.buffer(entry.name, entry.symbol);
    } else {
      visitor.parameter(entry.name, entry.symbol);
    }
  }
}

static Expected<Tensor> evaluate(const TapeValue &value) {
  Expected<Tape> tape = value.getTape();
  return tape ? tape->value(value) : tape.takeError();
}

Symbol Layer::addSource(StringRef name, const TapeValue &initial) {
  Expected<Tensor> tensor = evaluate(initial);
  Scope scope = getScope();
  return TapeState::of(scope.tape)
      .getSymbol(tensor ? scope.tape.parameter((scope / name).path, *tensor,
                                               scope.site)
                        : TapeValue(tensor.takeError()));
}

Symbol Layer::addParameter(StringRef name, const TapeValue &initial) {
  share(name, addSource(name, initial));
  return entries.back().symbol;
}

Symbol Layer::addBuffer(StringRef name, const TapeValue &initial) {
  entries.push_back(
      {name.str(), nullptr, addSource(name, initial), /*isBuffer=*/true});
  return entries.back().symbol;
}

void Layer::share(StringRef name, Symbol parameter) {
  entries.push_back({name.str(), nullptr, parameter});
}

void Layer::share(StringRef name, const Module &part) {
  adopt(name, {std::shared_ptr<void>(), &part});
}

void Layer::adopt(StringRef name, std::shared_ptr<const Module> part) {
  entries.push_back({name.str(), std::move(part), Symbol()});
}

TapeValue Layer::fill(llvm::ArrayRef<int64_t> shape, double number) const {
  if (!isFloat(elementType) ||
      llvm::any_of(shape, [](int64_t n) { return n < 1; }))
    return refuse("a layer's weights are floats of positive extents, not " +
                  TensorSpec(elementType, shape).str());
  return TapeState::of(getScope().tape)
      .recordScalar(elementType, number, site)
      .broadcast(shape, site);
}

//===----------------------------------------------------------------------===//
// Linear
//===----------------------------------------------------------------------===//

Linear::Linear(const Scope &scope, int64_t inputs, int64_t outputs,
               const Seed &seed, LinearOptions options)
    : Layer(scope) {
  TapeValue key = seed.getKey(scope);
  TensorSpec spec(scope.elementType, {inputs, outputs});
  weightSymbol = addParameter(
      "weight", nn::initialWeight(key, spec, options.init, scope.site));
  if (options.hasBias)
    biasSymbol = addParameter(
        "bias", nn::initialBias(key, spec, outputs, options.init, scope.site));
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

  Linear layer(Scope(tape, name, weights.getElementType(), site));
  layer.weightSymbol = weightsValue.getSymbol();
  layer.biasSymbol = biasValue.getSymbol();
  layer.share("weights", layer.weightSymbol);
  layer.share("bias", layer.biasSymbol);
  return layer;
}

TapeValue Linear::express(const TapeValue &input) const {
  return nn::linear(input, resolve(weightSymbol), resolveOptional(biasSymbol),
                    site);
}
