//===- DivisionTest.cpp - Floor division and its remainder ----------------===//

#include "Helpers.h"

#include <cmath>
#include <limits>

using namespace topos;
using namespace topos::test;

/// What the interpreter gives for `y`, which compiled code must give too.
static Numbers onBothEngines(const TapeValue &y,
                             llvm::ArrayRef<TapeValue> inputs) {
  Tape tape = must(y.getTape());
  std::vector<Tensor> tensors;
  for (const TapeValue &input : inputs)
    tensors.push_back(must(tape.value(input)));
  EXPECT_EQ(numbers(must(must(tape.compile(inputs, {y})).call(tensors))[0]),
            valueOf(y));
  return valueOf(y);
}

TEST(Division, RoundsDownInEveryType) {
  for (ElementType type : {ElementType::I8, ElementType::I64, ElementType::BF16,
                           ElementType::F32, ElementType::U8}) {
    Numbers dividends, divisors, quotients, remainders;
    for (double a : {-100, -7, -6, -1, 0, 1, 6, 7, 100}) {
      for (double b : {-7, -2, -1, 1, 2, 3, 7}) {
        if (isUnsigned(type) && (a < 0 || b < 0))
          continue;
        dividends.push_back(a);
        divisors.push_back(b);
        quotients.push_back(std::floor(a / b));
        remainders.push_back(a - b * std::floor(a / b));
      }
    }
    Tape tape;
    TapeValue x = tape.input(f64(dividends.size(), dividends));
    TapeValue y = tape.input(f64(divisors.size(), divisors));
    TapeValue a = x.convert(type), b = y.convert(type);
    EXPECT_EQ(onBothEngines(a.floorDivide(b), {x, y}), quotients);
    EXPECT_EQ(onBothEngines(a.remainder(b), {x, y}), remainders);
  }
}

TEST(Division, OfIntegersNeverFails) {
  constexpr int32_t kLeast = std::numeric_limits<int32_t>::min();
  Tape tape;
  TapeValue a = tape.input(i32({5, kLeast, kLeast, -2}));
  TapeValue b = tape.input(i32({0, -1, 3, -1}));
  EXPECT_EQ(onBothEngines(a.floorDivide(b), {a, b}),
            (Numbers{0, kLeast, -715827883, 2}));
  EXPECT_EQ(onBothEngines(a.remainder(b), {a, b}), (Numbers{0, 0, 1, 0}));

  // The same bits, without a sign.
  TapeValue m = a.convert(ElementType::U32), n = b.convert(ElementType::U32);
  EXPECT_EQ(onBothEngines(m.floorDivide(n), {a, b}),
            (Numbers{0, 0, 715827882, 0}));
  EXPECT_EQ(onBothEngines(m.remainder(n), {a, b}),
            (Numbers{0, 0x1p31, 2, 0x1p32 - 2}));
}

TEST(Division, OfFloatsStartsFromTheExactQuotient) {
  // 0.1 is stored as a little more, though 1 / 0.1 rounds to 10.
  Tape tape;
  TapeValue x = tape.input(f64(2, {1, -0.0}));
  EXPECT_EQ(onBothEngines(x.floorDivide(0.1), {x}), (Numbers{9, 0}));
  EXPECT_EQ(onBothEngines(x.remainder(0.1), {x}),
            (Numbers{std::fma(-9, 0.1, 1), 0}));
  EXPECT_TRUE(std::signbit(valueOf(x.floorDivide(0.1))[1]));
  EXPECT_FALSE(std::signbit(valueOf(x.remainder(1))[1]));
  EXPECT_TRUE(std::signbit(valueOf(x.remainder(-1))[0]));
  EXPECT_EQ(valueOf(x.floorDivide(0))[0], INFINITY);
  EXPECT_TRUE(std::isnan(valueOf(x.remainder(0))[0]));
}

TEST(Division, OnlyTheRemainderHasASlope) {
  // The remainder is a - q b, with q = 3, -4 and -4.
  Tape tape;
  TapeValue a = tape.input(f64(3, {7, -7, 7}));
  TapeValue b = tape.input(f64(3, {2, 2, -2}));
  must(tape.backward((a.remainder(b) + a.floorDivide(b)).sum()));
  EXPECT_EQ(slotOf(a), (Numbers{1, 1, 1}));
  EXPECT_EQ(slotOf(b), (Numbers{-3, 4, 4}));
}

TEST(Division, RefusesWhatDoesNotFit) {
  Tape tape;
  TapeValue x = tape.input(f64(2, {1, 2}));
  TapeValue mask = tape.input(TensorSpec(ElementType::I1, 2));
  EXPECT_TRUE(isInvalid(x.floorDivide(tape.input(i32({1, 2}))).check(),
                        "not (tensor<2xf64>, tensor<2xi32>)"));
  EXPECT_TRUE(isInvalid(mask.remainder(mask).check(), "of numbers"));
  EXPECT_TRUE(isInvalid(apply("numpy.remainder", {x}).check(), "two tensors"));
  EXPECT_EQ(countOps(tape), 0U);
}
