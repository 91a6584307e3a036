//===- TrainingStep.cpp - A compiled step of training ---------------------===//

#include "topos/NN/Training.h"

#include "NN/Training/Weights.h"
#include "Tape/TapeState.h"
#include "topos/NN/Functions.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

struct TrainingStep::Impl {
  /// A parameter, under its first name, with the optimizer's state for it.
  struct Parameter : Optimizer::Trained {
    std::string name;
  };
  struct Compiled {
    std::vector<TensorSpec> batch;
    CompiledFunction function;
    /// The arguments that follow the batch and the rate.
    std::vector<Weight> weights;
  };

  TapeValue addZeros(const TensorSpec &spec);
  void visit(Visitor &visitor) const;
  Error recordUpdates(const TapeValue &loss, const TapeValue &rate,
                      std::vector<Tape::Output> &outputs);
  Expected<OwningOpRef<ModuleOp>> record(StringRef name,
                                         ArrayRef<TensorSpec> batch);
  Expected<const Compiled &> compile(ArrayRef<Tensor> batch);

  Tape tape;
  const Module &model;
  Objective objective;
  std::unique_ptr<const Optimizer> optimizer;
  TrainingOptions options;
  CallSite site;

  std::vector<Parameter> parameters = {};
  /// The number of updates so far.
  TapeValue count = {};
  std::vector<Compiled> compiled = {};
};

void TrainingStep::start(Tape tape, const Module &model, Objective objective,
                         std::unique_ptr<const Optimizer> optimizer,
                         TrainingOptions options, CallSite site) {
  impl = std::make_shared<Impl>(Impl{std::move(tape), model,
                                     std::move(objective), std::move(optimizer),
                                     std::move(options), site});
  impl->count = impl->addZeros({ElementType::I64, {}});
  for (const Weight &weight : WeightList::of(impl->tape, model)) {
    TensorSpec spec = weight.value.getSpec();
    if (weight.role != Weight::Role::Parameter || !isFloat(spec.elementType))
      continue;
    Impl::Parameter &added = impl->parameters.emplace_back();
    added.name = weight.names.front();
    added.parameter = weight.value;
    for (const auto &[kind, moment] : impl->optimizer->getMoments(spec))
      added.moments[kind] = impl->addZeros(moment);
  }
}

TrainingStep::Objective TrainingStep::toObjective(const Module &model,
                                                  Loss loss) {
  return [&model, loss = std::move(loss)](ArrayRef<TapeValue> batch) {
    if (batch.size() != 2)
      return TapeValue(invalidArgument(
          "a batch must be an input and a target, but this one has " +
          Twine(batch.size()) + " tensors"));
    return loss(model.express(batch[0]), batch[1]);
  };
}

TapeValue TrainingStep::Impl::addZeros(const TensorSpec &spec) {
  Expected<Tensor> zeros = Tensor::zeros(spec);
  return zeros ? tape.input(*zeros, site) : TapeValue(zeros.takeError());
}

void TrainingStep::Impl::visit(Visitor &visitor) const {
  visitor.enter("model");
  model.visit(visitor);
  visitor.leave();

  TapeState &state = TapeState::of(tape);
  visitor.enter("state");
  visitor.buffer("count", state.getSymbol(count));
  for (const Parameter &parameter : parameters)
    for (const auto &[kind, moment] : parameter.moments)
      visitor.buffer("moments." + kind + "." + parameter.name,
                     state.getSymbol(moment));
  visitor.leave();
}

