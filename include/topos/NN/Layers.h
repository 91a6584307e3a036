//===- Layers.h - Modules for the usual layers ------------------*- C++ -*-===//
//
// Each has the parameters of its namesake in Python, under the same names and,
// for one seed, with the same initial values. `Linear` is in Tape/Module.h.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_NN_LAYERS_H
#define TOPOS_NN_LAYERS_H

#include "topos/NN/Functions.h"
#include "topos/Tape/Module.h"

#include <functional>
#include <type_traits>

namespace topos {

/// A function of one value, such as `nn::relu` or a lambda, as a module.
class Activation : public Module {
public:
  using Function = TapeValue(const TapeValue &, CallSite);

  Activation(Function *function, CallSite site = {})
      : function([=](const TapeValue &x) { return function(x, site); }) {}
  template <typename Callable,
            typename = std::enable_if_t<
                std::is_invocable_r_v<TapeValue, Callable, const TapeValue &>>>
  Activation(Callable callable) : function(std::move(callable)) {}

  TapeValue express(const TapeValue &input) const override {
    return function(input);
  }
  void visit(Visitor &) const override {}

private:
  std::function<TapeValue(const TapeValue &)> function;
};

/// Runs its layers one after another. They are called "layers.0" and so on.
class Sequential : public Layer {
public:
  explicit Sequential(const Scope &scope) : Layer(scope) {}

  /// Appends a `Part` that is made of its scope, and then `arguments`.
  template <typename Part, typename... Arguments>
  Part &add(Arguments &&...arguments) {
    Part &part =
        Layer::add<Part>(getNextName(), std::forward<Arguments>(arguments)...);
    layers.push_back(&part);
    return part;
  }
  void add(Activation activation);

  TapeValue express(const TapeValue &input) const override;

private:
  std::string getNextName() const {
    return "layers." + std::to_string(layers.size());
  }

  std::vector<const Module *> layers;
};

/// `Linear` layers between the widths `sizes`, which are called "layers.0" and
/// so on, with `activation` after all but the last.
class Mlp : public Layer {
public:
  Mlp(const Scope &scope, const std::vector<int64_t> &sizes, const Seed &seed,
      Activation activation = nn::relu, nn::Init init = nn::Init::Default);

  TapeValue express(const TapeValue &input) const override;

private:
  std::vector<const Linear *> layers;
  Activation activation;
};

/// Looks indices up in a "weight" of [vocab, width], which starts as normal
/// with the standard `deviation`.
class Embedding : public Layer {
public:
  Embedding(const Scope &scope, int64_t vocab, int64_t width, const Seed &seed,
            double deviation = 1);

  Symbol weight() const { return weightSymbol; }
  TapeValue express(const TapeValue &indices) const override;

private:
  Symbol weightSymbol;
};

/// `nn::conv2d` with a "weight" of [outputs, inputs / groups, height, width],
/// and a "bias".
class Conv2d : public Layer {
public:
  Conv2d(const Scope &scope, int64_t inputs, int64_t outputs, nn::Pair size,
         const Seed &seed, nn::ConvolutionOptions options = {},
         LinearOptions parameters = {});

  Symbol weight() const { return weightSymbol; }
  /// Names nothing if there is none.
  Symbol bias() const { return biasSymbol; }
  TapeValue express(const TapeValue &input) const override;

private:
  Symbol weightSymbol;
  Symbol biasSymbol;
  nn::ConvolutionOptions options;
};

/// `nn::maxPool` or `nn::avgPool`.
template <auto &kPool>
class Pool : public Layer {
public:
  Pool(const Scope &scope, nn::Pair size, nn::PoolOptions options = {})
      : Layer(scope), size(size), options(options) {}

  TapeValue express(const TapeValue &input) const override {
    return kPool(input, size, options, site);
  }

private:
  nn::Pair size;
  nn::PoolOptions options;
};
using MaxPool = Pool<nn::maxPool>;
using AvgPool = Pool<nn::avgPool>;

/// Turns [batch, ...] into [batch, the rest].
class Flatten : public Layer {
public:
  explicit Flatten(const Scope &scope) : Layer(scope) {}

  TapeValue express(const TapeValue &input) const override;
};

/// `nn::dropout` during `Training`, and nothing otherwise.
class Dropout : public Layer {
public:
  explicit Dropout(const Scope &scope, double rate = 0.5)
      : Layer(scope), rate(rate) {}

  TapeValue express(const TapeValue &input) const override;

private:
  double rate;
};

/// What the norms share: a "scale" of ones, and perhaps a "shift" of zeros.
class Norm : public Layer {
protected:
  Norm(const Scope &scope, llvm::ArrayRef<int64_t> shape, double eps,
       bool hasShift);

  nn::Affine getAffine() const {
    return {resolve(scale), resolveOptional(shift)};
  }

  double eps;

private:
  Symbol scale;
  Symbol shift;
};

class LayerNorm : public Norm {
public:
  LayerNorm(const Scope &scope, llvm::ArrayRef<int64_t> shape,
            double eps = nn::kNormEpsilon)
      : Norm(scope, shape, eps, /*hasShift=*/true) {}

  TapeValue express(const TapeValue &input) const override {
    return nn::layerNorm(input, getAffine(), eps, site);
  }
};

class RmsNorm : public Norm {
public:
  RmsNorm(const Scope &scope, llvm::ArrayRef<int64_t> shape,
          double eps = nn::kNormEpsilon)
      : Norm(scope, shape, eps, /*hasShift=*/false) {}

  TapeValue express(const TapeValue &input) const override {
    return nn::rmsNorm(input, getAffine(), eps, site);
  }
};

class GroupNorm : public Norm {
public:
  GroupNorm(const Scope &scope, int64_t groups, int64_t channels,
            double eps = nn::kNormEpsilon)
      : Norm(scope, channels, eps, /*hasShift=*/true), groups(groups) {}

  TapeValue express(const TapeValue &input) const override {
    return nn::groupNorm(input, groups, getAffine(), eps, site);
  }

private:
  int64_t groups;
};

/// During `Training` it uses the batch's statistics, and moves the buffers
/// "running_mean" and "running_var" towards them. Otherwise it uses those.
class BatchNorm : public Norm {
public:
  BatchNorm(const Scope &scope, int64_t channels, double momentum = 0.1,
            double eps = nn::kNormEpsilon);

  TapeValue express(const TapeValue &input) const override;

private:
  Symbol mean;
  Symbol variance;
  double momentum;
};

struct MultiHeadOptions {
  /// Whether `express` hides later keys.
  bool isCausal = false;
  /// The heads of the keys and values, if they serve groups of queries.
  std::optional<int64_t> groups = std::nullopt;
  /// The rate at which weights are dropped during `Training`.
  double dropout = 0;
  bool hasBias = true;
};

/// Attention on [..., time, width] between the `Linear` layers "query", "key"
/// and "value", and "output".
class MultiHeadAttention : public Layer {
public:
  MultiHeadAttention(const Scope &scope, int64_t width, int64_t heads,
                     const Seed &seed, MultiHeadOptions options = {});

  /// Lets `input` attend to itself.
  TapeValue express(const TapeValue &input) const override;
  /// Lets it attend to `context`. A mask or a bias broadcasts to [..., heads,
  /// queries, keys].
  TapeValue attend(const TapeValue &input, const TapeValue &context,
                   nn::AttentionOptions attention) const;

private:
  const Linear *query;
  const Linear *key;
  const Linear *value;
  const Linear *output;
  int64_t depth;
  MultiHeadOptions options;
};

} // namespace topos

#endif // TOPOS_NN_LAYERS_H
