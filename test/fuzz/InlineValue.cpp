//===- InlineValue.cpp - Fuzzes the syntax of --input ---------------------===//

#include "Fuzzer.h"
#include "topos/Tensor/IO.h"

#include "llvm/Support/ScopedPrinter.h"

using namespace llvm;

void topos::fuzz(StringRef input) {
  // A short splat can ask for any amount of memory.
  std::optional<TensorSpec> spec =
      expectedToOptional(parseTensorSpec(input.split('=').first));
  if (!spec || cantFail(spec->computeByteSize()) > 256)
    return;
  std::optional<Tensor> tensor = expectedToOptional(parseTensor(input));
  if (!tensor)
    return;
  // Printing drops the sign of a NaN, so the bits may differ.
  std::string printed = to_string(*tensor);
  require(to_string(reread(parseTensor(printed))) == printed,
          "a value prints the same again");
}
