//===- Limits.cpp - Fuzzes the scan of text for its depth -----------------===//

#include "Fuzzer.h"
#include "Source/Screening.h"

void topos::fuzz(llvm::StringRef input) {
  // Each level takes a byte, and so does each doubling of an alias, at least.
  bool isRefused = checkTextLimits(input).has_value();
  require(!isRefused || input.size() > llvm::ConstantLog2<kLargestExpansion>(),
          "short input is within the limits");
}
