//===- Interrupts.h - Letting a host stop long work -------------*- C++ -*-===//

#ifndef TOPOS_SUPPORT_INTERRUPTS_H
#define TOPOS_SUPPORT_INTERRUPTS_H

#include "llvm/Support/Error.h"

#include <atomic>
#include <cstdint>
#include <ctime>

namespace topos {

/// Returns whether the calling thread's work should stop.
using InterruptHandler = bool (*)();

namespace detail {
inline std::atomic<InterruptHandler> interruptHandler;
inline thread_local int64_t nextInterruptMilliseconds;
inline thread_local bool isInterruptPending;
} // namespace detail

/// A thread that compiles, interprets or runs interruptible code then calls
/// `handler` a few times a second, when it holds none of LLVM's locks.
inline void setInterruptHandler(InterruptHandler handler) {
  detail::interruptHandler = handler;
}

/// Takes a few nanoseconds. Once true, it stays so until `checkInterrupt`.
inline bool isInterrupted() {
  constexpr int64_t kIntervalMilliseconds = 200;
  InterruptHandler handler = detail::interruptHandler;
  if (!handler)
    return false;
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (!detail::isInterruptPending && now >= detail::nextInterruptMilliseconds) {
    detail::nextInterruptMilliseconds = now + kIntervalMilliseconds;
    detail::isInterruptPending = handler();
  }
  return detail::isInterruptPending;
}

/// For a loop whose trips are too short to ask in each.
inline bool isInterruptedAt(int64_t trip) {
  return static_cast<uint16_t>(trip + 1) == 0 && isInterrupted();
}

/// Turns an interrupt into an error. The handler knows what caused it.
inline llvm::Error checkInterrupt() {
  if (!isInterrupted())
    return llvm::Error::success();
  detail::isInterruptPending = false;
  return llvm::createStringError("interrupted");
}

} // namespace topos

#endif // TOPOS_SUPPORT_INTERRUPTS_H
