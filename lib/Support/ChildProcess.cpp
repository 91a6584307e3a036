//===- ChildProcess.cpp - Work that may crash, done elsewhere -------------===//
//
// The child writes to a pipe: a byte once it is ready to work, a text, the
// outcome, and the text's length. Its exit status tells nothing, since a host
// that ignores or handles SIGCHLD takes that away.
//
//===----------------------------------------------------------------------===//

#include "Support/ChildProcess.h"
#include "topos/Support/Interrupts.h"

#include "llvm/Support/EndianStream.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Support/thread.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <exception>
#include <fcntl.h>
#include <fstream>
#include <new>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;
using namespace topos;
using std::chrono::milliseconds;
using std::chrono::steady_clock;

static constexpr unsigned kStackBytes = 64 << 20;
static constexpr size_t kFramingBytes = 2 + sizeof(uint64_t);
/// How long a child may go without running, at the first attempt and the last.
static constexpr milliseconds kLeastPatience(250), kMostPatience(16000);

//===----------------------------------------------------------------------===//
// The child
//===----------------------------------------------------------------------===//

[[noreturn]] static void quit() { _exit(EXIT_FAILURE); }

/// Makes every way to fail end this process at once, and leave no trace.
static void detachFromHost() {
  // The kernel runs no handler for a fault whose signal is blocked, as all are
  // here. But `abort` unblocks its own.
  std::signal(SIGABRT, SIG_DFL);
  prctl(PR_SET_DUMPABLE, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setInterruptHandler(nullptr);
  close(STDOUT_FILENO);
  close(STDERR_FILENO);
  std::set_terminate(quit);
  std::set_new_handler(quit);
  auto onError = [](void *, const char *, bool) { quit(); };
  remove_fatal_error_handler();
  install_fatal_error_handler(onError);
  remove_bad_alloc_error_handler();
  install_bad_alloc_error_handler(onError);
}

static void lowerLimit(int resource, rlim_t most) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

static void impose(ChildBudget budget) {
  lowerLimit(RLIMIT_CPU, budget.cpuSeconds);
  if (uint64_t pages = 0; std::ifstream("/proc/self/statm") >> pages)
    lowerLimit(RLIMIT_AS, pages * getpagesize() + budget.bytes);
}

[[noreturn]] static void serve(function_ref<Expected<std::string>()> work,
                               std::optional<ChildBudget> budget, int pipe) {
  // It may have the number of a standard stream that the host has closed.
  if (pipe <= STDERR_FILENO)
    pipe = fcntl(pipe, F_DUPFD, STDERR_FILENO + 1);
  detachFromHost();
  // No exception may reach a frame of the host's, which could carry on.
  auto body = [&]() noexcept {
    raw_fd_ostream parent(pipe, /*shouldClose=*/false, /*unbuffered=*/true);
    if (budget)
      impose(*budget);
    parent << '\0';
    std::string text;
    ChildOutcome outcome = ChildOutcome::Succeeded;
    handleAllErrors(work().moveInto(text), [&](const ErrorInfoBase &error) {
      if (error.convertToErrorCode() == std::errc::not_enough_memory)
        quit();
      text = error.message();
      outcome = ChildOutcome::Failed;
    });
    parent << text << static_cast<char>(outcome);
    support::endian::write<uint64_t>(parent, text.size(), endianness::little);
    _exit(EXIT_SUCCESS);
  };
  // A new thread has a stack of known size.
  if (budget)
    thread(std::optional(kStackBytes), body).join();
  else
    body();
  quit();
}

//===----------------------------------------------------------------------===//
// The parent
//===----------------------------------------------------------------------===//

/// Forks a child whose signals are all blocked. The host's `pthread_atfork`
/// handlers are best left alone: OpenBLAS's hangs if another thread is using
/// it. But without them, the child may find the allocator locked.
static pid_t forkBlocked(bool runsHandlers) {
  sigset_t all, former;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &former);
#if __GLIBC__ == 2 && __GLIBC_MINOR__ >= 34
  pid_t child = runsHandlers ? fork() : _Fork();
#else
  pid_t child = fork();
#endif
  if (child != 0)
    pthread_sigmask(SIG_SETMASK, &former, nullptr);
  return child;
}

