//===- Train.cpp - Trains a classifier on Fashion-MNIST -------------------===//
//
// A 784-512-256-10 network, whose loss, gradient and update by Adam compile to
// one function.
//
//===----------------------------------------------------------------------===//

#include "Dataset.h"
#include "topos/NN/Layers.h"
#include "topos/NN/Training.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace topos;
namespace cl = llvm::cl;

static cl::OptionCategory category("Training options");
static cl::opt<std::string> folder("data", cl::init(Dataset::kFolder),
                                   cl::desc("The folder of the four IDX files"),
                                   cl::cat(category));
static cl::opt<unsigned> epochs("epochs", cl::desc("Passes over the data"),
                                cl::init(10), cl::cat(category));
static cl::opt<bool> printStep("print-mlir",
                               cl::desc("Print the training step, and stop"),
                               cl::cat(category));

static llvm::ExitOnError orExit("error: ");
constexpr int64_t kBatch = 128;

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Trains a classifier on Fashion-MNIST\n");

  Tape tape;
  Sequential model(tape);
  model.add<Flatten>();
  model.add<Mlp>(std::vector<int64_t>{784, 512, 256, Dataset::kClasses},
                 /*seed=*/0, nn::relu, nn::Init::Kaiming);
  int64_t batches = 0;
  auto rate = [&](int64_t done) {
    return 1e-3 - 1e-3 * done / (epochs * batches);
  };
  TrainingStep step(tape, model, nn::CrossEntropy(), Adam(rate));
  if (printStep) {
    orExit(step.toModule("step", {{ElementType::F32, {kBatch, 1, 28, 28}},
                                  {ElementType::I32, kBatch}}))
        ->print(llvm::outs());
    return 0;
  }

  Dataset data = orExit(Dataset::read(folder, "train"));
  Dataset test = orExit(Dataset::read(folder, "t10k"));
  batches = data.size() / kBatch;
  auto start = std::chrono::steady_clock::now();
  for (unsigned epoch = 1; epoch <= epochs; ++epoch) {
    data.shuffle();
    double total = 0;
    for (int64_t batch = 0; batch < batches; ++batch) {
      auto [images, labels] = orExit(data.getBatch(batch * kBatch, kBatch));
      total += orExit(step({images, labels}));
    }
    llvm::outs() << llvm::formatv("epoch {0,2}: loss {1:f4}\n", epoch,
                                  total / batches);
    llvm::outs().flush();
  }
  std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  llvm::outs() << llvm::formatv(
      "compiled and trained in {0:f1} s\ntest accuracy: {1:p2}\n", time.count(),
      orExit(measureAccuracy(tape, model, test)));
  return 0;
}
