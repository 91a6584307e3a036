//===- Polls.h - Where a call may be interrupted ----------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_EMIT_POLLS_H
#define TOPOS_LIB_CODEGEN_EMIT_POLLS_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace topos::kernel {

/// A function that is only declared. Its argument is the cycles that have been
/// spent, and whenever they add up to `kCyclesPerPoll`, the call may end there.
inline constexpr llvm::StringLiteral kSpendFunction = "kernel.spend";
inline constexpr uint64_t kCyclesPerPoll = 1 << 22;

/// On a launch and then on its call: the call may end between any two tasks.
inline constexpr llvm::StringLiteral kInterruptibleAttr =
    "kernel.interruptible";

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_EMIT_POLLS_H
