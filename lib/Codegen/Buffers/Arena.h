//===- Arena.h - Offsets for buffers that come and go -----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_ARENA_H
#define TOPOS_LIB_CODEGEN_BUFFERS_ARENA_H

#include <cstdint>
#include <functional>
#include <map>
#include <queue>
#include <tuple>
#include <vector>

namespace topos::kernel {

/// Places buffers in one stretch of memory, each in the smallest gap that fits.
class Arena {
public:
  /// Returns the aligned offset of a buffer that is in use from time `first` to
  /// time `last`. Buffers must come in the order of `first`.
  int64_t allocate(int64_t bytes, int64_t first, int64_t last);

  int64_t getSize() const { return size; }

private:
  void release(int64_t offset, int64_t bytes);

  /// The last use, the offset and the size of each buffer, soonest first.
  using Lease = std::tuple<int64_t, int64_t, int64_t>;
  std::priority_queue<Lease, std::vector<Lease>, std::greater<>> leases;
  /// The length of each gap, by its offset.
  std::map<int64_t, int64_t> gaps;
  int64_t size = 0;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_ARENA_H
