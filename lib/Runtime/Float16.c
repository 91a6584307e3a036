/*===- Float16.c - Conversions to and from 16-bit floats ------------------===*/

#include "Support.h"

typedef union {
  float value;
  uint32_t bits;
} Single;

typedef union {
  double value;
  uint64_t bits;
} Double;

enum { kF16Fraction = 10, kBF16Fraction = 7, kF64Fraction = 52 };

/// Rounds to nearest even, to the 16-bit format with `fraction` fraction bits.
static float narrow(double value, int fraction) {
  const int bias = (1 << (14 - fraction)) - 1;
  const uint64_t infinity = (uint64_t)(2 * bias + 1) << fraction;
  const uint64_t leadingOne = (uint64_t)1 << kF64Fraction;

  uint64_t bits = (Double){value}.bits;
  int exponent = (int)(bits >> kF64Fraction & 0x7FF) - 1023 + bias;
  // Below the smallest normal, each step of the exponent costs one more bit.
  int dropped = kF64Fraction - fraction + (exponent < 1 ? 1 - exponent : 0);
  uint64_t magnitude = 0;
  if (__builtin_isnan(value)) {
    magnitude = infinity | 1U << (fraction - 1);
  } else if (dropped < 64) {
    uint64_t significand = leadingOne | (bits & (leadingOne - 1));
    uint64_t half = (uint64_t)1 << (dropped - 1);
    magnitude =
        (significand + half - 1 + (significand >> dropped & 1)) >> dropped;
    // The leading one, and any carry out of it, add to the exponent.
    if (exponent > 1)
      magnitude += (uint64_t)(exponent - 1) << fraction;
    if (magnitude > infinity)
      magnitude = infinity;
  }
  return (Single){.bits = (uint32_t)(bits >> 63 << 15 | magnitude)}.value;
}

float toposF32ToBF16(float value) { return narrow(value, kBF16Fraction); }
float toposF64ToBF16(double value) { return narrow(value, kBF16Fraction); }
float toposF32ToF16(float value) { return narrow(value, kF16Fraction); }
float toposF64ToF16(double value) { return narrow(value, kF16Fraction); }

float toposF16ToF32(float half) {
  uint32_t bits = (Single){half}.bits;
  Single result = {.bits = (bits & 0x7FFF) << 13};
  if ((bits & 0x7C00) == 0x7C00)
    result.bits |= 0x7F800000;
  else
    result.value *= 0x1p112F; // The difference of the biases.
  result.bits |= (bits & 0x8000) << 16;
  return result.value;
}

double toposF16ToF64(float half) { return toposF16ToF32(half); }
