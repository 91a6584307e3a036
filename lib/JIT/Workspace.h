//===- Workspace.h - Temporary storage kept between calls -------*- C++ -*-===//

#ifndef TOPOS_LIB_JIT_WORKSPACE_H
#define TOPOS_LIB_JIT_WORKSPACE_H

#include "Support/Memory.h"
#include "topos/Tensor/Tensor.h"

#include "llvm/Support/Error.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

namespace topos {

/// Storage on loan for one call. All functions draw on one stock, so a process
/// holds the largest workspace that it needs rather than the sum. There is no
/// lock, which a fork could leave held.
class Workspace {
public:
  Workspace() = default;
  Workspace(const Workspace &) = delete;
  Workspace &operator=(const Workspace &) = delete;

  ~Workspace() {
    for (size_t i = 0; i < idle.size() && storage; ++i)
      storage.reset(idle[i].exchange(storage.release()));
  }

  llvm::Error reserve(size_t bytes) {
    if (bytes == 0)
      return llvm::Error::success();
    for (size_t i = 0; i < idle.size() && !storage; ++i)
      if (idle[i].load(std::memory_order_relaxed))
        storage.reset(idle[i].exchange(nullptr));
    if (storage && static_cast<size_t>(storage->getNumElements()) >= bytes)
      return llvm::Error::success();

    storage.reset();
    std::optional<Tensor> larger = llvm::expectedToOptional(
        Tensor::allocate({ElementType::I8, static_cast<int64_t>(bytes)}));
    if (!larger)
      return outOfMemory("cannot allocate a workspace of " +
                         llvm::Twine(bytes) + " bytes");
    storage = std::make_unique<Tensor>(std::move(*larger));
    return llvm::Error::success();
  }

  void *getData() const { return storage ? storage->getData() : nullptr; }

  /// For when a function goes, since the stock may be large for its sake alone.
  static void freeIdle() {
    for (std::atomic<Tensor *> &slot : idle)
      delete slot.exchange(nullptr);
  }

private:
  static inline std::array<std::atomic<Tensor *>, 64> idle;
  std::unique_ptr<Tensor> storage;
};

} // namespace topos

#endif // TOPOS_LIB_JIT_WORKSPACE_H
