//===- Fuzzer.h - What the harnesses share ----------------------*- C++ -*-===//

#ifndef TOPOS_TEST_FUZZ_FUZZER_H
#define TOPOS_TEST_FUZZ_FUZZER_H

#include "topos/Tensor/Tensor.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/ErrorHandling.h"

#include <cstring>

namespace topos {

/// Each harness defines this. Its parser must refuse `input`, or read what
/// comes back the same when it is written and read again.
void fuzz(llvm::StringRef input);

inline void require(bool holds, const char *promise) {
  if (!holds)
    llvm::reportFatalInternalError(llvm::Twine("broken promise: ") + promise);
}

/// The result of reading what we wrote.
template <typename T>
T reread(llvm::Expected<T> result) {
  if (!result)
    llvm::reportFatalInternalError(result.takeError());
  return std::move(*result);
}

inline void requireSame(const Tensor &a, const Tensor &b) {
  require(a.getSpec() == b.getSpec() &&
              std::memcmp(a.getData(), b.getData(), a.getByteSize()) == 0,
          "a tensor comes back the same");
}

} // namespace topos

#endif // TOPOS_TEST_FUZZ_FUZZER_H
