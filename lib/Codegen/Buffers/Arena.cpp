//===- Arena.cpp - Offsets for buffers that come and go -------------------===//

#include "Codegen/Buffers/Arena.h"

#include "Codegen/IR/KernelOps.h"

using namespace topos::kernel;

int64_t Arena::allocate(int64_t bytes, int64_t first, int64_t last) {
  for (; !leases.empty() && std::get<0>(leases.top()) < first; leases.pop())
    release(std::get<1>(leases.top()), std::get<2>(leases.top()));

  bytes = static_cast<int64_t>(llvm::alignTo(bytes, kBufferAlignment));
  auto best = gaps.end();
  for (auto gap = gaps.begin(); gap != gaps.end(); ++gap)
    if (gap->second >= bytes &&
        (best == gaps.end() || gap->second < best->second))
      best = gap;
  // Failing that, a gap at the end needs the least growth.
  if (best == gaps.end() && !gaps.empty() &&
      gaps.rbegin()->first + gaps.rbegin()->second == size)
    best = std::prev(gaps.end());

  int64_t offset = size;
  if (best != gaps.end()) {
    offset = best->first;
    if (best->second > bytes)
      gaps.emplace(offset + bytes, best->second - bytes);
    gaps.erase(best);
  }
  size = std::max(size, offset + bytes);
  leases.emplace(last, offset, bytes);
  return offset;
}

void Arena::release(int64_t offset, int64_t bytes) {
  auto next = gaps.lower_bound(offset);
  if (next != gaps.end() && next->first == offset + bytes) {
    bytes += next->second;
    next = gaps.erase(next);
  }
  if (next != gaps.begin() &&
      std::prev(next)->first + std::prev(next)->second == offset)
    std::prev(next)->second += bytes;
  else
    gaps.emplace(offset, bytes);
}
