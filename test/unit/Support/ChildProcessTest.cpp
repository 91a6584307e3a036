//===- ChildProcessTest.cpp - The ways in which a child fails -------------===//

#include "Support/ChildProcess.h"
#include "Support/Memory.h"

#include "gtest/gtest.h"

#include <chrono>
#include <cstdlib>
#include <future>
#include <mutex>
#include <thread>

using namespace topos;

namespace {

constexpr ChildBudget kBudget = {/*bytes=*/64 << 20, /*cpuSeconds=*/1};

/// The work's result, or nothing if it crashed.
std::optional<std::string>
run(llvm::function_ref<llvm::Expected<std::string>()> work) {
  auto [outcome, text] = runInChild(work, kBudget);
  if (outcome == ChildOutcome::Crashed)
    return std::nullopt;
  EXPECT_EQ(outcome, ChildOutcome::Succeeded) << text;
  return text;
}

TEST(ChildProcess, GivesTheTextOfAnError) {
  auto [outcome, text] =
      runInChild([] { return llvm::createStringError("wrong"); }, kBudget);
  EXPECT_EQ(outcome, ChildOutcome::Failed);
  EXPECT_EQ(text, "wrong");
}

TEST(ChildProcess, GivesAResultOfAnyLength) {
  EXPECT_EQ(run([] { return std::string(); }), "");
  EXPECT_EQ(run([] { return std::string(1 << 20, 'x'); }),
            std::string(1 << 20, 'x'));
}

TEST(ChildProcess, GivesNothingIfItCrashesOrPassesItsBudget) {
  EXPECT_FALSE(run([]() -> std::string { std::abort(); }));
  EXPECT_FALSE(run([] { return std::string(1 << 30, 'x'); }));
  EXPECT_FALSE(run([] { return outOfMemory("no room"); }));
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
