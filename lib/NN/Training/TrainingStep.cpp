//===- TrainingStep.cpp - A compiled step of training ---------------------===//

#include "topos/NN/Training.h"

#include "NN/Training/Weights.h"
#include "Tape/TapeState.h"
#include "topos/NN/Functions.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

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
    std::vector<TapeValue> sources;
  };

  Impl(Tape tape, const Module &model, Objective objective,
       const Optimizer &optimizer, TrainingOptions options, CallSite site);
  Impl(const Impl &) = delete;
  Impl &operator=(const Impl &) = delete;
  ~Impl();

  TapeValue addZeros(const TensorSpec &spec);
  void visit(Visitor &visitor) const;
  Error recordUpdates(const TapeValue &loss, const TapeValue &rate,
                      std::vector<Tape::Output> &outputs);
  Expected<OwningOpRef<ModuleOp>> record(StringRef name,
                                         ArrayRef<TensorSpec> batch,
                                         std::vector<TapeValue> *sources);
  Expected<const Compiled &> compile(ArrayRef<Tensor> batch);

  Tape tape;
  const Module &model;
  Objective objective;
  std::unique_ptr<const Optimizer> optimizer;
  TrainingOptions options;
  CallSite site;

  size_t weightCount = 0;
  std::vector<Parameter> parameters;
  /// The number of updates so far.
  TapeValue count;
  std::vector<Compiled> compiled;
};

TrainingStep::Impl::Impl(Tape tape, const Module &model, Objective objective,
                         const Optimizer &optimizer, TrainingOptions options,
                         CallSite site)
    : tape(std::move(tape)), model(model), objective(std::move(objective)),
      optimizer(optimizer.clone()), options(std::move(options)), site(site) {
  count = addZeros({ElementType::I64, {}});
  for (const Weight &weight : WeightList::of(this->tape, model)) {
    ++weightCount;
    TensorSpec spec = weight.value.getSpec();
    if (weight.role != Weight::Role::Parameter || !isFloat(spec.elementType))
      continue;
    Parameter &added = parameters.emplace_back();
    added.name = weight.names.front();
    added.parameter = weight.value;
    for (const auto &[kind, moment] : optimizer.getMoments(spec))
      added.moments[kind] = addZeros(moment);
  }
}

TrainingStep::Impl::~Impl() {
  TapeState &state = TapeState::of(tape);
  state.unpin(count);
  for (const Parameter &parameter : parameters)
    for (const TapeValue &moment : llvm::make_second_range(parameter.moments))
      state.unpin(moment);
}

static TrainingStep::Objective toObjective(const Module &model, Loss loss,
                                           CallSite site) {
  return [&model, loss = std::move(loss), site](ArrayRef<TapeValue> batch) {
    if (batch.size() != 2)
      return TapeValue(invalidArgument(
          "a batch must be an input and a target, but this one has " +
          Twine(batch.size()) + " tensors"));
    return loss.function(model.express(batch[0]), batch[1], site);
  };
}

TrainingStep::TrainingStep(Tape tape, const Module &model, Loss loss,
                           const Optimizer &optimizer, TrainingOptions options,
                           CallSite site)
    : TrainingStep(std::move(tape), model,
                   toObjective(model, std::move(loss), site), optimizer,
                   std::move(options), site) {}

TrainingStep::TrainingStep(Tape tape, const Module &model, Objective objective,
                           const Optimizer &optimizer, TrainingOptions options,
                           CallSite site)
    : impl(std::make_shared<Impl>(std::move(tape), model, std::move(objective),
                                  optimizer, std::move(options), site)) {}

TapeValue TrainingStep::Impl::addZeros(const TensorSpec &spec) {
  Expected<Tensor> zeros = Tensor::zeros(spec);
  return zeros ? tape.input(*zeros, site) : TapeValue(zeros.takeError());
}

void TrainingStep::Impl::visit(Visitor &visitor) const {
  Named{model}.visit(visitor);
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

/// With `sources`, it lists there the arguments that follow the rate.
Expected<OwningOpRef<ModuleOp>>
TrainingStep::Impl::record(StringRef name, ArrayRef<TensorSpec> batch,
                           std::vector<TapeValue> *sources) {
  if (Error error = optimizer->check())
    return error;
  if (WeightList::of(tape, model).size() != weightCount)
    return invalidArgument("the model has other weights than when the step was "
                           "made; add its layers before that");
  std::vector<TapeValue> inputs;
  for (const TensorSpec &spec : batch)
    inputs.push_back(tape.input(spec, site));
  Training training(
      tape, nn::foldIn(nn::makeKey(tape, options.seed, site), count, site));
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
  if (sources)
    for (const Weight &weight : weights)
      sources->push_back(weight.value);
  return detail::toModule(tape, name, inputs, weights, outputs, sources);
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

  std::vector<TapeValue> sources;
  Expected<OwningOpRef<ModuleOp>> module = record("step", specs, &sources);
  if (!module)
    return module.takeError();
  CompileOptions compileOptions;
  static_cast<CodegenOptions &>(compileOptions) = options.codegen;
  Expected<CompiledFunction> function =
      CompiledFunction::compile(**module, compileOptions);
  if (!function)
    return function.takeError();
  return compiled.emplace_back(
      Compiled{specs, std::move(*function), std::move(sources)});
}

Expected<double> TrainingStep::operator()(ArrayRef<Tensor> batch) {
  Expected<const Impl::Compiled &> code = impl->compile(batch);
  if (!code)
    return code.takeError();
  double rate = impl->optimizer->learningRate(getCount());
  if (rate < 0 || !std::isfinite(rate))
    return invalidArgument(llvm::formatv(
        "the learning rate must be at least 0 and finite, not {0:e}", rate));

  std::vector<Tensor> arguments(batch.begin(), batch.end());
  arguments.push_back(Tensor::borrow({ElementType::F64, {}}, &rate));
  for (const TapeValue &source : code->sources)
    if (Error error =
            getStorage(impl->tape, source).moveInto(arguments.emplace_back()))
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
  return impl->record(name, batch, /*sources=*/nullptr);
}

void TrainingStep::visit(Visitor &visitor) const { impl->visit(visitor); }

int64_t TrainingStep::getCount() const {
  return cantFail(getStorage(impl->tape, impl->count)).getValues<int64_t>()[0];
}

Tape TrainingStep::getTape() const { return impl->tape; }
