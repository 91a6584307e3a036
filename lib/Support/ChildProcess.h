//===- ChildProcess.h - Work that may crash, done elsewhere -----*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_CHILDPROCESS_H
#define TOPOS_LIB_SUPPORT_CHILDPROCESS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace topos {

struct ChildBudget {
  /// Beyond what the process has now.
  uint64_t bytes;
  uint64_t cpuSeconds;
};

enum class ChildOutcome : char {
  /// The text is the work's result.
  Succeeded,
  /// The text is the work's error.
  Failed,
  /// The work crashed, ran out of memory or passed its budget.
  Crashed,
  /// The text says why no child could do the work.
  NotRun,
};

/// Runs `work` in a copy of this process, which has none of its other threads
/// and runs none of its handlers. With no budget, the child has this process's
/// own limits and the caller's stack, and is killed once `isInterrupted`.
std::pair<ChildOutcome, std::string>
runInChild(llvm::function_ref<llvm::Expected<std::string>()> work,
           std::optional<ChildBudget> budget = std::nullopt);

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_CHILDPROCESS_H
