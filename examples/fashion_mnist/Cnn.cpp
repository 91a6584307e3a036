//===- Cnn.cpp - A convolutional network on Fashion-MNIST -----------------===//

#include "Dataset.h"
#include "topos/NN/Checkpoints.h"
#include "topos/NN/Layers.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"

using namespace topos;
namespace cl = llvm::cl;

static cl::opt<std::string> folder("data", cl::init(Dataset::kFolder));
static cl::opt<unsigned> steps("steps", cl::init(3000));
static cl::opt<std::string> checkpoint("save", cl::init("cnn.safetensors"));
static cl::opt<std::string> earlier("resume");
static llvm::ExitOnError orExit("error: ");

int main(int argc, char **argv) {
  cl::ParseCommandLineOptions(argc, argv);
  Dataset data = orExit(Dataset::read(folder, "train"));
  Dataset test = orExit(Dataset::read(folder, "t10k"));

  Tape tape;
  Sequential model(tape);
  nn::ConvolutionOptions padded = {/*stride=*/1, /*padding=*/1};
  model.add<Conv2d>(1, 32, 3, /*seed=*/1, padded);
  model.add(nn::relu);
  model.add<MaxPool>(2);
  model.add<Conv2d>(32, 64, 3, /*seed=*/2, padded);
  model.add<BatchNorm>(64);
  model.add(nn::relu);
  model.add<MaxPool>(2);
  model.add<Flatten>();
  model.add<Dropout>(0.25);
  model.add<Linear>(64 * 7 * 7, Dataset::kClasses, /*seed=*/3);

  auto rate = [](int64_t done) { return 2e-3 - 2e-3 * done / steps; };
  TrainingStep step(tape, model, nn::CrossEntropy(), AdamW(rate));
  if (!earlier.empty())
    orExit(restore(earlier, step));
  constexpr int64_t kBatch = 50;
  for (int64_t done = step.getCount(); done < steps; ++done) {
    auto [images, labels] =
        orExit(data.getBatch(done * kBatch % data.size(), kBatch));
    double loss = orExit(step({images, labels}));
    if (done < 10 || done % 100 == 0)
      llvm::outs() << llvm::formatv("step {0,4}: loss {1:f6}\n", done, loss);
  }

  orExit(save(checkpoint, step));
  llvm::outs() << llvm::formatv("test accuracy: {0:p2}\n",
                                orExit(measureAccuracy(tape, model, test)));
  return 0;
}
