//===- Checkpoint.h - Weights in a file, in shards or a folder --*- C++ -*-===//

#ifndef TOPOS_LIB_TENSOR_CHECKPOINT_H
#define TOPOS_LIB_TENSOR_CHECKPOINT_H

#include "topos/Tensor/IO.h"

#include <map>
#include <string>
#include <vector>

namespace topos {

/// Named tensors in safetensors files, laid out as Hugging Face ships them.
class Checkpoint {
public:
  Checkpoint(Checkpoint &&) = default;
  Checkpoint &operator=(Checkpoint &&) = default;

  /// `path` is a safetensors file, the `.json` index of several, or a folder
  /// that holds one of these.
  static llvm::Expected<Checkpoint> open(llvm::StringRef path);

  /// In alphabetical order.
  std::vector<llvm::StringRef> getNames() const;

  /// The file that holds the entry `name`. A shard is opened on first use.
  llvm::Expected<const Safetensors &> findFile(llvm::StringRef name);
  llvm::Expected<Tensor> read(llvm::StringRef name);

private:
  explicit Checkpoint(llvm::StringRef path) : path(path) {}

  static llvm::Expected<Checkpoint> openFile(llvm::StringRef path);
  static llvm::Expected<Checkpoint> openIndex(llvm::StringRef path);
  static llvm::Expected<Checkpoint> openFolder(llvm::StringRef path);

  std::string path;
  /// The path of each entry's file.
  std::map<std::string, std::string, std::less<>> homes;
  std::map<std::string, Safetensors> files;
};

} // namespace topos

#endif // TOPOS_LIB_TENSOR_CHECKPOINT_H
