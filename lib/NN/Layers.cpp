//===- Layers.cpp - Modules for the usual layers --------------------------===//

#include "topos/NN/Layers.h"

#include "NN/Functions/Arrays.h"
#include "topos/NN/Training.h"

using namespace topos;
using llvm::formatv;

void Sequential::add(Activation activation) {
  auto part = std::make_shared<Activation>(std::move(activation));
  adopt(getNextName(), part);
  layers.push_back(part.get());
}

TapeValue Sequential::express(const TapeValue &input) const {
  TapeValue x = input;
  for (const Module *layer : layers)
    x = layer->express(x);
  return x;
}

Mlp::Mlp(const Scope &scope, const std::vector<int64_t> &sizes,
         const Seed &seed, Activation activation, nn::Init init)
    : Layer(scope), activation(std::move(activation)) {
  int64_t count = static_cast<int64_t>(sizes.size()) - 1;
  if (count < 1) {
    TapeValue none =
        refuse("an Mlp needs the widths of its input and its output");
    layers.push_back(&add<Linear>("layers.0", 1, 1, none));
  }
  TapeValue key = seed.getKey(scope);
  for (int64_t i = 0; i < count; ++i)
    layers.push_back(&add<Linear>("layers." + std::to_string(i), sizes[i],
                                  sizes[i + 1], nn::split(key, i, count),
                                  LinearOptions{init}));
}

TapeValue Mlp::express(const TapeValue &input) const {
  TapeValue x = layers.front()->express(input);
  for (const Linear *layer : llvm::drop_begin(layers))
    x = layer->express(activation.express(x));
  return x;
}

Embedding::Embedding(const Scope &scope, int64_t vocab, int64_t width,
                     const Seed &seed, double deviation)
    : Layer(scope) {
  TapeValue scale = fill({vocab, width}, deviation);
  weightSymbol = addParameter(
      "weight", scale ? nn::normal(seed.getKey(scope), scale.getSpec(), site)
                            .mul({scale, site})
                      : scale);
}

TapeValue Embedding::express(const TapeValue &indices) const {
  return nn::embedding(resolve(weightSymbol), indices, site);
}

Conv2d::Conv2d(const Scope &scope, int64_t inputs, int64_t outputs,
               nn::Pair size, const Seed &seed, nn::ConvolutionOptions options,
               LinearOptions parameters)
    : Layer(scope), options(options) {
  int64_t groups = options.groups;
  bool fits = groups > 0 && inputs % groups == 0 && outputs % groups == 0;
  TapeValue key =
      fits ? seed.getKey(scope)
           : refuse(formatv("{0} inputs and {1} outputs do not make {2} groups",
                            inputs, outputs, groups));
  TensorSpec spec(scope.elementType, {outputs, fits ? inputs / groups : inputs,
                                      size.height, size.width});
  weightSymbol = addParameter(
      "weight", nn::initialWeight(key, spec, parameters.init, site));
  if (parameters.hasBias)
    biasSymbol = addParameter(
        "bias", nn::initialBias(key, spec, outputs, parameters.init, site));
}

TapeValue Conv2d::express(const TapeValue &input) const {
  return nn::conv2d(input, resolve(weightSymbol), resolveOptional(biasSymbol),
                    options, site);
}

TapeValue Flatten::express(const TapeValue &input) const {
  return input.reshape({nn::extent(input, 0).getCode(), -1}, site);
}

TapeValue Dropout::express(const TapeValue &input) const {
  if (!nn::isShare(rate))
    return refuse(
        formatv("the dropout rate must be between 0 and 1, not {0}", rate));
  Training *training = Training::find(input);
  if (!training || rate == 0)
    return input;
  return nn::dropout(input, rate, training->nextKey(), site);
}

Norm::Norm(const Scope &scope, llvm::ArrayRef<int64_t> shape, double eps,
           bool hasShift)
    : Layer(scope), eps(eps) {
  scale = addParameter(
      "scale", eps >= 0
                   ? fill(shape, 1)
                   : refuse(formatv("eps must be at least 0, not {0:e}", eps)));
  if (hasShift)
    shift = addParameter("shift", fill(shape, 0));
}

BatchNorm::BatchNorm(const Scope &scope, int64_t channels, double momentum,
                     double eps)
    : Norm(scope, channels, eps, /*hasShift=*/true), momentum(momentum) {
  mean = addBuffer(
      "running_mean",
      nn::isShare(momentum)
          ? nn::widen(fill(channels, 0))
          : refuse(formatv("the momentum must be between 0 and 1, not {0}",
                           momentum)));
  variance = addBuffer("running_var", nn::widen(fill(channels, 1)));
}

TapeValue BatchNorm::express(const TapeValue &input) const {
  Training *training = Training::find(input);
  if (!training)
    return nn::batchNorm(input, {resolve(mean), resolve(variance)}, getAffine(),
                         eps, site);
  nn::Statistics running = {training->read(mean), training->read(variance)};
  TapeValue output =
      nn::trainBatchNorm(input, running, momentum, getAffine(), eps, site);
  training->update(mean, running.mean);
  training->update(variance, running.variance);
  return output;
}

MultiHeadAttention::MultiHeadAttention(const Scope &scope, int64_t width,
                                       int64_t heads, const Seed &seed,
                                       MultiHeadOptions options)
    : Layer(scope), options(options) {
  int64_t groups = options.groups.value_or(heads);
  bool fits =
      heads > 0 && groups > 0 && width % heads == 0 && heads % groups == 0;
  TapeValue keys =
      fits ? seed.getKey(scope)
           : refuse(
                 formatv("a width of {0} does not make {1} heads in {2} groups",
                         width, heads, groups));
  if (!nn::isShare(options.dropout))
    keys = refuse(formatv("the dropout rate must be between 0 and 1, not {0}",
                          options.dropout));
  depth = fits ? width / heads : 0;
  int64_t made = 0;
  auto project = [&](llvm::StringRef name, int64_t outputs) {
    return &add<Linear>(name, width, outputs, nn::split(keys, made++, 4),
                        LinearOptions{nn::Init::Default, options.hasBias});
  };
  query = project("query", width);
  key = project("key", groups * depth);
  value = project("value", groups * depth);
  output = project("output", width);
}

TapeValue MultiHeadAttention::express(const TapeValue &input) const {
  nn::AttentionOptions attention;
  attention.isCausal = options.isCausal;
  return attend(input, input, attention);
}

TapeValue MultiHeadAttention::attend(const TapeValue &input,
                                     const TapeValue &context,
                                     nn::AttentionOptions attention) const {
  TapeValue q = query->express(input), k = key->express(context),
            v = value->express(context);
  if (Training *training = Training::find(input);
      training && options.dropout != 0) {
    attention.dropout = options.dropout;
    attention.key = training->nextKey();
  }
  return output->express(
      nn::multiHeadAttention(q, k, v, depth, std::move(attention), site));
}
