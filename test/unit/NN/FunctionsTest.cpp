//===- FunctionsTest.cpp - Layers as functions, on a tape -----------------===//
//
// The tests of the Python package hold the same functions to NumPy and PyTorch
// at length. These cover what differs on a tape.
//
//===----------------------------------------------------------------------===//

#include "topos/NN/Functions.h"
#include "../Tape/Helpers.h"
#include "topos/NN/Algorithms.h"
#include "topos/NN/Random.h"

#include <cmath>
#include <functional>

using namespace topos;
using namespace topos::test;

namespace {
struct Case {
  const char *name;
  std::vector<int64_t> shape;
  std::function<TapeValue(const TapeValue &)> function;
};
} // namespace

static TapeValue draw(const TapeValue &like, llvm::ArrayRef<int64_t> shape) {
  return nn::normal(nn::makeKey(must(like.getTape()), shape.size()),
                    {ElementType::F64, shape});
}

static std::vector<Case> listCases() {
  using X = const TapeValue &;
  auto attend = [](X x) {
    nn::AttentionOptions options;
    options.isCausal = true;
    return nn::multiHeadAttention(x, x.narrow(-1, 0, 2), x.narrow(-1, 2, 2), 2,
                                  options);
  };
  auto train = [](X x) {
    nn::Statistics running = {draw(x, 3), draw(x, 3)};
    return nn::trainBatchNorm(x, running, 0.1, {draw(x, 3), draw(x, 3)});
  };
  return {
      {"relu", {5}, [](X x) { return nn::relu(x); }},
      {"gelu", {5}, [](X x) { return nn::gelu(x) + nn::geluTanh(x); }},
      {"silu", {5}, [](X x) { return nn::silu(x) + nn::softplus(x); }},
      {"softmax", {2, 3, 2}, [](X x) { return nn::softmax(x, {0, -1}); }},
      {"linear",
       {2, 2, 3},
       [](X x) { return nn::linear(x, draw(x, {3, 2}), draw(x, 2)); }},
      {"attention", {2, 3, 4}, attend},
      {"conv2d",
       {1, 4, 5, 4},
       [](X x) {
         return nn::conv2d(x, draw(x, {2, 2, 2, 3}), draw(x, 2),
                           {2, nn::Padding::same(), 1, 2});
       }},
      {"sort",
       {4, 2},
       [](X x) { return nn::sort(x, 0, 3, /*isDescending=*/true).first; }},
      {"products", {2, 3}, [](X x) { return nn::prod(nn::cumprod(x, -1), 0); }},
      {"determinants",
       {2, 3, 3},
       [](X x) { return nn::det(x) + nn::slogdet(nn::inv(x)).second; }},
      {"second result",
       {3, 2},
       [](X x) { return apply("topos.qr", {x}).getResult(1); }},
      {"small pool", {2, 4, 4}, [](X x) { return nn::maxPool(x, 2); }},
      {"large pool", {2, 5, 5}, [](X x) { return nn::maxPool(x, 3, {2, 1}); }},
      {"avgPool", {5, 5}, [](X x) { return nn::avgPool(x, {3, 2}, {1, 1}); }},
      {"layerNorm", {2, 4}, [](X x) { return nn::layerNorm(x, {draw(x, 4)}); }},
      {"rmsNorm", {2, 4}, [](X x) { return nn::rmsNorm(x); }},
      {"groupNorm", {2, 4, 2}, [](X x) { return nn::groupNorm(x, 2); }},
      {"batchNorm", {4, 3, 2}, train},
      {"crossEntropy",
       {2, 3},
       [](X x) {
         return nn::CrossEntropy()(x, must(x.getTape()).input(i32({2, 0})));
       }},
  };
}

/// The slopes of `y` by central differences.
static Numbers differentiateNumerically(const TapeValue &y,
                                        const TapeValue &x) {
  constexpr double kStep = 1e-6;
  Tape tape = must(x.getTape());
  Numbers point = valueOf(x), slopes;
  for (double &entry : point) {
    auto at = [&, middle = entry](double offset) {
      entry = middle + offset;
      must(tape.assign(x, f64(x.getShape(), point)));
      return valueOf(y)[0];
    };
    double above = at(kStep);
    slopes.push_back((above - at(-kStep)) / (2 * kStep));
    at(0);
  }
  return slopes;
}

TEST(Functions, HaveTheirSlopesToTheSecondOrder) {
  for (const auto &[name, shape, function] : listCases()) {
    Tape tape;
    TapeValue x = tape.input(must(tape.value(
        nn::normal(nn::makeKey(tape, 9), {ElementType::F64, shape}))));
    TapeValue y = function(x);
    for (int order = 1; order <= 2; ++order) {
      y = (y * draw(x, y.getShape())).sin().sum();
      TapeValue gradient = must(tape.gradients(y, {x}))[0];
      tape.zeroGrad();
      must(tape.backward(y));
      EXPECT_EQ(slotOf(x), valueOf(gradient)) << name;
      for (auto [slope, expected] :
           llvm::zip_equal(slotOf(x), differentiateNumerically(y, x)))
        EXPECT_NEAR(slope, expected, 1e-6 * (1 + std::abs(expected))) << name;
      y = gradient;
    }
  }
}

