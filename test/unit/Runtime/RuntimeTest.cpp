//===- RuntimeTest.cpp - Calls and threads, on hand-written programs ------===//

#include "topos/Runtime/Invoke.h"

#include "gtest/gtest.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <mutex>
#include <set>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

namespace {

constexpr int64_t kWorkspaceBytes = 128;
constexpr int64_t kScratchBytes = 64;

using Body = std::function<void(topos_call *call, void *workspace)>;
using Task = std::function<void(int64_t index, void *scratch)>;

/// A program that runs the Body in its one buffer.
const topos_program kProgram = {
    [](void **buffers, void *workspace, void *, topos_call *call) {
      (*static_cast<Body *>(buffers[0]))(call, workspace);
    },
    kWorkspaceBytes,
    kScratchBytes,
    0,
    nullptr,
    nullptr};

int invoke(const topos_context &context, Body body,
           const topos_observer *observer = nullptr) {
  void *buffer = &body;
  return topos_invoke(&kProgram, &buffer, &context, observer);
}

void runTask(void *closure, int64_t index, void *scratch) {
  (*static_cast<Task *>(closure))(index, scratch);
}

void parallelFor(topos_call *call, int64_t count, Task task) {
  topos_rt_parallel_for(call, runTask, &task, count);
}

topos_context withThreads(int threads) {
  topos_context context = {};
  context.threads = threads;
  return context;
}

/// Whether each of many launches ran each task once. The counts and the scratch
/// are plain memory, so that ThreadSanitizer sees any missing order.
bool runsEachTaskOnce(const topos_context &context, int rounds = 50) {
  bool right = true;
  int status = invoke(context, [&](topos_call *call, void *) {
    for (int64_t count : {0, 1, 2, 3, 7, 64, 129, 1000, 4099}) {
      std::vector<int> runs(count);
      for (int round = 0; round < rounds; ++round)
        parallelFor(call, count, [&](int64_t index, void *scratch) {
          auto *own = static_cast<volatile int64_t *>(scratch);
          *own = index;
          ++runs[*own];
        });
      right &= runs == std::vector<int>(count, rounds);
    }
  });
  return right && status == TOPOS_OK;
}

/// Holds each thread that arrives until `count` have.
class Gate {
public:
  explicit Gate(int count) : missing(count) {}
  void arrive() {
    std::unique_lock lock(mutex);
    --missing;
    opened.notify_all();
    opened.wait(lock, [&] { return missing <= 0; });
  }

private:
  std::mutex mutex;
  std::condition_variable opened;
  int missing;
};

void hostParallelFor(void *calls, void (*work)(void *, int), void *data,
                     int count) {
  ++*static_cast<int *>(calls);
  std::vector<std::thread> threads;
  for (int i = 0; i < count; ++i)
    threads.emplace_back([=] {
      std::fesetround(FE_UPWARD);
      work(data, i);
      EXPECT_EQ(std::fegetround(), FE_UPWARD);
    });
  for (std::thread &thread : threads)
    thread.join();
}

bool roundsToNearest() {
  volatile float tiny = 1e-20F;
  return 1 + tiny == 1 && 1 - tiny == 1;
}

TEST(Pool, RunsEachTaskOnceAtAnyThreadCount) {
  for (int threads : {0, 1, 2, 3, 5, 16})
    EXPECT_TRUE(runsEachTaskOnce(withThreads(threads))) << threads;
}

TEST(Pool, StartsEachThreadAtItsOwnRangeWithItsOwnScratch) {
  constexpr int kThreads = 4;
  constexpr int kEach = 10;
  invoke(withThreads(kThreads), [&](topos_call *call, void *workspace) {
    std::array<std::thread::id, kThreads> owners;
    for (int round = 0; round < 3; ++round) {
      Gate gate(kThreads);
      parallelFor(call, kThreads * kEach, [&](int64_t index, void *scratch) {
        if (index % kEach != 0)
          return;
        gate.arrive();
        int64_t lane = index / kEach;
        EXPECT_EQ(scratch, static_cast<char *>(workspace) + kWorkspaceBytes +
                               lane * kScratchBytes);
        if (round == 0)
          owners[lane] = std::this_thread::get_id();
        EXPECT_EQ(owners[lane], std::this_thread::get_id());
      });
    }
    EXPECT_EQ(owners[0], std::this_thread::get_id());
    EXPECT_EQ(std::set(owners.begin(), owners.end()).size(), size_t{kThreads});
  });
}

TEST(Pool, TakesOverTheTasksOfAThreadThatIsStuck) {
  // Task 0 ends only after all others, some of which are in its own range.
  std::atomic<int> done = 0;
  invoke(withThreads(2), [&](topos_call *call, void *) {
    parallelFor(call, 20, [&](int64_t index, void *) {
      while (index == 0 && done != 19)
        std::this_thread::yield();
      ++done;
    });
  });
  EXPECT_EQ(done, 20);
}

TEST(Pool, ServesSeveralCallersAtOnce) {
  std::vector<std::thread> callers;
  for (int threads : {2, 3, 4, 8})
    callers.emplace_back([threads] {
      for (int call = 0; call < 20; ++call)
        EXPECT_TRUE(runsEachTaskOnce(withThreads(threads), 3));
    });
  for (std::thread &caller : callers)
    caller.join();
}

/// Returns only if two threads work at once.
void meetAnotherThread() {
  Gate gate(2);
  invoke(withThreads(2), [&](topos_call *call, void *) {
    parallelFor(call, 2, [&](int64_t, void *) { gate.arrive(); });
  });
}

TEST(Pool, SleepsWhenIdleAndWakesAgain) {
  auto countRunningThreads = [] {
    int running = 0;
    for (const auto &task :
         std::filesystem::directory_iterator("/proc/self/task")) {
      std::string status;
      std::getline(std::ifstream(task.path() / "stat"), status);
      running += status.find(") R ") != std::string::npos;
    }
    return running;
  };
  meetAnotherThread();
  for (int look = 0; look < 3000 && countRunningThreads() > 1; ++look)
    usleep(10'000);
  EXPECT_EQ(countRunningThreads(), 1);
  meetAnotherThread();
}

TEST(Fork, GivesTheChildWorkersOfItsOwn) {
  meetAnotherThread();
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meetAnotherThread();
    _exit(runsEachTaskOnce(withThreads(3)) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Host, MaySupplyItsOwnThreads) {
  int calls = 0;
  topos_context context = withThreads(3);
  context.parallel_for = hostParallelFor;
  context.pool = &calls;
  EXPECT_TRUE(runsEachTaskOnce(context, 1));
  EXPECT_EQ(calls, 7); // The launches of more than one task.
}

TEST(Host, MayRunTheWorkSeriallyInAnyOrder) {
  topos_context context = withThreads(4);
  context.parallel_for = [](void *, void (*work)(void *, int), void *data,
                            int count) {
    while (count-- > 0)
      work(data, count);
  };
  EXPECT_TRUE(runsEachTaskOnce(context));
}

TEST(Floats, AreDefaultInEveryThreadAndRestoredForTheCaller) {
  int calls = 0;
  for (bool useHost : {false, true}) {
    topos_context context = withThreads(20); // Some workers start in this call.
    context.parallel_for = useHost ? hostParallelFor : nullptr;
    context.pool = &calls;
    Gate gate(context.threads);
    std::fesetround(FE_DOWNWARD);
    std::feclearexcept(FE_ALL_EXCEPT);
    invoke(context, [&](topos_call *call, void *) {
      EXPECT_TRUE(roundsToNearest());
      parallelFor(call, context.threads, [&](int64_t, void *) {
        gate.arrive();
        EXPECT_TRUE(roundsToNearest());
      });
    });
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
    EXPECT_FALSE(roundsToNearest());
    std::fesetround(FE_TONEAREST);
  }
}

struct Failure : testing::Test {
  Failure() {
    context.message = message.data();
    context.message_size = message.size();
  }
  topos_context context = withThreads(2);
  std::array<char, 100> message = {};
};

TEST_F(Failure, ReportsTheFirstCheck) {
  EXPECT_EQ(invoke(context,
                   [](topos_call *call, void *) {
                     topos_rt_fail(call, "index {} is 100%s wrong", -7);
                     topos_rt_fail(call, "later", 0);
                   }),
            TOPOS_ERROR_CHECK);
  EXPECT_STREQ(message.data(), "index -7 is 100%s wrong");
}

TEST_F(Failure, LeavesBracesInTheNameOfAFile) {
  invoke(context, [](topos_call *call, void *) {
    topos_rt_fail(call, "{}.mlir:3:8: index {}", 7);
  });
  EXPECT_STREQ(message.data(), "{}.mlir:3:8: index 7");
  invoke(context, [](topos_call *call, void *) {
    topos_rt_fail(call, "{}.mlir:3:8: no value", 0);
  });
  EXPECT_STREQ(message.data(), "{}.mlir:3:8: no value");
}

TEST_F(Failure, CutsTheMessageToFit) {
  context.message_size = 5;
  invoke(context,
         [](topos_call *call, void *) { topos_rt_fail(call, "too long", 0); });
  EXPECT_STREQ(message.data(), "too ");
}

TEST_F(Failure, RefusesAWrongContext) {
  std::vector<char> storage(topos_workspace_size(&kProgram, 2));
  context.workspace = storage.data();
  context.workspace_size = storage.size() - 1;
  Body never = [](topos_call *, void *) { ADD_FAILURE(); };
  EXPECT_EQ(invoke(context, never), TOPOS_ERROR_INVALID_CALL);
  EXPECT_STREQ(message.data(),
               "workspace_size is below the 320 bytes that the call needs");
  EXPECT_EQ(invoke(withThreads(-1), never), TOPOS_ERROR_INVALID_CALL);
}

TEST_F(Failure, RefusesAWorkspaceBeyondCounting) {
  topos_program huge = kProgram;
  huge.scratch_bytes = int64_t{1} << 62;
  EXPECT_EQ(topos_invoke(&huge, nullptr, &context, nullptr),
            TOPOS_ERROR_OUT_OF_MEMORY);
}

TEST_F(Failure, GivesTheSizeThatCannotBeAllocated) {
  EXPECT_EQ(invoke(context,
                   [](topos_call *call, void *) {
                     EXPECT_FALSE(topos_rt_allocate(call, int64_t{1} << 60));
                   }),
            TOPOS_ERROR_OUT_OF_MEMORY);
  EXPECT_STREQ(message.data(), "cannot allocate 1152921504606846976 bytes");
}

TEST(Interrupts, LeaveOutTheTasksThatHaveNotBegun) {
  static int begun;
  topos_observer observer = {};
  observer.is_interrupted = []() -> int { return begun >= 3; };
  auto body = [](topos_call *call, void *) {
    begun = 0;
    EXPECT_EQ(topos_rt_poll(call), 0);
    EXPECT_NE(topos_rt_parallel_for_polling(
                  call, [](void *, int64_t, void *) { ++begun; }, nullptr, 100),
              0);
  };
  EXPECT_EQ(invoke(withThreads(1), body, &observer), TOPOS_INTERRUPTED);
  EXPECT_EQ(begun, 3);
}

TEST(Matrices, AreGrantedOnlyWhereTheSystemHasThem) {
  std::ifstream cpus("/proc/cpuinfo");
  std::istream_iterator<std::string> words(cpus), end;
  bool hasThem = std::find(words, end, "amx_tile") != end;
  int status = invoke(withThreads(1), [&](topos_call *call, void *) {
    EXPECT_EQ(topos_rt_request_matrices(call) == 0, hasThem);
  });
  EXPECT_EQ(status, hasThem ? TOPOS_OK : TOPOS_ERROR_UNSUPPORTED_CPU);
}

TEST(Workspace, IsAlignedWithinWhateverTheHostGives) {
  topos_context context = withThreads(1);
  context.workspace_size = topos_workspace_size(&kProgram, 1);
  std::vector<char> storage(context.workspace_size + 64);
  for (int offset = 0; offset < 64; ++offset) {
    char *begin = storage.data() + offset;
    context.workspace = begin;
    int status = invoke(context, [&](topos_call *, void *workspace) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(workspace) % 64, 0U);
      EXPECT_GE(workspace, begin);
      EXPECT_LE(static_cast<char *>(workspace) + kWorkspaceBytes +
                    kScratchBytes,
                begin + context.workspace_size);
    });
    EXPECT_EQ(status, TOPOS_OK);
  }
}

TEST(Workspace, HoldsWhatIsReservedIfItHasRoom) {
  constexpr size_t kBytes = 1000;
  size_t reserved = 0, least = topos_workspace_size(&kProgram, 2);
  topos_observer observer = {};
  observer.reserved = &reserved;
  std::vector<char> storage(least + kBytes + 64);
  topos_context context = withThreads(2);
  context.workspace = storage.data();
  for (size_t size : {least, storage.size()}) {
    context.workspace_size = size;
    Body body = [&](topos_call *call, void *workspace) {
      auto offset =
          reinterpret_cast<uintptr_t>(topos_rt_reserve(call, kBytes)) -
          reinterpret_cast<uintptr_t>(workspace);
      EXPECT_EQ(offset == kWorkspaceBytes + (2 * kScratchBytes), size > least);
      EXPECT_EQ(offset % 64, 0U);
    };
    EXPECT_EQ(invoke(context, body, &observer), TOPOS_OK);
    EXPECT_EQ(std::exchange(reserved, 0), kBytes);
  }
  EXPECT_EQ(invoke(context, [](topos_call *call,
                               void *) { topos_rt_reserve(call, -1); }),
            TOPOS_ERROR_OUT_OF_MEMORY);
}

/// Runs `count` blocks, each with one step of 8 tasks. Returns for each block
/// whether its step had all threads.
std::vector<char> runBlocks(topos_call *call, int64_t count, int64_t bytes,
                            int64_t width) {
  std::vector<char> forked(count);
  Task block = [&](int64_t index, void *scratch) {
    std::fill_n(static_cast<char *>(scratch), bytes, static_cast<char>(index));
    // A step that runs on this thread alone is given what we pass.
    char marker = 0;
    std::atomic<int> runs = 0, marked = 0;
    Task step = [&](int64_t, void *given) {
      ++runs;
      marked += given == &marker;
    };
    topos_rt_run_step(call, runTask, &step, 8, &marker);
    EXPECT_EQ(runs, 8);
    EXPECT_EQ(static_cast<char *>(scratch)[bytes - 1], index);
    forked[index] = marked == 0;
  };
  EXPECT_EQ(topos_rt_run_blocks(call, runTask, &block, count, bytes, width, 0),
            TOPOS_OK);
  return forked;
}

TEST(Blocks, RunInTurnWhereThatDoublesTheThreads) {
  using Forked = std::vector<char>;
  int status = invoke(withThreads(4), [](topos_call *call, void *) {
    EXPECT_EQ(runBlocks(call, 0, 64, 8), Forked());
    EXPECT_EQ(runBlocks(call, 2, 64, 8), (Forked{1, 1}));
    EXPECT_EQ(runBlocks(call, 2, 64, 3), (Forked{0, 0}));
    EXPECT_EQ(runBlocks(call, 3, 64, 8), (Forked{0, 0, 0}));
    EXPECT_EQ(runBlocks(call, 5, 64, 8), (Forked{0, 0, 0, 0, 1}));
  });
  EXPECT_EQ(status, TOPOS_OK);
}

TEST(Blocks, ReportTheScratchThatTheyNeed) {
  size_t reserved = 0;
  topos_observer observer = {};
  observer.reserved = &reserved;
  Body body = [](topos_call *call, void *) {
    topos_rt_reserve(call, 128);
    for (int64_t bytes : {640, 6400, 64})
      runBlocks(call, 7, bytes, 1);
  };
  EXPECT_EQ(invoke(withThreads(3), body, &observer), TOPOS_OK);
  EXPECT_EQ(reserved, 128U + (3 * 6400));
  Body overflow = [](topos_call *call, void *) {
    topos_rt_run_blocks(call, nullptr, nullptr, 1, -1, 0, 0);
  };
  EXPECT_EQ(invoke(withThreads(3), overflow), TOPOS_ERROR_OUT_OF_MEMORY);
}

TEST(Allocations, LiveUntilTheResultsAreRead) {
  struct State {
    int *result = nullptr;
    int read = 0;
  } state;
  topos_observer observer = {};
  observer.data = &state;
  observer.read_results = [](void *data) {
    static_cast<State *>(data)->read = *static_cast<State *>(data)->result;
  };
  Body body = [&](topos_call *call, void *) {
    state.result = static_cast<int *>(topos_rt_allocate(call, sizeof(int)));
    *state.result = 42;
    parallelFor(call, 100, [&](int64_t index, void *) {
      void *storage = topos_rt_allocate(call, index);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(storage) % 64, 0U);
      if (index % 2 == 0)
        topos_rt_release(call, storage);
    });
  };
  EXPECT_EQ(invoke(withThreads(3), body, &observer), TOPOS_OK);
  EXPECT_EQ(state.read, 42);
}

} // namespace
