//===- Random.cpp - The Philox4x32-10 stream ------------------------------===//
//
// From Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1,
// 2, 3" (2011).
//
//===----------------------------------------------------------------------===//

#include "Interpreter/Topos/Kernels.h"
#include "Interpreter/Values/Elements.h"
#include "topos/Support/Interrupts.h"

#include "llvm/Support/MathExtras.h"

#include <array>
#include <cmath>

using namespace topos;
using namespace topos::interpreter;

static uint32_t getWord(const Tensor &key, uint64_t position) {
  uint64_t counter = position / 4;
  std::array<uint32_t, 4> block = {llvm::Lo_32(counter), llvm::Hi_32(counter),
                                   0, 0};
  uint32_t key0 = key.getValues<uint32_t>()[0];
  uint32_t key1 = key.getValues<uint32_t>()[1];
  for (int round = 0; round < 10; ++round) {
    uint64_t first = uint64_t{0xD2511F53} * block[0];
    uint64_t second = uint64_t{0xCD9E8D57} * block[2];
    block = {llvm::Hi_32(second) ^ block[1] ^ key0, llvm::Lo_32(second),
             llvm::Hi_32(first) ^ block[3] ^ key1, llvm::Lo_32(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return block[position % 4];
}

void interpreter::generateRandom(const Tensor &key, const Tensor &result,
                                 int precision) {
  int width = 8 * static_cast<int>(getByteWidth(result.getElementType()));
  for (int64_t i = 0; i < result.getNumElements() && !isInterruptedAt(i); ++i) {
    uint64_t bits = width == 64 ? llvm::Make_64(getWord(key, 2 * i + 1),
                                                getWord(key, 2 * i))
                                : getWord(key, i);
    auto toFraction = [&](auto &element) {
      element = bits >> (width - precision);
      element = std::ldexp(element, -precision);
    };
    if (result.getElementType() == ElementType::F32)
      toFraction(result.getValues<float>()[i]);
    else if (result.getElementType() == ElementType::F64)
      toFraction(result.getValues<double>()[i]);
    else
      writeBits(result, i, bits);
  }
}
