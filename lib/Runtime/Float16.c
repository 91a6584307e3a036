/*===- Float16.c - Conversions to and from f16 ----------------------------===*/

#include "Support.h"

typedef union {
  float value;
  uint32_t bits;
} Single;

enum { kF16Fraction = 10, kF32Fraction = 23, kF16Infinity = 0x7C00 };

/// Rounds to nearest even.
float toposF32ToF16(float value) {
  const uint32_t leadingOne = 1U << kF32Fraction;
  uint32_t bits = (Single){value}.bits;
  int exponent = (int)(bits >> kF32Fraction & 0xFF) - 127 + 15;
  // Below the smallest normal, each step of the exponent costs one more bit.
  int dropped = kF32Fraction - kF16Fraction + (exponent < 1 ? 1 - exponent : 0);
  uint32_t magnitude = 0;
  if (__builtin_isnan(value)) {
    magnitude = kF16Infinity | 1U << (kF16Fraction - 1);
  } else if (dropped < 32) {
    uint32_t significand = leadingOne | (bits & (leadingOne - 1));
    uint32_t half = 1U << (dropped - 1);
    magnitude =
        (significand + half - 1 + (significand >> dropped & 1)) >> dropped;
    // The leading one, and any carry out of it, add to the exponent.
    if (exponent > 1)
      magnitude += (uint32_t)(exponent - 1) << kF16Fraction;
    if (magnitude > kF16Infinity)
      magnitude = kF16Infinity;
  }
  return (Single){.bits = bits >> 31 << 15 | magnitude}.value;
}

float toposF16ToF32(float half) {
  uint32_t bits = (Single){half}.bits;
  Single result = {.bits = (bits & 0x7FFF) << 13};
  if ((bits & kF16Infinity) == kF16Infinity)
    result.bits |= 0x7F800000;
  else
    result.value *= 0x1p112F; // The difference of the biases.
  result.bits |= (bits & 0x8000) << 16;
  return result.value;
}

double toposF16ToF64(float half) { return toposF16ToF32(half); }
