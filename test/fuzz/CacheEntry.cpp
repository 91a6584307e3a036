//===- CacheEntry.cpp - Fuzzes the reader of the code cache's entries -----===//

#include "Fuzzer.h"
#include "JIT/CodeCache.h"

void topos::fuzz(llvm::StringRef input) {
  if (std::optional<Objects> objects = unpackObjects(input))
    require(packObjects(*objects) == input, "an entry comes back the same");
}
