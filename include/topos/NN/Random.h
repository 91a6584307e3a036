//===- Random.h - Random values, and initial weights ------------*- C++ -*-===//
//
// A key is a value of two ui32, and the same key always gives the same numbers,
// in Python too. Use each key once, and make more with `split` or `foldIn`.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_NN_RANDOM_H
#define TOPOS_NN_RANDOM_H

#include "topos/Tape/Tape.h"

#include <cstdint>

namespace topos::nn {

TapeValue makeKey(Tape tape, uint64_t seed, CallSite site = {});
/// For a `seed` that is one integer on a tape.
TapeValue makeKey(const TapeValue &seed, CallSite site = {});

/// The one at `index` of `count` new keys.
TapeValue split(const TapeValue &key, int64_t index, int64_t count,
                CallSite site = {});
/// A new key for `data`: one integer, such as a step's number, or its key.
TapeValue foldIn(const TapeValue &key, const TapeValue &data,
                 CallSite site = {});

/// Floats that are uniform in [`low`, `high`).
TapeValue uniform(const TapeValue &key, const TensorSpec &spec,
                  const TapeOperand &low = 0, const TapeOperand &high = 1,
                  CallSite site = {});
/// Floats of mean 0 and variance 1.
TapeValue normal(const TapeValue &key, const TensorSpec &spec,
                 CallSite site = {});

/// How to draw a weight of [inputs, outputs], or of [outputs, inputs, ...] for
/// a convolution, where each entry of the window is a further input and output.
enum class Init : std::uint8_t {
  /// Uniform within 1 / sqrt(inputs), and so is the bias, as in PyTorch.
  Default,
  /// Uniform within sqrt(6 / (inputs + outputs)), which suits tanh. The bias is
  /// 0.
  Xavier,
  /// Normal with the variance 2 / inputs, which suits relu. The bias is 0.
  Kaiming,
};

TapeValue initialWeight(const TapeValue &key, const TensorSpec &weight,
                        Init init, CallSite site = {});
/// The `count` biases that go with that weight. The key may be the same.
TapeValue initialBias(const TapeValue &key, const TensorSpec &weight,
                      int64_t count, Init init, CallSite site = {});

} // namespace topos::nn

#endif // TOPOS_NN_RANDOM_H
