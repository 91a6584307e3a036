//===- Training.h - A compiled step of training -----------------*- C++ -*-===//

#ifndef TOPOS_NN_TRAINING_H
#define TOPOS_NN_TRAINING_H

#include "topos/NN/Optimizers.h"
#include "topos/Tape/Module.h"

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace topos {

/// While one lives, the layers that this thread expresses on its tape are
/// training: dropout drops, and a batch norm uses the batch's statistics. A
/// `TrainingStep` makes its own.
class Training {
public:
  /// Dropout draws from `key`, so give each step another.
  Training(Tape tape, TapeValue key);
  Training(const Training &) = delete;
  Training &operator=(const Training &) = delete;
  ~Training();

  /// The innermost one for the tape of `value`. It is null if there is none, or
  /// an `Inference` lies within it.
  static Training *find(const TapeValue &value);

  /// A new key at each call.
  TapeValue nextKey();

  /// Notes the next value of a buffer, which `read` then gives.
  void update(Symbol buffer, TapeValue value);
  TapeValue read(Symbol buffer) const;
  /// Each buffer's next value, to be written over it.
  llvm::ArrayRef<Tape::Output> getUpdates() const { return updates; }
  /// Evaluates those, and assigns them. Do so before assigning a parameter.
  llvm::Error assignBuffers();

private:
  friend class Inference;

  Tape tape;
  TapeValue key;
  bool isPause = false;
  uint64_t keysTaken = 0;
  std::vector<Tape::Output> updates;
  Training *outer;
};

/// While one lives, layers are not training, as those of a teacher should not
/// be in its student's step.
class Inference {
public:
  explicit Inference(Tape tape) : pause(std::move(tape), TapeValue()) {
    pause.isPause = true;
  }

private:
  Training pause;
};

/// Records one number from a model's output and the target.
class Loss {
public:
  /// A function that takes a `CallSite` too gets that of the step.
  template <typename Function,
            typename = std::enable_if_t<std::is_invocable_v<
                Function, const TapeValue &, const TapeValue &>>>
  Loss(Function given)
      : function([given](const TapeValue &output, const TapeValue &target,
                         CallSite site) -> TapeValue {
          if constexpr (std::is_invocable_v<Function, TapeValue, TapeValue,
                                            CallSite>)
            return given(output, target, site);
          else
            return given(output, target);
        }) {}

  std::function<TapeValue(const TapeValue &, const TapeValue &, CallSite)>
      function;
};

struct TrainingOptions {
  /// Dropout draws from the key of this seed, with the count of updates folded
  /// in.
  uint64_t seed = 0;
  CodegenOptions codegen = {};
  /// As in `CallOptions`.
  int threads = 0;
};

/// A model's loss, its gradient and an optimizer's update as one compiled
/// function, which changes the parameters and buffers on the tape in place. It
/// compiles once for each type of batch. Its copies share the optimizer's
/// state.
class TrainingStep {
public:
  /// Records one number from the parts of a batch.
  using Objective = std::function<TapeValue(llvm::ArrayRef<TapeValue>)>;

  /// A batch is the input and the target. `model` must be complete, and outlive
  /// the step.
  TrainingStep(Tape tape, const Module &model, Loss loss,
               const Optimizer &optimizer, TrainingOptions options = {},
               CallSite site = {});

  /// A batch is whatever `objective` takes, which expresses the model itself.
  /// It may use any other value of the tape too, which the step does not train.
  TrainingStep(Tape tape, const Module &model, Objective objective,
               const Optimizer &optimizer, TrainingOptions options = {},
               CallSite site = {});

  template <typename... Rest>
  TrainingStep(Tape, const Module &&, Rest...) = delete;

  /// Takes one step, and returns the loss before it. After an error, such as a
  /// label that is out of range, nothing has changed.
  llvm::Expected<double> operator()(llvm::ArrayRef<Tensor> batch);

  /// The function that `operator()` compiles. It takes the batch, the learning
  /// rate as an f64, and then what `visit` shows, each marked with its name. It
  /// returns the loss, and updates the rest in place. Other values of the tape
  /// are constants in it.
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
  toModule(llvm::StringRef name, llvm::ArrayRef<TensorSpec> batch) const;

  /// Shows the model as "model", and the optimizer's state as "state".
  void visit(Visitor &visitor) const;

  /// The number of updates so far.
  int64_t getCount() const;
  Tape getTape() const;

private:
  struct Impl;
  std::shared_ptr<Impl> impl;
};

} // namespace topos

#endif // TOPOS_NN_TRAINING_H
