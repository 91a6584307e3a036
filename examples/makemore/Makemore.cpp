//===- Makemore.cpp - Makes up words like those of a list -----------------===//
//
// A network learns the next letter from the three before it, as in Bengio et
// al., "A Neural Probabilistic Language Model" (2003) and Karpathy's makemore.
//
//===----------------------------------------------------------------------===//

#include "topos/NN/Layers.h"
#include "topos/NN/Training.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <array>
#include <random>

using namespace topos;
namespace cl = llvm::cl;

static cl::OptionCategory category("Training options");
static cl::opt<std::string> path(cl::Positional,
                                 cl::desc("<a word on each line>"),
                                 cl::init("/usr/share/dict/words"),
                                 cl::cat(category));
static cl::opt<unsigned> steps("steps", cl::desc("Batches to train on"),
                               cl::init(20000), cl::cat(category));
static llvm::ExitOnError orExit("error: ");

/// Token 0 stands before and after each word, and the letters follow it.
constexpr int64_t kTokens = 27;
constexpr int64_t kContext = 3;
constexpr int64_t kWidth = 10;
constexpr int64_t kBatch = 64;

namespace {
class Makemore : public Layer {
public:
  explicit Makemore(const Scope &scope)
      : Layer(scope),
        letters(add<Embedding>("letters", kTokens, kWidth, /*seed=*/1)),
        head(add<Mlp>(
            "head", std::vector<int64_t>{kContext * kWidth, 100, kTokens},
            /*seed=*/2, [](const TapeValue &x) { return x.tanh(); },
            nn::Init::Xavier)) {}

  TapeValue express(const TapeValue &contexts) const override {
    return head.express(
        letters.express(contexts).reshape({-1, kContext * kWidth}));
  }

private:
  const Embedding &letters;
  const Mlp &head;
};
} // namespace

/// Each token of each word, after the `kContext` tokens before it. Case does
/// not count, and lines with anything but the letters a to z are left out.
static std::vector<std::array<int32_t, kContext + 1>> readSamples() {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    orExit(llvm::createFileError(path, file.getError()));
  llvm::StringRef text = (*file)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  std::vector<std::array<int32_t, kContext + 1>> samples;
  for (llvm::StringRef line : llvm::split(text, '\n')) {
    std::string word = line.trim().lower();
    if (word.empty() || !llvm::all_of(word, llvm::isLower))
      continue;
    std::array<int32_t, kContext + 1> window = {};
    for (char letter : word + '.') {
      std::rotate(window.begin(), window.begin() + 1, window.end());
      window.back() = letter == '.' ? 0 : letter - 'a' + 1;
      samples.push_back(window);
    }
  }
  if (samples.empty())
    orExit(llvm::createStringError(
        path + " has no line of the letters a to z alone, in UTF-8"));
  return samples;
}

static std::string makeUpWord(Tape tape, const Module &model,
                              std::mt19937 &random) {
  std::vector<int32_t> context(kContext, 0);
  std::string word;
  while (word.size() < 30) {
    TapeValue input =
        tape.input(orExit(Tensor::copyOf<int32_t>(kContext, context)));
    Tensor chances = orExit(tape.value(nn::softmax(model.express(input))));
    llvm::ArrayRef<float> weights = chances.getValues<float>();
    int token =
        std::discrete_distribution<int>(weights.begin(), weights.end())(random);
    if (token == 0)
      break;
    word += static_cast<char>('a' + token - 1);
    context.erase(context.begin());
    context.push_back(token);
  }
  return word;
}

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Makes up words\n");
  auto samples = readSamples();

  Tape tape;
  Makemore model(tape);
  auto rate = [](int64_t done) { return 1e-2 - 1e-2 * done / steps; };
  TrainingStep step(tape, model, nn::CrossEntropy(), Adam(rate));

  std::mt19937 random;
  std::uniform_int_distribution<size_t> anySample(0, samples.size() - 1);
  Tensor contexts =
      orExit(Tensor::zeros({ElementType::I32, {kBatch, kContext}}));
  Tensor targets = orExit(Tensor::zeros({ElementType::I32, kBatch}));
  double total = 0;
  for (unsigned done = 1; done <= steps; ++done) {
    for (int64_t row = 0; row < kBatch; ++row) {
      const auto &sample = samples[anySample(random)];
      std::copy_n(sample.begin(), kContext,
                  &contexts.getValues<int32_t>()[row * kContext]);
      targets.getValues<int32_t>()[row] = sample.back();
    }
    total += orExit(step({contexts, targets}));
    if (done % 1000 == 0)
      llvm::outs() << llvm::formatv("step {0,5}: loss {1:f3}\n", done,
                                    std::exchange(total, 0) / 1000);
  }

  for (int i = 0; i < 10; ++i)
    llvm::outs() << makeUpWord(tape, model, random) << '\n';
  return 0;
}
