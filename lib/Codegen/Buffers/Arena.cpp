//===- Arena.cpp - Offsets for buffers that come and go -------------------===//

#include "Codegen/Buffers/Arena.h"

#include "Codegen/IR/KernelOps.h"

using namespace topos;
using namespace topos::kernel;

/// Placing by size takes quadratic time, so only this many buffers get it.
constexpr size_t kMaxPlacedBySize = 4096;

static int64_t align(int64_t bytes) {
  return static_cast<int64_t>(llvm::alignTo(bytes, kBufferAlignment));
}

int64_t Arena::allocate(int64_t bytes, int64_t first, int64_t last) {
  for (; !leases.empty() && std::get<0>(leases.top()) < first; leases.pop())
    release(std::get<1>(leases.top()), std::get<2>(leases.top()));

  bytes = align(bytes);
  int64_t offset = size;
  if (auto best = gapsByLength.lower_bound({bytes, 0});
      best != gapsByLength.end())
    offset = best->second;
  // Failing that, a gap at the end needs the least growth.
  else if (!gaps.empty() &&
           gaps.rbegin()->first + gaps.rbegin()->second == size)
    offset = gaps.rbegin()->first;
  if (offset != size)
    if (int64_t length = removeGap(offset); length > bytes)
      addGap(offset + bytes, length - bytes);

  size = std::max(size, offset + bytes);
  used += bytes;
  peak = std::max(peak, used);
  leases.emplace(last, offset, bytes);
  return offset;
}

void Arena::release(int64_t offset, int64_t bytes) {
  used -= bytes;
  if (gaps.count(offset + bytes))
    bytes += removeGap(offset + bytes);
  if (auto next = gaps.lower_bound(offset); next != gaps.begin()) {
    if (auto [start, length] = *std::prev(next); start + length == offset) {
      offset = start;
      bytes += removeGap(start);
    }
  }
  addGap(offset, bytes);
}

void Arena::addGap(int64_t offset, int64_t bytes) {
  gaps.emplace(offset, bytes);
  gapsByLength.emplace(bytes, offset);
}

int64_t Arena::removeGap(int64_t offset) {
  int64_t bytes = gaps.extract(offset).mapped();
  gapsByLength.erase({bytes, offset});
  return bytes;
}

/// The lowest offset at which `buffer` meets none of `placed`, which are in the
/// order of their offsets.
static int64_t findRoom(const Placement &buffer,
                        llvm::ArrayRef<Placement> placed) {
  int64_t offset = 0;
  for (const Placement &other : placed) {
    if (other.offset >= offset + buffer.bytes)
      break;
    if (other.first <= buffer.last && buffer.first <= other.last)
      offset = std::max(offset, other.offset + align(other.bytes));
  }
  return offset;
}

/// `tighten`, placing the buffers of the greatest `weigh` first.
static int64_t tightenBy(double (*weigh)(const Placement &),
                         llvm::MutableArrayRef<Placement> buffers,
                         int64_t size) {
  std::vector<Placement> plan = buffers.vec();
  auto sorted = llvm::to_vector(llvm::make_pointer_range(plan));
  llvm::stable_sort(sorted, [&](Placement *a, Placement *b) {
    return weigh(*a) > weigh(*b);
  });
  llvm::MutableArrayRef<Placement *> all = sorted;
  auto large = all.take_front(kMaxPlacedBySize);
  auto small = all.drop_front(large.size());

  std::vector<Placement> placed;
  int64_t top = 0;
  for (Placement *buffer : large) {
    buffer->offset = findRoom(*buffer, placed);
    top = std::max(top, buffer->offset + align(buffer->bytes));
    if (top >= size)
      return size;
    auto isBelow = [&](Placement &it) { return it.offset <= buffer->offset; };
    placed.insert(llvm::partition_point(placed, isBelow), *buffer);
  }

  // The rest lie above those, in the order in which they come.
  llvm::sort(small);
  Arena rest;
  for (Placement *buffer : small) {
    buffer->offset =
        top + rest.allocate(buffer->bytes, buffer->first, buffer->last);
    if (top + rest.getSize() >= size)
      return size;
  }
  llvm::copy(plan, buffers.begin());
  return top + rest.getSize();
}

static double getBytes(const Placement &buffer) {
  return static_cast<double>(buffer.bytes);
}

static double getBytesTimesLife(const Placement &buffer) {
  return getBytes(buffer) * static_cast<double>(buffer.last - buffer.first + 1);
}

int64_t kernel::tighten(llvm::MutableArrayRef<Placement> buffers,
                        int64_t size) {
  // Each order is the better one for some programs.
  for (auto *weigh : {getBytes, getBytesTimesLife})
    size = tightenBy(weigh, buffers, size);
  return size;
}
