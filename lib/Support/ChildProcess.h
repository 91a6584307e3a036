//===- ChildProcess.h - Work that may crash, done elsewhere -----*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_CHILDPROCESS_H
#define TOPOS_LIB_SUPPORT_CHILDPROCESS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <optional>
#include <string>

namespace topos {

struct ChildBudget {
  /// Beyond what the process has now.
  uint64_t bytes;
  uint64_t cpuSeconds;
};

/// Runs `work` in a copy of this process, which has none of its other threads
/// and runs none of its handlers. Returns the result, or nothing if `work`
/// crashed or passed its budget. Fails if no child could run.
llvm::Expected<std::optional<std::string>>
runInChild(llvm::function_ref<std::string()> work, ChildBudget budget);

/// Likewise, but within this process's own limits and on the caller's stack. It
/// also fails, having killed the child, once `isInterrupted`.
llvm::Expected<std::optional<std::string>>
runInChild(llvm::function_ref<std::string()> work);

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_CHILDPROCESS_H