/// Returns nothing once `child` has been reaped.
static std::optional<int64_t> getCpuNanoseconds(pid_t child) {
  clockid_t clock = 0;
  timespec time = {};
  if (clock_getcpuclockid(child, &clock) != 0 ||
      clock_gettime(clock, &time) != 0)
    return std::nullopt;
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

/// Reads all that `child` writes. Returns false, having killed it, if it stops
/// running for as long as `patience`, or on an interrupt.
static bool receive(int pipe, pid_t child, milliseconds patience,
                    bool isInterruptible, std::string &bytes) {
  std::optional<int64_t> used;
  steady_clock::time_point nextLook = steady_clock::now() + patience;
  while (true) {
    if (isInterruptible && isInterrupted()) {
      kill(child, SIGKILL);
      return false;
    }
    pollfd readable = {pipe, POLLIN, 0};
    if (poll(&readable, 1, static_cast<int>(kLeastPatience.count())) > 0) {
      std::array<char, 16384> part;
      ssize_t count =
          sys::RetryAfterSignal(-1, ::read, pipe, part.data(), part.size());
      if (count <= 0)
        return true;
      bytes.append(part.data(), count);
    } else if (steady_clock::now() >= nextLook) {
      std::optional<int64_t> before =
          std::exchange(used, getCpuNanoseconds(child));
      if (used == before) {
        if (used)
          kill(child, SIGKILL);
        return false;
      }
      nextLook = steady_clock::now() + patience;
    }
  }
}

/// Whether `bytes` is all that a child writes when it does not crash.
static bool isWhole(StringRef bytes) {
  return bytes.size() >= kFramingBytes &&
         support::endian::read64le(bytes.end() - sizeof(uint64_t)) ==
             bytes.size() - kFramingBytes;
}

std::pair<ChildOutcome, std::string>
topos::runInChild(function_ref<Expected<std::string>()> work,
                  std::optional<ChildBudget> budget) {
  auto cannotStart = [](const std::string &reason) {
    return std::pair(ChildOutcome::NotRun,
                     "cannot run a child process: " + reason);
  };
  // A lock that another thread held during the fork is never released in the
  // child. So a child that stops is replaced.
  for (milliseconds patience = kLeastPatience; patience <= kMostPatience;
       patience *= 2) {
    std::array<int, 2> ends;
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      return cannotStart(sys::StrError());
    auto [reader, writer] = ends;
    pid_t child = forkBlocked(/*runsHandlers=*/patience != kLeastPatience);
    if (child == 0) {
      close(reader);
      serve(work, budget, writer);
    }
    std::string reason = child < 0 ? sys::StrError() : "";
    close(writer);
    std::string bytes;
    bool hasEnded = child < 0 || receive(reader, child, patience,
                                         /*isInterruptible=*/!budget, bytes);
    close(reader);
    if (child < 0)
      return cannotStart(reason);
    sys::RetryAfterSignal(-1, ::waitpid, child, nullptr, 0);

    if (!budget && isInterrupted())
      return cannotStart("it was interrupted");
    if (isWhole(bytes)) {
      size_t length = bytes.size() - kFramingBytes;
      auto outcome = static_cast<ChildOutcome>(bytes[1 + length]);
      bytes.erase(0, 1).resize(length);
      return {outcome, std::move(bytes)};
    }
    if (hasEnded && bytes.empty())
      return cannotStart("it has no room for a thread");
    if (hasEnded)
      return {ChildOutcome::Crashed, ""};
  }
  return cannotStart("each one that was started stopped running");
}
