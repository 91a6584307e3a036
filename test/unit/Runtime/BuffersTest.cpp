//===- BuffersTest.cpp - The search for overlaps, against all pairs -------===//

#include "Runtime/Support.h"

#include "gtest/gtest.h"

#include <algorithm>
#include <array>
#include <random>
#include <vector>

namespace {

TEST(Buffers, AreRefusedJustIfAWrittenOneSharesAByte) {
  constexpr size_t kStride = 4;
  std::array<char, 300 * kStride> memory;
  std::mt19937 random(1);
  int refusals = 0;
  for (int round = 0; round < 600; ++round) {
    // Each starts in a place of its own, and a few reach into the next.
    size_t count = 1 + round / 2 % 290;
    std::vector<ToposBufferUse> uses;
    std::vector<void *> buffers;
    for (size_t i = 0; i < count; ++i) {
      size_t bytes = random() % (random() % count < 2 ? 3 * kStride : 5);
      uses.push_back({"buffer", bytes, 1, random() % 2 == 0});
      buffers.push_back(&memory[i * kStride]);
    }
    std::shuffle(buffers.begin(), buffers.end(), random);

    auto startsWithin = [&](size_t inner, size_t outer) {
      char *begin = static_cast<char *>(buffers[outer]);
      return uses[inner].bytes != 0 && buffers[inner] > begin &&
             buffers[inner] < begin + uses[outer].bytes;
    };
    bool areApart = true;
    for (size_t i = 0; i < count; ++i)
      for (size_t j = 0; j < count; ++j)
        if ((uses[i].isWritten || uses[j].isWritten) && startsWithin(i, j))
          areApart = false;
    EXPECT_EQ(toposCheckBuffers(uses.data(), count, buffers.data(), nullptr),
              areApart)
        << "round " << round;
    refusals += !areApart;
  }
  EXPECT_GT(refusals, 100);
  EXPECT_LT(refusals, 500);
}

} // namespace
