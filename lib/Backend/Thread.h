//===- Thread.h - A thread for the compiler ---------------------*- C++ -*-===//

#ifndef TOPOS_LIB_BACKEND_THREAD_H
#define TOPOS_LIB_BACKEND_THREAD_H

#include "llvm/ADT/FunctionExtras.h"

#include <optional>
#include <pthread.h>

namespace topos {

/// Starts a thread, for the caller to join or detach, that has a deep stack and
/// all the CPUs of the process. Returns nothing if the system refuses, where
/// `llvm::thread` would abort.
std::optional<pthread_t> startThread(llvm::unique_function<void()> work);

} // namespace topos

#endif // TOPOS_LIB_BACKEND_THREAD_H
