//===- Npy.cpp - Fuzzes the reader of .npy files --------------------------===//

#include "Fuzzer.h"
#include "topos/Tensor/IO.h"

using namespace llvm;

void topos::fuzz(StringRef input) {
  std::optional<Tensor> tensor = expectedToOptional(parseNpy(input));
  if (!tensor)
    return;
  std::string written;
  raw_string_ostream stream(written);
  writeNpy(*tensor, stream);
  requireSame(*tensor, reread(parseNpy(written)));
}
