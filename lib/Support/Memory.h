//===- Memory.h - Running short of memory -----------------------*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_MEMORY_H
#define TOPOS_LIB_SUPPORT_MEMORY_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/Error.h"

#include <cstddef>
#include <sys/mman.h>
#include <system_error>

namespace topos {

/// An error whose code is `std::errc::not_enough_memory`.
inline llvm::Error outOfMemory(const llvm::Twine &message) {
  return llvm::createStringError(make_error_code(std::errc::not_enough_memory),
                                 message);
}

/// Whether the process's limits, and the kernel's accounting if that is strict,
/// leave room for `bytes` more.
inline bool hasRoomFor(size_t bytes) {
  void *probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

/// On small pages, a kernel that strides through a tensor outruns the TLB, and
/// one that first touches it spends its time in page faults.
inline void preferHugePages(void *data, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage)
    return;
  size_t skipped = llvm::offsetToAlignedAddr(data, llvm::Align(kHugePage));
  madvise(static_cast<char *>(data) + skipped,
          llvm::alignDown(bytes - skipped, kHugePage), MADV_HUGEPAGE);
}

/// Whether an allocation could fail during a compile, which LLVM and MLIR would
/// not survive.
inline bool isMemoryLimited() { return !hasRoomFor(size_t{8} << 30); }

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_MEMORY_H
