//===- Optimizers.h - How a gradient changes a parameter --------*- C++ -*-===//

#ifndef TOPOS_NN_OPTIMIZERS_H
#define TOPOS_NN_OPTIMIZERS_H

#include "topos/Tape/TapeValue.h"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace topos {

/// A learning rate: a number, or a function of the count of updates so far.
class Schedule {
public:
  Schedule(double rate) : function([=](int64_t) { return rate; }) {}
  template <typename Function,
            typename = std::enable_if_t<
                std::is_invocable_r_v<double, Function, int64_t>>>
  Schedule(Function function) : function(std::move(function)) {}

  double operator()(int64_t count) const { return function(count); }

private:
  std::function<double(int64_t)> function;
};

/// A rule of update, and its options. It holds no state: a `TrainingStep` does.
class Optimizer {
public:
  /// A parameter, and each of its moments by name.
  struct Trained {
    TapeValue parameter;
    std::map<std::string, TapeValue> moments;
  };

  struct Step {
    TapeValue gradient;
    /// These are one f64 each: the learning rate, and the number of this
    /// update, from 1.
    TapeValue rate;
    TapeValue number;
    /// The parameter first shrinks by this share of the rate.
    std::optional<TapeOperand> weightDecay = std::nullopt;
  };

  explicit Optimizer(Schedule learningRate)
      : learningRate(std::move(learningRate)) {}
  virtual ~Optimizer() = default;
  /// Every class that derives from another one overrides this.
  virtual std::unique_ptr<Optimizer> clone() const = 0;

  /// The moments of a parameter, which start at 0. Those of a 16-bit one are
  /// f32, and its "remainder" has the digits that it lacks, so that small steps
  /// add up.
  std::map<std::string, TensorSpec>
  getMoments(const TensorSpec &parameter) const;

  /// Records one update. A remainder that is missing counts as 0.
  llvm::Expected<Trained> update(const Trained &old, const Step &step,
                                 CallSite site = {}) const;

  /// Fails on an option that is out of range.
  virtual llvm::Error check() const;

  virtual std::optional<double> getWeightDecay(llvm::StringRef name,
                                               const TensorSpec &spec) const {
    return std::nullopt;
  }

  Schedule learningRate;
  /// If set, the gradients go through `nn::clipByGlobalNorm` first.
  std::optional<double> clipNorm;
  /// If set, gives the factor of each parameter's rate, from its name.
  std::function<double(llvm::StringRef)> rateScale;
  /// If set, tells the parameters that stay as they are, and get no gradient.
  std::function<bool(llvm::StringRef)> isFrozen;

protected:
  virtual std::vector<std::string> getMomentNames() const = 0;
  /// Moves the parameter and its moments, which have the gradient's type.
  virtual void advance(Trained &trained, const Step &step) const = 0;
};

/// Gradient descent. With a `momentum`, it follows the "velocity", which is
/// `momentum · velocity + gradient`.
class Sgd : public Optimizer {
public:
  explicit Sgd(Schedule learningRate, TapeOperand momentum = 0)
      : Optimizer(std::move(learningRate)), momentum(std::move(momentum)) {}

  std::unique_ptr<Optimizer> clone() const override {
    return std::make_unique<Sgd>(*this);
  }
  llvm::Error check() const override;

  TapeOperand momentum;
  bool isNesterov = false;

protected:
  std::vector<std::string> getMomentNames() const override;
  void advance(Trained &trained, const Step &step) const override;
};

/// Adam, with its bias correction. Its moments are "mean" and "variance".
class Adam : public Optimizer {
public:
  explicit Adam(Schedule learningRate = 1e-3)
      : Optimizer(std::move(learningRate)) {}

  std::unique_ptr<Optimizer> clone() const override {
    return std::make_unique<Adam>(*this);
  }
  llvm::Error check() const override;

  TapeOperand b1 = 0.9;
  TapeOperand b2 = 0.999;
  TapeOperand eps = 1e-8;

protected:
  std::vector<std::string> getMomentNames() const override;
  void advance(Trained &trained, const Step &step) const override;
};

/// Adam that also shrinks parameters by `learningRate · weightDecay`.
class AdamW : public Adam {
public:
  explicit AdamW(Schedule learningRate = 1e-3, double weightDecay = 1e-2)
      : Adam(std::move(learningRate)), weightDecay(weightDecay) {}

  std::unique_ptr<Optimizer> clone() const override {
    return std::make_unique<AdamW>(*this);
  }
  llvm::Error check() const override;
  std::optional<double> getWeightDecay(llvm::StringRef name,
                                       const TensorSpec &spec) const override {
    return !decays || decays(name, spec) ? std::optional(weightDecay)
                                         : std::nullopt;
  }

  double weightDecay;
  /// If set, tells the parameters that shrink. By default all do.
  std::function<bool(llvm::StringRef, const TensorSpec &)> decays;
};

namespace nn {

/// The Euclidean norm of one or more `gradients` together, as an f64.
TapeValue globalNorm(llvm::ArrayRef<TapeValue> gradients, CallSite site = {});

/// Scales all `gradients` alike, so that their norm is at most `limit`.
llvm::Expected<std::vector<TapeValue>>
clipByGlobalNorm(llvm::ArrayRef<TapeValue> gradients, const TapeOperand &limit,
                 CallSite site = {});

} // namespace nn
} // namespace topos

#endif // TOPOS_NN_OPTIMIZERS_H
