//===- Layers.cpp - The layers and optimizers of topos/NN -----------------===//
//
// Python has given the arguments their types, and each is a traced value.
//
//===----------------------------------------------------------------------===//

#include "Arrays.h"
#include "Parts.h"
#include "Traces.h"
#include "topos/NN/Algorithms.h"
#include "topos/NN/Functions.h"
#include "topos/NN/Optimizers.h"
#include "topos/NN/Random.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

using namespace topos;
using namespace topos::nn;
using namespace topos::python;

using Value = const TapeValue &;
using Operand = const TapeOperand &;
using Optional = const OptionalValue &;
using OptionalOperand = const std::optional<TapeOperand> &;
using Integers = const std::vector<int64_t> &;
using Two = std::pair<int64_t, int64_t>;

static Pair toPair(Two two) { return {two.first, two.second}; }

/// None is "same".
static Padding toPadding(std::optional<Two> amounts) {
  return amounts ? Padding(amounts->first, amounts->second) : Padding::same();
}

/// Binds `function`, whose arguments may be None without a word for each.
template <typename Function, size_t... kPositions>
static void define(nb::module_ &module, const char *name, Function *function,
                   std::index_sequence<kPositions...>) {
  module.def(name, function, ((void)kPositions, nb::arg().none())...);
}
template <typename Result, typename... Arguments>
static void define(nb::module_ &module, const char *name,
                   Result (*function)(Arguments...)) {
  define(module, name, function, std::index_sequence_for<Arguments...>());
}

static void bindActivations(nb::module_ &module) {
  for (auto [name, function] : {std::pair("relu", &relu),
                                {"gelu", &gelu},
                                {"gelu_tanh", &geluTanh},
                                {"sigmoid", &sigmoid},
                                {"silu", &silu},
                                {"softplus", &softplus}})
    module.def(name,
               [function = function](Value x) { return function(x, {}); });
  module.def("softmax",
             [](Value x, Integers axes) { return softmax(x, axes); });
  module.def("dropout", [](Value x, Operand rate, Value key) {
    return dropout(x, rate, key);
  });
}

static void bindAlgorithms(nb::module_ &module) {
  module.def("sort",
             [](Value x, int64_t axis, nb::handle count, bool isDescending) {
               return nn::sort(x, axis, fromSize(count), isDescending);
             });
  module.def("searchsorted", [](Value sorted, Value values, bool isRight) {
    return searchSorted(sorted, values, isRight);
  });
  module.def("cumprod", [](Value x, int64_t axis) { return cumprod(x, axis); });
  module.def("prod", [](Value x, int64_t axis) { return prod(x, axis); });
  module.def("inv", [](Value a) { return inv(a); });
  module.def("det", [](Value a) { return det(a); });
  module.def("slogdet", [](Value a) { return slogdet(a); });
}

static void bindProducts(nb::module_ &module) {
  define(
      module, "linear", +[](Value x, Value weight, Optional bias) {
        return linear(x, weight, bias);
      });
  module.def("embedding", [](Value table, Value indices) {
    return embedding(table, indices);
  });
  // With a depth, the heads lie side by side in the last axis.
  define(
      module, "attention",
      +[](Value q, Value k, Value v, Optional mask, bool isCausal,
          OptionalOperand scale, Optional bias, Operand rate, Optional key,
          bool isGrouped, Optional kept, std::optional<int64_t> depth) {
        AttentionOptions options{mask, isCausal, scale,     bias,
                                 rate, key,      isGrouped, kept};
        return depth ? multiHeadAttention(q, k, v, *depth, options)
                     : attention(q, k, v, options);
      });
}

static void bindWindows(nb::module_ &module) {
  define(
      module, "conv2d",
      +[](Value x, Value weight, Optional bias, Two stride,
          std::optional<Two> padding, Two dilation, int64_t groups) {
        return conv2d(
            x, weight, bias,
            {toPair(stride), toPadding(padding), toPair(dilation), groups});
      });
  define(
      module, "pool",
      +[](bool isMaximum, Value x, Two size, Two stride,
          std::optional<Two> padding) {
        return (isMaximum ? maxPool : avgPool)(
            x, toPair(size), {toPair(stride), toPadding(padding)}, {});
      });
}

