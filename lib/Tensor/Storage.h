//===- Storage.h - What the file formats share ------------------*- C++ -*-===//

#ifndef TOPOS_LIB_TENSOR_STORAGE_H
#define TOPOS_LIB_TENSOR_STORAGE_H

#include "topos/Tensor/Tensor.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SwapByteOrder.h"
#include "llvm/Support/raw_ostream.h"

#include <memory>
#include <string>

namespace topos {

static_assert(llvm::sys::IsLittleEndianHost,
              "the file formats are little-endian, and are copied as they are");

inline llvm::Error cannotRead(llvm::StringRef path, const llvm::Twine &reason) {
  return llvm::createStringError("cannot read '" + path + "': " + reason);
}

inline llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
openBinaryFile(llvm::StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    return cannotRead(path, buffer.getError().message());
  return std::move(*buffer);
}

/// Makes a tensor of a file's bytes. Their count is checked before anything is
/// allocated, so a header cannot claim more than the file holds.
inline llvm::Expected<Tensor> loadBytes(const TensorSpec &spec,
                                        llvm::StringRef bytes) {
  llvm::Expected<size_t> size = spec.computeByteSize();
  if (!size)
    return size.takeError();
  if (*size != bytes.size())
    return llvm::createStringError(
        "the header says " + spec.str() + ", which is " + llvm::Twine(*size) +
        " bytes, but the data has " + llvm::Twine(bytes.size()));
  llvm::Expected<Tensor> tensor = Tensor::copyOf(spec, bytes.data(), *size);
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
  constexpr size_t kLongest = 60;
  std::string quoted = "'";
  llvm::raw_string_ostream stream(quoted);
  llvm::printEscapedString(text.take_front(kLongest), stream);
  return quoted + (text.size() > kLongest ? "...'" : "'");
}

} // namespace topos

#endif // TOPOS_LIB_TENSOR_STORAGE_H
