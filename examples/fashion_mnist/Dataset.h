//===- Dataset.h - Fashion-MNIST's IDX files --------------------*- C++ -*-===//

#ifndef TOPOS_EXAMPLES_FASHION_MNIST_DATASET_H
#define TOPOS_EXAMPLES_FASHION_MNIST_DATASET_H

#include "topos/Tape/Module.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

class Dataset {
public:
  static constexpr int64_t kSide = 28;
  static constexpr int64_t kClasses = 10;
  /// Where Debian's dataset-fashion-mnist puts the four files.
  static constexpr const char *kFolder = "/usr/share/datasets/fashion-mnist";

  struct Batch {
    /// Of [count, 1, 28, 28], between 0 and 1.
    topos::Tensor images;
    topos::Tensor labels;
  };

  /// `part` is "train" or "t10k".
  static llvm::Expected<Dataset> read(llvm::StringRef folder,
                                      llvm::StringRef part);

  int64_t size() const { return static_cast<int64_t>(labels.size()); }
  void shuffle() { std::shuffle(order.begin(), order.end(), random); }
  /// The `count` examples from `first` on, or as many as there are.
  llvm::Expected<Batch> getBatch(int64_t first, int64_t count) const;

private:
  std::vector<uint8_t> pixels;
  std::vector<uint8_t> labels;
  std::vector<int64_t> order;
  std::mt19937 random;
};

/// The share of `data` that `model` classifies rightly.
llvm::Expected<double> measureAccuracy(topos::Tape tape,
                                       const topos::Module &model,
                                       const Dataset &data);

#endif // TOPOS_EXAMPLES_FASHION_MNIST_DATASET_H