static void bindNorms(nb::module_ &module) {
  define(
      module, "layer_norm",
      +[](Value x, Optional scale, Optional shift, Operand eps) {
        return layerNorm(x, {scale, shift}, eps);
      });
  define(
      module, "rms_norm", +[](Value x, Optional scale, Operand eps) {
        return rmsNorm(x, {scale}, eps);
      });
  define(
      module, "group_norm",
      +[](Value x, int64_t groups, Optional scale, Optional shift,
          Operand eps) { return groupNorm(x, groups, {scale, shift}, eps); });
  // With a momentum, it trains. It also returns the running statistics.
  define(
      module, "batch_norm",
      +[](Value x, Value mean, Value variance, OptionalOperand momentum,
          Optional scale, Optional shift, Operand eps) {
        Statistics running = {mean, variance};
        TapeValue y = momentum ? trainBatchNorm(x, running, *momentum,
                                                {scale, shift}, eps)
                               : batchNorm(x, running, {scale, shift}, eps);
        return std::tuple(y, running.mean, running.variance);
      });
}

static void bindLosses(nb::module_ &module) {
  nb::enum_<Reduction>(module, "Reduction")
      .value("MEAN", Reduction::Mean)
      .value("SUM", Reduction::Sum)
      .value("NONE", Reduction::None);
  define(
      module, "cross_entropy",
      +[](Value logits, Value labels, Reduction reduction,
          OptionalOperand ignored, Optional weight, double smoothing) {
        return CrossEntropy{reduction, ignored, weight, smoothing}(logits,
                                                                   labels);
      });
  module.def("squared_error",
             [](Value predictions, Value targets, Reduction reduction) {
               return SquaredError{reduction}(predictions, targets);
             });
}

static void bindRandom(nb::module_ &module) {
  module.def("make_key", [](Value seed) { return makeKey(seed); });
  module.def("fold_in",
             [](Value key, Value data) { return foldIn(key, data); });
  module.def("uniform", [](Value key, nb::handle shape, nb::handle dtype,
                           Value low, Value high) {
    return uniform(key, {toElementType(dtype), fromSizes(shape)}, low, high);
  });
  module.def("normal", [](Value key, nb::handle shape, nb::handle dtype) {
    return normal(key, {toElementType(dtype), fromSizes(shape)});
  });
  nb::enum_<Init>(module, "Init")
      .value("DEFAULT", Init::Default)
      .value("XAVIER", Init::Xavier)
      .value("KAIMING", Init::Kaiming);
  module.def("initial_weight",
             [](Value key, Integers shape, nb::handle dtype, Init init) {
               return initialWeight(key, {toElementType(dtype), shape}, init);
             });
  module.def("initial_bias", [](Value key, Integers shape, nb::handle dtype,
                                int64_t count, Init init) {
    return initialBias(key, {toElementType(dtype), shape}, count, init);
  });
}

/// Python has the learning rate, the clipping and the rest as traced values.
static void bindOptimizers(nb::module_ &module) {
  using Moments = std::map<std::string, TapeValue>;
  nb::class_<Optimizer>(module, "Optimizer")
      .def(
          "update",
          [](const Optimizer &self, Value parameter, const Moments &moments,
             Value gradient, Value rate, Value number, OptionalOperand decay) {
            Optimizer::Trained next = take(self.update(
                {parameter, moments}, {gradient, rate, number, decay}));
            return std::pair(next.parameter, next.moments);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
          nb::arg().none());
  nb::class_<Sgd, Optimizer>(module, "Sgd")
      .def("__init__", [](Sgd *self, Operand momentum, bool isNesterov) {
        (new (self) Sgd(0, momentum))->isNesterov = isNesterov;
      });
  nb::class_<Adam, Optimizer>(module, "Adam")
      .def("__init__", [](Adam *self, Operand b1, Operand b2, Operand eps) {
        new (self) Adam;
        std::tie(self->b1, self->b2, self->eps) = std::tie(b1, b2, eps);
      });

  using Values = const std::vector<TapeValue> &;
  module.def("global_norm",
             [](Values gradients) { return globalNorm(gradients); });
  module.def("clip_by_global_norm", [](Values gradients, Operand limit) {
    return take(clipByGlobalNorm(gradients, limit));
  });
}

void python::bindLayers(nb::module_ &module) {
  bindActivations(module);
  bindAlgorithms(module);
  bindProducts(module);
  bindWindows(module);
  bindNorms(module);
  bindLosses(module);
  bindRandom(module);
  bindOptimizers(module);
}
