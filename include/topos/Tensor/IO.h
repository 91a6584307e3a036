//===- IO.h - Tensors as text, .npy and safetensors -------------*- C++ -*-===//

#ifndef TOPOS_TENSOR_IO_H
#define TOPOS_TENSOR_IO_H

#include "topos/Tensor/Tensor.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace topos {

/// Parses "2x3xf32" or "f32". "index" is i64.
llvm::Expected<TensorSpec> parseTensorSpec(llvm::StringRef text);

/// Parses "2x2xf32=1,2,3,4", "f32=3" or the splat "8x8xf32=0.5".
llvm::Expected<Tensor> parseTensor(llvm::StringRef text);

/// Prints what `parseTensor` reads, with the fewest digits that keep the value.
llvm::raw_ostream &operator<<(llvm::raw_ostream &stream, const Tensor &tensor);

/// Reads NumPy's format, of any version, byte order and axis order. A two-byte
/// void type is bf16, which is how ml_dtypes stores it. What follows the first
/// array is ignored, as NumPy does.
llvm::Expected<Tensor> parseNpy(llvm::StringRef bytes);
llvm::Expected<Tensor> readNpy(llvm::StringRef path);
void writeNpy(const Tensor &tensor, llvm::raw_ostream &stream);

/// Maps each further name of a tensor to the one that it is stored under.
using Ties = std::map<std::string, std::string, std::less<>>;

/// A safetensors file. Entries are read on request, so those that are not
/// wanted cost nothing and may have any type.
class Safetensors {
public:
  static llvm::Expected<Safetensors> open(llvm::StringRef path);
  static llvm::Expected<Safetensors>
  parse(std::unique_ptr<llvm::MemoryBuffer> buffer);

  /// In alphabetical order, tied names included.
  std::vector<llvm::StringRef> getNames() const;
  /// The name that `name` is tied to, or else `name` itself.
  llvm::StringRef getStoredName(llvm::StringRef name) const;
  llvm::Expected<TensorSpec> getSpec(llvm::StringRef name) const;
  llvm::Expected<Tensor> read(llvm::StringRef name) const;

private:
  struct Entry {
    std::string dtype;
    std::vector<int64_t> shape;
    llvm::StringRef bytes;
  };

  std::unique_ptr<llvm::MemoryBuffer> buffer;
  std::map<std::string, Entry, std::less<>> entries;
  Ties ties;
};

/// The names must be UTF-8.
void writeSafetensors(const std::map<std::string, Tensor> &tensors,
                      llvm::raw_ostream &stream);

/// Begins a file for a caller that has one tensor at a time. Returns the keys
/// of `specs` in the order in which their elements must follow.
std::vector<llvm::StringRef>
writeSafetensorsHeader(const std::map<std::string, TensorSpec> &specs,
                       const Ties &ties, llvm::raw_ostream &stream);

} // namespace topos

#endif // TOPOS_TENSOR_IO_H
