//===- Storage.h - What the file formats share ------------------*- C++ -*-===//

#ifndef TOPOS_LIB_TENSOR_STORAGE_H
#define TOPOS_LIB_TENSOR_STORAGE_H

#include "Support/Printable.h"
#include "topos/Tensor/Tensor.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SwapByteOrder.h"
#include "llvm/Support/raw_ostream.h"

#include <memory>
#include <string>

namespace topos {

static_assert(llvm::sys::IsLittleEndianHost,
              "the file formats are little-endian, and are copied as they are");

inline constexpr llvm::StringLiteral kPickleAdvice =
    "a pickle, as torch.save writes, which is not read because it can run "
    "code; convert it with safetensors.torch.save_file";

inline llvm::Error
cannotRead(llvm::StringRef path, const llvm::Twine &reason,
           std::error_code code = llvm::inconvertibleErrorCode()) {
  return llvm::createStringError(code, "cannot read '" + toPrintable(path) +
                                           "': " + reason);
}

inline llvm::Error cannotRead(llvm::StringRef path, std::error_code code) {
  return cannotRead(path, code.message(), code);
}

inline llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
openBinaryFile(llvm::StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    return cannotRead(path, buffer.getError());
  return std::move(*buffer);
}

inline llvm::Error checkByteSize(const TensorSpec &spec,
                                 llvm::StringRef bytes) {
  llvm::Expected<size_t> size = spec.computeByteSize();
  if (!size || *size == bytes.size())
    return size.takeError();
  return llvm::createStringError(
      "the header says " + spec.str() + ", which is " + llvm::Twine(*size) +
      " bytes, but the data has " + llvm::Twine(bytes.size()));
}

/// Makes a tensor of a file's bytes. Their count is checked before anything is
/// allocated, so a header cannot claim more than the file holds.
inline llvm::Expected<Tensor> loadBytes(const TensorSpec &spec,
                                        llvm::StringRef bytes) {
  if (llvm::Error error = checkByteSize(spec, bytes))
    return error;
  llvm::Expected<Tensor> tensor =
      Tensor::copyOf(spec, bytes.data(), bytes.size());
  if (tensor && spec.elementType == ElementType::I1)
    for (uint8_t &flag : tensor->getValues<uint8_t>())
      flag = flag != 0;
  return tensor;
}

inline llvm::StringRef getBytes(const Tensor &tensor) {
  return {static_cast<const char *>(tensor.getData()), tensor.getByteSize()};
}

/// Text from a file, made short and printable for a message.
inline std::string quote(llvm::StringRef text) {
  constexpr size_t kLongest = 200;
  return "'" + toPrintable(text.take_front(kLongest)) +
         (text.size() > kLongest ? "...'" : "'");
}

inline llvm::Error noSuchEntry(llvm::StringRef path, llvm::StringRef name,
                               llvm::ArrayRef<llvm::StringRef> names) {
  std::string message =
      "'" + toPrintable(path) + "' has no entry " + quote(name);
  const auto *nearest =
      llvm::min_element(names, [&](llvm::StringRef a, llvm::StringRef b) {
        return name.edit_distance(a) < name.edit_distance(b);
      });
  if (nearest != names.end())
    message += "; the nearest is " + quote(*nearest);
  return llvm::createStringError(message);
}

} // namespace topos

#endif // TOPOS_LIB_TENSOR_STORAGE_H
