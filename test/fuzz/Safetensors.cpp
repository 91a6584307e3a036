//===- Safetensors.cpp - Fuzzes the reader of safetensors files -----------===//

#include "Fuzzer.h"
#include "topos/Tensor/IO.h"

using namespace llvm;

void topos::fuzz(StringRef input) {
  auto parse = [](StringRef bytes) {
    return Safetensors::parse(MemoryBuffer::getMemBuffer(
        bytes, "input", /*RequiresNullTerminator=*/false));
  };
  std::optional<Safetensors> file = expectedToOptional(parse(input));
  if (!file)
    return;
  consumeError(file->read("absent").takeError());
  std::map<std::string, Tensor> tensors;
  for (StringRef name : file->getNames())
    if (std::optional<Tensor> tensor = expectedToOptional(file->read(name)))
      tensors[name.str()] = *tensor;

  std::string written;
  raw_string_ostream stream(written);
  writeSafetensors(tensors, stream);
  Safetensors copy = reread(parse(written));
  for (const auto &[name, tensor] : tensors)
    requireSame(tensor, reread(copy.read(name)));
}
