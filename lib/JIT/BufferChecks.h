//===- BufferChecks.h - Keeping a call's buffers apart ----------*- C++ -*-===//

#ifndef TOPOS_LIB_JIT_BUFFERCHECKS_H
#define TOPOS_LIB_JIT_BUFFERCHECKS_H

#include "Runtime/Buffers.h"
#include "topos/Execution/Signature.h"

#include "llvm/Support/Allocator.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace topos {

/// Checks the raw buffers of a static signature, as exported functions do.
class BufferChecker {
public:
  explicit BufferChecker(const Signature &signature);

  llvm::Error check(void *const *buffers) const;

private:
  llvm::BumpPtrAllocator names;
  std::vector<ToposBufferUse> uses;
};

/// Replaces by a copy each argument that a write in place would change. Fails
/// if two that are written overlap.
llvm::Error separateArguments(const Signature &signature,
                              llvm::MutableArrayRef<Tensor> arguments);

} // namespace topos

#endif // TOPOS_LIB_JIT_BUFFERCHECKS_H
