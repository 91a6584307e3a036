//===- ChildProcessTest.cpp - The ways in which a child fails -------------===//

#include "Support/ChildProcess.h"

#include "gtest/gtest.h"

#include <chrono>
#include <cstdlib>
#include <future>
#include <mutex>
#include <thread>

using namespace topos;

namespace {

std::optional<std::string> run(llvm::function_ref<std::string()> work) {
  return llvm::cantFail(
      runInChild(work, {/*bytes=*/64 << 20, /*cpuSeconds=*/1}));
}

TEST(ChildProcess, GivesAResultOfAnyLength) {
  EXPECT_EQ(run([] { return std::string(); }), "");
  EXPECT_EQ(run([] { return std::string(1 << 20, 'x'); }),
            std::string(1 << 20, 'x'));
}

TEST(ChildProcess, GivesNothingIfItCrashesOrPassesItsBudget) {
  EXPECT_FALSE(run([]() -> std::string { std::abort(); }));
  EXPECT_FALSE(run([] { return std::string(1 << 30, 'x'); }));
  EXPECT_FALSE(run([] {
    for (volatile bool spins = true; spins;)
      ;
    return std::string();
  }));
}

TEST(ChildProcess, IsReplacedIfAnotherThreadHeldALock) {
  std::mutex mutex;
  std::promise<void> isHeld;
  std::thread holder([&] {
    std::scoped_lock lock(mutex);
    isHeld.set_value();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  });
  isHeld.get_future().wait();
  EXPECT_EQ(run([&] {
              std::scoped_lock lock(mutex);
              return std::string("done");
            }),
            "done");
  holder.join();
}

} // namespace
