//===- Fuzzer.cpp - libFuzzer's entry point -------------------------------===//

#include "Fuzzer.h"

#include "llvm/ADT/StringExtras.h"

#include <cstdint>

// NOLINTBEGIN(*-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  topos::fuzz(llvm::toStringRef(llvm::ArrayRef(data, size)));
  return 0;
}
// NOLINTEND(*-naming)
