//===- Train.cpp - Trains a classifier on Fashion-MNIST -------------------===//
//
// Records a 784-512-256-10 network, its gradient and Adam's update on a tape,
// and compiles them into one function that updates its arguments in place.
//
//===----------------------------------------------------------------------===//

#include "Dataset.h"
#include "topos/Tape/Module.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>

using namespace topos;
namespace cl = llvm::cl;

static cl::OptionCategory category("Training options");
static cl::opt<std::string>
    dataFolder("data", cl::desc("The folder of the four IDX files"),
               cl::init("/usr/share/datasets/fashion-mnist"),
               cl::cat(category));
static cl::opt<unsigned> epochs("epochs", cl::desc("Passes over the data"),
                                cl::init(10), cl::cat(category));
static cl::opt<bool> printStep("print-mlir",
                               cl::desc("Print the training step, and stop"),
                               cl::cat(category));

static llvm::ExitOnError orExit("error: ");

constexpr int64_t kBatch = 128;
constexpr float kLearningRate = 1e-3F;

static Tensor zeros(ElementType type, llvm::ArrayRef<int64_t> shape) {
  return orExit(Tensor::zeros({type, shape}));
}

namespace {
/// Linear layers with a rectifier between them.
class Mlp : public Module {
public:
  Mlp(const Tape &tape, llvm::ArrayRef<int64_t> widths, std::mt19937 &random) {
    for (auto [inputs, outputs] : llvm::zip(widths, widths.drop_front())) {
      Tensor weights = zeros(ElementType::F32, {inputs, outputs});
      float bound = std::sqrt(6.0F / inputs);
      for (float &weight : weights.getValues<float>())
        weight = std::uniform_real_distribution(-bound, bound)(random);
      layers.push_back(
          orExit(Linear::create(tape, getName(layers.size()), weights,
                                zeros(ElementType::F32, outputs))));
    }
  }

  TapeValue express(const TapeValue &input) const override {
    TapeValue x = layers.front().express(input);
    for (const Linear &layer : llvm::drop_begin(layers))
      x = layer.express(x.maximum(0));
    return x;
  }

  void visit(Visitor &visitor) const override {
    for (auto [index, layer] : llvm::enumerate(layers)) {
      visitor.enter(getName(index));
      layer.visit(visitor);
      visitor.leave();
    }
  }

private:
  static std::string getName(size_t index) {
    return "layer" + std::to_string(index);
  }

  std::vector<Linear> layers;
};

/// The training step: what it takes, and what it gives.
struct Step {
  /// The images, the labels and the learning rate come first.
  static constexpr size_t kFirstParameter = 3;

  std::vector<TapeValue> arguments;
  /// The loss, then the new value of everything that is updated.
  std::vector<Tape::Output> outputs;
};
} // namespace

static TapeValue crossEntropy(const TapeValue &logits,
                              const TapeValue &labels) {
  TapeValue isLabel =
      labels.selection(Dataset::kClasses).oneHot(ElementType::I1);
  return -isLabel.where(logits.logSoftmax(1), 0).sum() / kBatch;
}

static Step recordStep(Tape tape, const Module &model) {
  TapeValue images =
      tape.input(zeros(ElementType::F32, {kBatch, Dataset::kPixels}));
  TapeValue labels = tape.input(zeros(ElementType::I32, kBatch));
  TapeValue rate = tape.input(zeros(ElementType::F32, {}));
  std::vector<TapeValue> parameters;
  for (Symbol symbol : model.parameters())
    parameters.push_back(tape.resolve(symbol));

  TapeValue loss = crossEntropy(model.express(images), labels);
  std::vector<TapeValue> gradients = orExit(tape.gradients(loss, parameters));
  Step step = {{images, labels, rate}, {loss}};
  llvm::append_range(step.arguments, parameters);

  // Adam is made of running averages, which are updated in place too.
  auto average = [&](double decay, const TapeValue &value) {
    TapeValue old = tape.input(orExit(Tensor::zeros(value.getSpec())));
    TapeValue next = decay * old + (1 - decay) * value;
    step.arguments.push_back(old);
    step.outputs.emplace_back(next, old);
    return next;
  };
  // They start at 0, which biases them just as it does an average of ones.
  TapeValue one = tape.leaf(orExit(Tensor::copyOf<float>({}, 1)));
  TapeValue scale = rate / average(0.9, one);
  TapeValue spread = average(0.999, one).sqrt();
  for (auto [parameter, gradient] : llvm::zip_equal(parameters, gradients)) {
    TapeValue mean = average(0.9, gradient);
    TapeValue variance = average(0.999, gradient * gradient);
    TapeValue change = (scale * spread).broadcastLike(mean) * mean /
                       (variance.sqrt() + (1e-8 * spread).broadcastLike(mean));
    step.outputs.emplace_back(parameter - change, parameter);
  }
  return step;
}

