//===- Thread.cpp - A thread for the compiler -----------------------------===//

#include "Backend/Backend.h"
#include "Runtime/Cpus.h"

#include <memory>
#include <utility>

using Work = llvm::unique_function<void()>;

static constexpr size_t kStackBytes = 16 << 20;

static void *run(void *argument) {
  std::unique_ptr<Work> work(static_cast<Work *>(argument));
  toposUnpinThread(pthread_self());
  (*work)();
  return nullptr;
}

std::optional<pthread_t> topos::startThread(Work work) {
  auto *owned = new Work(std::move(work));
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread = 0;
  int failure = pthread_create(&thread, &attributes, run, owned);
  pthread_attr_destroy(&attributes);
  if (failure == 0)
    return thread;
  delete owned;
  return std::nullopt;
}
