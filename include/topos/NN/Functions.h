//===- Functions.h - Layers as functions of values --------------*- C++ -*-===//
//
// Each records a composition of ops, as one op would: a refusal names the
// caller's line and records nothing. Each computes 16-bit floats in f32, and
// rounds its result once. The Python package calls these very functions.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_NN_FUNCTIONS_H
#define TOPOS_NN_FUNCTIONS_H

#include "topos/Tape/TapeValue.h"

#include <cstdint>
#include <optional>

namespace topos::nn {

using OptionalValue = std::optional<TapeValue>;

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// Its slope at 0 is 0.
TapeValue relu(const TapeValue &x, CallSite site = {});
/// `x` times the normal distribution function, or its approximation by tanh.
TapeValue gelu(const TapeValue &x, CallSite site = {});
TapeValue geluTanh(const TapeValue &x, CallSite site = {});
/// These have finite values and gradients everywhere.
TapeValue sigmoid(const TapeValue &x, CallSite site = {});
TapeValue silu(const TapeValue &x, CallSite site = {});
TapeValue softplus(const TapeValue &x, CallSite site = {});

/// `exp(x)`, scaled to add up to 1 along `axes`.
TapeValue softmax(const TapeValue &x, llvm::ArrayRef<int64_t> axes = -1,
                  CallSite site = {});

/// Sets each entry to 0 with probability `rate`, and scales the rest to keep
/// the mean. `key` is from Random.h.
TapeValue dropout(const TapeValue &x, const TapeOperand &rate,
                  const TapeValue &key, CallSite site = {});

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// `x · weight + bias`, for [..., inputs] and a weight of [inputs, outputs].
TapeValue linear(const TapeValue &x, const TapeValue &weight,
                 const OptionalValue &bias = {}, CallSite site = {});

/// The rows of `table` that `indices`, of any rank and integer type, name. One
/// that is out of range is an error when the function runs.
TapeValue embedding(const TapeValue &table, const TapeValue &indices,
                    CallSite site = {});

struct AttentionOptions {
  /// Of i1. A query attends to a key where this is true.
  OptionalValue mask;
  /// Hides later keys. It aligns the last query with the last key.
  bool isCausal = false;
  /// The default is 1 / sqrt(depth).
  std::optional<TapeOperand> scale;
  /// Is added to the scores.
  OptionalValue bias;
  /// With a `key`, the rate at which weights are dropped.
  TapeOperand dropout = 0;
  OptionalValue key;
  /// Whether the axis before time has heads, and each head of the keys and
  /// values serves several of the queries.
  bool isGrouped = false;
  /// Of i1. Weights are dropped where this is false, and the rest not scaled.
  OptionalValue kept;
};

/// `softmax(scale · q · kᵀ + bias) · v` on [..., time, depth]. A query that
/// attends to nothing gives zeros, and zero gradients.
TapeValue attention(const TapeValue &q, const TapeValue &k, const TapeValue &v,
                    const AttentionOptions &options = {}, CallSite site = {});

/// `attention` on [..., time, heads · depth]. If the keys and values have fewer
/// heads than the queries, they are grouped.
TapeValue multiHeadAttention(const TapeValue &q, const TapeValue &k,
                             const TapeValue &v, int64_t depth,
                             AttentionOptions options = {}, CallSite site = {});

//===----------------------------------------------------------------------===//
// Images, of [batch, channels, height, width] or without the batch
//===----------------------------------------------------------------------===//

/// One number for both the height and the width, or one for each.
struct Pair {
  Pair(int64_t both) : Pair(both, both) {}
  Pair(int64_t height, int64_t width) : height(height), width(width) {}

  int64_t height;
  int64_t width;
};

/// What goes before and after each axis.
struct Padding {
  Padding(int64_t both = 0) : amounts(both) {}
  Padding(int64_t height, int64_t width) : amounts(height, width) {}

  /// Gives ceil(extent / stride) windows, and puts an odd entry last.
  static Padding same() {
    Padding padding;
    padding.isSame = true;
    return padding;
  }

