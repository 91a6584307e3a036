//===- Random.cpp - Philox4x32-10 in StableHLO ----------------------------===//
//
// StableHLO's own generator leaves its bits to the implementation.
//
//===----------------------------------------------------------------------===//

#include "Conversion/ToposToStableHLO/Translations.h"

#include <array>
#include <cmath>

using namespace mlir;
using namespace topos;
using namespace topos::hlo;

static Value shiftRight(HloBuilder &b, Value x, int64_t amount) {
  Value amounts = b.integer(getType(x), amount);
  return b.map("shift_right_logical", {x, amounts});
}

/// The words of the first `count` blocks, each in the low half of a ui64.
static std::array<Value, 4> encrypt(HloBuilder &b, Value key, int64_t count) {
  auto type =
      RankedTensorType::get(count, b.getIntegerType(64, /*isSigned=*/false));
  auto apply = [&](StringRef name, Value x, int64_t number) {
    return b.map(name, {x, b.integer(type, number)});
  };
  auto getLow = [&](Value x) { return apply("and", x, UINT32_MAX); };
  auto mix = [&](Value product, Value word, int64_t half, int64_t bump) {
    Value own = b.convert(b.slice(key, 0, half, 1), type.getElementType());
    Value roundKey = getLow(apply("add", b.broadcast(own, count, 0), bump));
    Value mixed = b.map("xor", {shiftRight(b, product, 32), word});
    return b.map("xor", {mixed, roundKey});
  };

  Value counter = b.iota(type, 0), zero = b.integer(type, 0);
  std::array<Value, 4> block = {getLow(counter), shiftRight(b, counter, 32),
                                zero, zero};
  for (int64_t round = 0; round < 10; ++round) {
    Value first = apply("multiply", block[0], 0xD2511F53);
    Value third = apply("multiply", block[2], 0xCD9E8D57);
    block = {mix(third, block[1], 0, round * 0x9E3779B9), getLow(third),
             mix(first, block[3], 1, round * 0xBB67AE85), getLow(first)};
  }
  return block;
}

Value hlo::drawRandom(HloBuilder &b, Value key, RankedTensorType type) {
  Type element = type.getElementType();
  int width = element.getIntOrFloatBitWidth() == 64 ? 64 : 32;
  int64_t count = type.getNumElements(), perBlock = 128 / width;
  int64_t blocks = llvm::divideCeilSigned(count, perBlock);
  std::array<Value, 4> words = encrypt(b, key, blocks);

  SmallVector<Value> columns;
  for (int64_t column : llvm::seq(perBlock)) {
    Value bits = words[column * width / 32];
    if (width == 64) {
      Value high = b.map("shift_left", {words[(2 * column) + 1],
                                        b.integer(getType(bits), 32)});
      bits = b.map("or", {bits, high});
    }
    columns.push_back(b.reshape(bits, {blocks, 1}));
  }
  Value stream = b.reshape(b.concatenate(columns, 1), blocks * perBlock);
  Value bits = b.reshape(b.slice(stream, 0, 0, count), type.getShape());
  if (!element.isFloat())
    return b.convert(bits, element);
  // Every step is exact, since the type has room for this many bits.
  auto precision =
      static_cast<int>(cast<FloatType>(element).getFPMantissaWidth());
  Value whole = b.convert(shiftRight(b, bits, width - precision),
                          width == 64 ? element : b.getF32Type());
  Value unit = b.real(getType(whole), std::ldexp(1, -precision));
  return b.convert(b.map("multiply", {whole, unit}), element);
}