/// The share of `data` that the model classifies rightly with `parameters`.
static double measureAccuracy(Tape tape, const Module &model,
                              llvm::ArrayRef<Tensor> parameters,
                              const Dataset &data) {
  std::vector<Tensor> tensors = {
      zeros(ElementType::F32, {data.size(), Dataset::kPixels})};
  for (int64_t example = 0; example < data.size(); ++example)
    data.copyImage(example,
                   &tensors[0].getValues<float>()[example * Dataset::kPixels]);
  std::vector<TapeValue> arguments = {tape.input(tensors[0].getSpec())};
  for (auto [symbol, tensor] : llvm::zip(model.parameters(), parameters)) {
    arguments.push_back(tape.resolve(symbol));
    tensors.push_back(tensor);
  }

  CompiledFunction classify = orExit(
      tape.compile(arguments, {model.express(arguments[0]).argmaxAlong(1)}));
  Tensor guesses = orExit(classify.call(tensors)).front();
  int64_t right = 0;
  for (auto [example, guess] : llvm::enumerate(guesses.getValues<int32_t>()))
    right += guess == data.getLabel(example);
  return static_cast<double>(right) / data.size();
}

static void showProgress(unsigned epoch, int64_t done, int64_t total,
                         double loss) {
  constexpr int64_t width = 30;
  bool isLast = done == total;
  if (!isLast && (done % 16 != 0 || !llvm::outs().is_displayed()))
    return;
  llvm::outs() << llvm::formatv("epoch {0,2}/{1} [{2,-30}] loss {3:f4}",
                                epoch + 1, epochs.getValue(),
                                std::string(width * done / total, '#'), loss)
               << (isLast ? '\n' : '\r');
  llvm::outs().flush();
}

static void train(const CompiledFunction &step, llvm::ArrayRef<Tensor> tensors,
                  const Dataset &data, std::mt19937 &random) {
  llvm::MutableArrayRef<float> images = tensors[0].getValues<float>();
  llvm::MutableArrayRef<int32_t> labels = tensors[1].getValues<int32_t>();
  float &rate = tensors[2].getValues<float>().front();

  std::vector<int64_t> order(data.size());
  std::iota(order.begin(), order.end(), 0);
  int64_t batches = data.size() / kBatch;
  for (unsigned epoch = 0; epoch < epochs; ++epoch) {
    std::shuffle(order.begin(), order.end(), random);
    double totalLoss = 0;
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (int64_t row = 0; row < kBatch; ++row) {
        int64_t example = order[batch * kBatch + row];
        data.copyImage(example, &images[row * Dataset::kPixels]);
        labels[row] = data.getLabel(example);
      }
      float progress = (epoch + static_cast<float>(batch) / batches) / epochs;
      rate = kLearningRate * (1 - progress);
      totalLoss += orExit(step.call(tensors)).front().getAsDouble(0);
      showProgress(epoch, batch + 1, batches, totalLoss / (batch + 1));
    }
  }
}

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Trains a classifier on Fashion-MNIST\n");

  Tape tape;
  std::mt19937 random;
  Mlp model(tape, {Dataset::kPixels, 512, 256, Dataset::kClasses}, random);
  Step step = recordStep(tape, model);
  if (printStep) {
    orExit(tape.toModule("step", step.arguments, step.outputs))
        ->print(llvm::outs());
    return 0;
  }

  Dataset training = orExit(Dataset::read(dataFolder, "train"));
  Dataset test = orExit(Dataset::read(dataFolder, "t10k"));
  std::vector<Tensor> tensors;
  for (const TapeValue &argument : step.arguments)
    tensors.push_back(orExit(tape.value(argument)));

  auto start = std::chrono::steady_clock::now();
  train(orExit(tape.compile(step.arguments, step.outputs)), tensors, training,
        random);
  std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  double accuracy = measureAccuracy(
      tape, model, llvm::ArrayRef(tensors).drop_front(Step::kFirstParameter),
      test);
  llvm::outs() << llvm::formatv(
      "compiled and trained in {0:f1} s\ntest accuracy: {1:p2}\n", time.count(),
      accuracy);
  return 0;
}
