//===- Dataset.h - Fashion-MNIST's IDX files --------------------*- C++ -*-===//

#ifndef TOPOS_EXAMPLES_FASHION_MNIST_DATASET_H
#define TOPOS_EXAMPLES_FASHION_MNIST_DATASET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <vector>

class Dataset {
public:
  static constexpr int64_t kPixels = 784;
  static constexpr int64_t kClasses = 10;

  /// `part` is "train" or "t10k".
  static llvm::Expected<Dataset> read(llvm::StringRef folder,
                                      llvm::StringRef part);

  int64_t size() const { return static_cast<int64_t>(labels.size()); }
  int32_t getLabel(int64_t example) const { return labels[example]; }
  /// Writes `kPixels` values between 0 and 1.
  void copyImage(int64_t example, float *destination) const;

private:
  std::vector<uint8_t> pixels;
  std::vector<uint8_t> labels;
};

#endif // TOPOS_EXAMPLES_FASHION_MNIST_DATASET_H
