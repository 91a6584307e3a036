//===- Process.h - Signals, forks and exit during long work -----*- C++ -*-===//
//
// Long work calls `handleInterrupt` a few times a second, at points where it
// holds none of LLVM's locks. There the main thread runs Python's signal
// handlers, and every thread lets a fork go ahead.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_PYTHON_PROCESS_H
#define TOPOS_PYTHON_PROCESS_H

#include "Backend/Backend.h"
#include "Errors.h"
#include "Support/Memory.h"
#include "topos/Support/Interrupts.h"

#include "llvm/Support/ErrorHandling.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <future>
#include <malloc.h>
#include <memory>
#include <mutex>
#include <new>
#include <shared_mutex>
#include <thread>
#include <unistd.h>
#include <utility>

namespace topos::python {

/// A thread that unlocks this and locks it again lets one that waits go first.
class FairMutex {
public:
  void lock() {
    std::scoped_lock next(queue);
    mutex.lock();
  }
  void unlock() { mutex.unlock(); }
  void lockShared() {
    std::scoped_lock next(queue);
    mutex.lock_shared();
  }
  void unlockShared() { mutex.unlock_shared(); }

private:
  std::mutex queue;
  std::shared_mutex mutex;
};

/// Activities share this, and a fork takes it alone. So a child never inherits
/// a lock that is held. Nobody waits for it with the GIL.
inline FairMutex forkMutex;
inline std::atomic<unsigned long> mainThread;

/// Marks a thread as being inside LLVM or MLIR without the GIL.
class Activity {
public:
  /// `context` guards an MLIR context that other threads use too.
  explicit Activity(FairMutex *context,
                    const std::atomic<bool> *isAbandoned = nullptr)
      : context(context), isAbandoned(isAbandoned) {
    resume();
  }
  Activity(const Activity &) = delete;
  Activity &operator=(const Activity &) = delete;
  ~Activity() { suspend(); }

  /// The handler for topos/Support/Interrupts.h. If a signal's handler raises,
  /// the exception stays set for `check` to find.
  static bool handleInterrupt() {
    Activity *activity = current;
    if (!activity)
      return runSignalHandlers();
    activity->suspend();
    bool stops = activity->isAbandoned ? activity->isAbandoned->load()
                                       : runSignalHandlers();
    activity->resume();
    return stops;
  }

private:
  static bool runSignalHandlers() {
    if (PyThread_get_thread_ident() != mainThread)
      return false;
    nb::gil_scoped_acquire gil;
    return PyErr_CheckSignals() != 0;
  }

  void resume() {
    forkMutex.lockShared();
    if (context)
      context->lock();
    current = this;
  }

  void suspend() {
    current = nullptr;
    if (context)
      context->unlock();
    forkMutex.unlockShared();
  }

  static inline thread_local Activity *current;
  FairMutex *context;
  const std::atomic<bool> *isAbandoned;
};

/// Runs `action` on a thread of its own, since one step of it may take longer
/// than an interrupt can wait. That thread is then left to stop by itself, so
/// `action` must own all that it uses.
template <typename T, typename Action>
llvm::Expected<T> runAbandonably(Action action) {
  struct Job {
    std::packaged_task<llvm::Expected<T>()> task;
    std::atomic<bool> isAbandoned = false;
  };
  auto job = std::make_shared<Job>();
  job->task = std::packaged_task<llvm::Expected<T>()>(std::move(action));
  auto result = job->task.get_future();
  return withoutGil([&]() -> llvm::Expected<T> {
    std::optional<pthread_t> thread = startThread([job] {
      Activity activity(nullptr, &job->isAbandoned);
      std::exchange(job->task, {})();
      // Nothing else allocates from this thread's heap, so what it has freed
      // would stay resident and unused.
      malloc_trim(0);
    });
    if (thread) {
      pthread_detach(*thread);
    } else {
      Activity activity(nullptr);
      job->task();
    }
    while (result.wait_for(std::chrono::milliseconds(50)) !=
           std::future_status::ready) {
      if (llvm::Error interrupt = checkInterrupt()) {
        job->isAbandoned = true;
        return interrupt;
      }
    }
    return result.get();
  });
}

/// MLIR does not check its allocations, so it is not entered with next to no
/// memory left.
inline void requireRoom() {
  if (!hasRoomFor(size_t{4} << 20))
    raise(PyExc_MemoryError, "the process has reached its limit of memory");
}

/// During the exit, Python before 3.14 ends a thread that takes the GIL by
/// unwinding its stack. At the first `noexcept` frame, be it ours or optree's,
/// C++ turns that into an abort. Such a thread waits for the exit instead, as
/// it does from 3.14 on.
inline void parkThreadsThatPythonEnds() {
  static const std::thread::id exiting = std::this_thread::get_id();
  static const std::terminate_handler previous = std::get_terminate();
  std::set_terminate([] {
    while (std::this_thread::get_id() != exiting && !std::current_exception())
      pause();
    previous();
  });
}

/// Hooks the module into the process's signals, forks, exit and lack of memory.
inline void joinProcess() {
  mainThread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  setInterruptHandler(Activity::handleInterrupt);
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") =
          nb::cpp_function([] { withoutGil([] { forkMutex.lock(); }); }),
      nb::arg("after_in_parent") = nb::cpp_function([] { forkMutex.unlock(); }),
      nb::arg("after_in_child") = nb::cpp_function([] {
        new (&forkMutex) FairMutex;
        mainThread = PyThread_get_thread_ident();
      }));
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function(parkThreadsThatPythonEnds));
  // This copy of LLVM is the module's own. It then fails as `new` does.
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { throw std::bad_alloc(); });
}

} // namespace topos::python

#endif // TOPOS_PYTHON_PROCESS_H