TEST(Functions, GiveTheValuesOfTheirFormulas) {
  Tape tape;
  TapeValue image = tape.input(f64({1, 2, 3}, {1, 5, 2, 4, 3, 6}));
  EXPECT_EQ(
      valueOf(nn::conv2d(image, tape.input(f64({1, 1, 2, 2}, {1, 0, 0, 2})),
                         tape.input(f64(1, {10})))),
      (Numbers{17, 27}));
  EXPECT_EQ(valueOf(nn::maxPool(image, 2, {1})), (Numbers{5, 6}));
  EXPECT_EQ(valueOf(nn::avgPool(image, 2, {1})), (Numbers{3.25, 4}));
  EXPECT_EQ(valueOf(nn::layerNorm(tape.input(f64(2, {3, 7})), {}, 0)),
            (Numbers{-1, 1}));
  EXPECT_EQ(
      valueOf(nn::embedding(image.reshape({3, 2}), tape.input(i32({2, 0})))),
      (Numbers{3, 6, 1, 5}));
  EXPECT_DOUBLE_EQ(
      valueOf(nn::CrossEntropy()(tape.input(f64({1, 2}, {0, std::log(3)})),
                                 tape.input(i32({0}))))[0],
      std::log(4));
  EXPECT_EQ(valueOf(nn::SquaredError()(image, tape.input(scalar(3)))),
            Numbers{(4 + 4 + 1 + 1 + 0 + 9) / 6.0});
}

TEST(Functions, RefuseAtTheCallersLineAndRecordNothing) {
  Tape tape;
  TapeValue x = tape.input(TensorSpec(ElementType::F32, {2, 4, 3, 3}));
  TapeValue whole = tape.input(TensorSpec(ElementType::I32, {2, 4, 3, 3}));
  TapeValue wide = tape.input(TensorSpec(ElementType::F64, 3));
  TapeValue row = tape.input(TensorSpec(ElementType::F32, 5));
  CallSite site("user.cpp", 7);
  nn::AttentionOptions masked;
  masked.mask = tape.input(TensorSpec(ElementType::I1, 2));
  std::pair<TapeValue, const char *> refusals[] = {
      {nn::gelu(whole, site), "expected floats, not 2x4x3x3xi32"},
      {nn::softmax(x, {1, -3}, site), "softmax: (1, -3) are no axes"},
      {nn::dropout(x, 1.5, row, site), "the dropout rate must be between"},
      {nn::linear(x, row, {}, site),
       "linear: cannot multiply (2, 4, 3, 3) by (5,)"},
      {nn::conv2d(x, x, row, {}, site), "conv2d: a bias of (5,)"},
      {nn::conv2d(x, x, {}, {0}, site), "the stride must be from 1"},
      {nn::maxPool(x, 4, {}, site), "a window of (4, 4)"},
      {nn::avgPool(x, 2, {1, 2}, site), "padding (2, 2) is more than half"},
      {nn::layerNorm(x, {wide}, 0, site), "a scale or shift: cannot mix"},
      {nn::groupNorm(x, 3, {}, 0, site), "4 channels do not make 3 groups"},
      {nn::batchNorm(x, {row, row}, {}, 0, site),
       "a batch norm of (5,) channels"},
      {nn::attention(x, x, x, masked, site), "cannot broadcast (2,)"},
      {nn::CrossEntropy()(x, whole, site), "cross entropy: labels of"},
      {nn::SquaredError()(x, row, site), "squared error: targets of (5,)"},
  };
  for (const auto &[value, text] : refusals)
    EXPECT_TRUE(isInvalid(value.check(), std::string("user.cpp:7: ") + text));
  EXPECT_EQ(countOps(tape), 0U);

  std::string first = toString(refusals[0].first.check());
  EXPECT_EQ(toString(nn::linear(x, x, refusals[0].first).check()), first);
  EXPECT_TRUE(isUnknownNode(
      nn::layerNorm(x, {Tape().input(TensorSpec(ElementType::F32, 3))})
          .check()));
}

TEST(Initializers, HaveTheirSpread) {
  Tape tape;
  TensorSpec matrix(ElementType::F64, {200, 100});
  TensorSpec filters(ElementType::F64, {25, 50, 2, 2});
  for (const TensorSpec &spec : {matrix, filters}) {
    // Both have 200 inputs and 100 outputs.
    for (auto [init, variance] : {std::pair(nn::Init::Default, 1.0 / 600),
                                  {nn::Init::Xavier, 2.0 / 300},
                                  {nn::Init::Kaiming, 2.0 / 200}}) {
      TapeValue key = nn::makeKey(tape, 1);
      TapeValue w = nn::initialWeight(key, spec, init);
      double count = llvm::product_of(spec.shape);
      EXPECT_NEAR(valueOf((w * w).sum())[0] / count, variance, 0.06 * variance);
      EXPECT_EQ(valueOf(nn::initialBias(key, spec, 2, init)) == (Numbers{0, 0}),
                init != nn::Init::Default);
    }
  }
}