/// Adds to `outputs` the next value of each parameter and of the state.
Error TrainingStep::Impl::recordUpdates(const TapeValue &loss,
                                        const TapeValue &rate,
                                        std::vector<Tape::Output> &outputs) {
  SmallVector<const Parameter *> trained;
  SmallVector<TapeValue> values;
  for (const Parameter &each : parameters) {
    if (optimizer->isFrozen && optimizer->isFrozen(each.name))
      continue;
    trained.push_back(&each);
    values.push_back(each.parameter);
  }
  Expected<std::vector<TapeValue>> gradients = tape.gradients(loss, values);
  if (gradients && optimizer->clipNorm)
    gradients = nn::clipByGlobalNorm(*gradients, *optimizer->clipNorm, site);
  if (!gradients)
    return gradients.takeError();

  TapeValue nextCount = count.add({1, site});
  TapeValue number = nextCount.convert(ElementType::F64, site);
  for (auto [old, gradient] : llvm::zip_equal(trained, *gradients)) {
    Optimizer::Step step = {
        gradient, rate, number,
        optimizer->getWeightDecay(old->name, old->parameter.getSpec())};
    if (optimizer->rateScale)
      step.rate = rate.mul({optimizer->rateScale(old->name), site});
    Expected<Optimizer::Trained> next = optimizer->update(*old, step, site);
    if (!next)
      return next.takeError();
    outputs.emplace_back(next->parameter, old->parameter);
    for (const auto &[kind, moment] : old->moments)
      outputs.emplace_back(next->moments[kind], moment);
  }
  outputs.emplace_back(nextCount, count);
  return Error::success();
}

Expected<OwningOpRef<ModuleOp>>
TrainingStep::Impl::record(StringRef name, ArrayRef<TensorSpec> batch) {
  if (Error error = optimizer->check())
    return error;
  std::vector<TapeValue> inputs;
  for (const TensorSpec &spec : batch)
    inputs.push_back(tape.input(spec, site));
  Training training(tape, nn::foldIn(nn::makeKey(tape, options.seed, site),
                                     nn::makeKey(count, site), site));
  TapeValue loss = objective(inputs);

  std::vector<Tape::Output> outputs = {loss};
  inputs.push_back(tape.input(TensorSpec(ElementType::F64, {}), site));
  if (Error error = recordUpdates(loss, inputs.back(), outputs))
    return error;
  llvm::append_range(outputs, training.getUpdates());
  std::vector<Weight> weights = WeightList::of(tape, *this);
  for (Weight &weight : weights)
    if (StringRef(weight.names.front()).starts_with("state."))
      weight.role = Weight::Role::State;
  return detail::toModule(tape, name, inputs, weights, outputs);
}

Expected<const TrainingStep::Impl::Compiled &>
TrainingStep::Impl::compile(ArrayRef<Tensor> batch) {
  std::vector<TensorSpec> specs;
  for (const Tensor &tensor : batch) {
    if (!tensor)
      return invalidArgument("a tensor of the batch is null");
    specs.push_back(tensor.getSpec());
  }
  for (const Compiled &known : compiled)
    if (known.batch == specs)
      return known;

  Expected<OwningOpRef<ModuleOp>> module = record("step", specs);
  if (!module)
    return module.takeError();
  CompileOptions compileOptions;
  static_cast<CodegenOptions &>(compileOptions) = options.codegen;
  Expected<CompiledFunction> function =
      CompiledFunction::compile(**module, compileOptions);
  if (!function)
    return function.takeError();
  return compiled.emplace_back(
      Compiled{specs, std::move(*function), WeightList::of(tape, *this)});
}

Expected<double> TrainingStep::operator()(ArrayRef<Tensor> batch) {
  Expected<const Impl::Compiled &> code = impl->compile(batch);
  if (!code)
    return code.takeError();
  double rate = impl->optimizer->learningRate(getCount());
  if (!(rate >= 0))
    return invalidArgument(
        llvm::formatv("the learning rate must be at least 0, not {0:e}", rate));

  std::vector<Tensor> arguments(batch.begin(), batch.end());
  arguments.push_back(Tensor::borrow({ElementType::F64, {}}, &rate));
  for (const Weight &weight : code->weights)
    if (Error error = getStorage(impl->tape, weight.value)
                          .moveInto(arguments.emplace_back()))
      return error;
  Expected<std::vector<Tensor>> results =
      code->function.call(arguments, {impl->options.threads});
  if (!results)
    return results.takeError();
  TapeState::of(impl->tape).evaluated.clear();
  return results->front().getAsDouble(0);
}

Expected<OwningOpRef<ModuleOp>>
TrainingStep::toModule(StringRef name, ArrayRef<TensorSpec> batch) const {
  return impl->record(name, batch);
}

void TrainingStep::visit(Visitor &visitor) const { impl->visit(visitor); }

int64_t TrainingStep::getCount() const {
  return cantFail(getStorage(impl->tape, impl->count)).getValues<int64_t>()[0];
}

Tape TrainingStep::getTape() const { return impl->tape; }
