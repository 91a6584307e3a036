//===- CacheEntry.cpp - Fuzzes the reader of the code cache's entries -----===//

#include "Execution/CodeCache.h"
#include "Fuzzer.h"

void topos::fuzz(llvm::StringRef input) {
  if (std::optional<Objects> objects = unpackObjects(input))
    require(packObjects(*objects) == input, "an entry comes back the same");
}
