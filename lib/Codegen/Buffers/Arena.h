//===- Arena.h - Offsets for buffers that come and go -----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_ARENA_H
#define TOPOS_LIB_CODEGEN_BUFFERS_ARENA_H

#include "llvm/ADT/ArrayRef.h"

#include <cstdint>
#include <functional>
#include <map>
#include <queue>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace topos::kernel {

/// Places buffers in one stretch of memory, each in the smallest gap that fits.
class Arena {
public:
  /// Returns the aligned offset of a buffer that is in use from time `first` to
  /// time `last`. Buffers must come in the order of `first`.
  int64_t allocate(int64_t bytes, int64_t first, int64_t last);

  int64_t getSize() const { return size; }
  /// The most bytes that were in use at once, which no placement can beat.
  int64_t getPeak() const { return peak; }

private:
  void release(int64_t offset, int64_t bytes);
  void addGap(int64_t offset, int64_t bytes);
  /// Returns its length.
  int64_t removeGap(int64_t offset);

  /// The last use, the offset and the size of each buffer, soonest first.
  using Lease = std::tuple<int64_t, int64_t, int64_t>;
  std::priority_queue<Lease, std::vector<Lease>, std::greater<>> leases;
  /// The length of each gap by its offset, and the two the other way round.
  std::map<int64_t, int64_t> gaps;
  std::set<std::pair<int64_t, int64_t>> gapsByLength;
  int64_t size = 0, used = 0, peak = 0;
};

/// A buffer that is in use from time `first` to time `last`.
struct Placement {
  int64_t bytes, first, last;
  int64_t offset = 0;
};

/// Gives `buffers`, which are in the order of `first`, other offsets if that
/// takes less than the `size` that they span now. Returns what they span then.
/// The largest are placed first, so that no small one splits a gap they need.
int64_t tighten(llvm::MutableArrayRef<Placement> buffers, int64_t size);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_ARENA_H