  Pair amounts;
  bool isSame = false;
};

struct ConvolutionOptions {
  Pair stride = 1;
  Padding padding = 0;
  Pair dilation = 1;
  int64_t groups = 1;
};

/// Correlates `x` with a `weight` of [outputs, channels / groups, height,
/// width], and adds a `bias` of [outputs].
TapeValue conv2d(const TapeValue &x, const TapeValue &weight,
                 const OptionalValue &bias = {},
                 const ConvolutionOptions &options = {}, CallSite site = {});

struct PoolOptions {
  /// The default is the size.
  std::optional<Pair> stride = std::nullopt;
  /// At most half of the size.
  Padding padding = 0;
};

/// The maximum of each window. A tie's gradient goes to its earliest entry.
TapeValue maxPool(const TapeValue &x, Pair size,
                  const PoolOptions &options = {}, CallSite site = {});
/// The mean of each window, in which padding counts as zeros.
TapeValue avgPool(const TapeValue &x, Pair size,
                  const PoolOptions &options = {}, CallSite site = {});

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

/// What a norm multiplies its result by, and what it then adds. Each has the
/// type of the input, or the one that it is computed in.
struct Affine {
  OptionalValue scale = std::nullopt;
  OptionalValue shift = std::nullopt;
};

inline constexpr double kNormEpsilon = 1e-5;

/// Gives the last axes, as many as the scale has, mean 0 and variance 1.
TapeValue layerNorm(const TapeValue &x, const Affine &affine = {},
                    const TapeOperand &eps = kNormEpsilon, CallSite site = {});
/// Divides those axes by their root mean square.
TapeValue rmsNorm(const TapeValue &x, const Affine &affine = {},
                  const TapeOperand &eps = kNormEpsilon, CallSite site = {});
/// Gives each group of channels of [batch, channels, ...] mean 0 and variance
/// 1. The scale and the shift are of [channels].
TapeValue groupNorm(const TapeValue &x, int64_t groups,
                    const Affine &affine = {},
                    const TapeOperand &eps = kNormEpsilon, CallSite site = {});

/// Of each channel.
struct Statistics {
  TapeValue mean;
  TapeValue variance;
};

/// Normalizes each channel of [batch, channels, ...] by `running`.
TapeValue batchNorm(const TapeValue &x, const Statistics &running,
                    const Affine &affine = {},
                    const TapeOperand &eps = kNormEpsilon, CallSite site = {});
/// Normalizes by the batch's own statistics instead, and moves `running`
/// towards those by the share `momentum`.
TapeValue trainBatchNorm(const TapeValue &x, Statistics &running,
                         const TapeOperand &momentum, const Affine &affine = {},
                         const TapeOperand &eps = kNormEpsilon,
                         CallSite site = {});

//===----------------------------------------------------------------------===//
// Losses, each of which holds its options and is called like a function
//===----------------------------------------------------------------------===//

enum class Reduction : std::uint8_t { Mean, Sum, None };

/// `-log_softmax(logits)[label]`, for logits of [..., classes] and integer
/// labels of [...]. Floats of the logits' shape are probabilities instead.
struct CrossEntropy {
  TapeValue operator()(const TapeValue &logits, const TapeValue &labels,
                       CallSite site = {}) const;

  Reduction reduction = Reduction::Mean;
  /// Labels equal to this count for nothing. The mean of none is 0.
  std::optional<TapeOperand> ignoreIndex = std::nullopt;
  /// Scales each class. The mean for integer labels is then over their weights.
  OptionalValue weight = std::nullopt;
  /// The share of the target that is spread over all classes.
  double labelSmoothing = 0;
};

/// The shapes must be equal, unless the target is one number.
struct SquaredError {
  TapeValue operator()(const TapeValue &predictions, const TapeValue &targets,
                       CallSite site = {}) const;

  Reduction reduction = Reduction::Mean;
};

} // namespace topos::nn

#endif // TOPOS_NN_FUNCTIONS_H
