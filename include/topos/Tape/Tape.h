//===- Tape.h - Records a function from C++ ---------------------*- C++ -*-===//

#ifndef TOPOS_TAPE_TAPE_H
#define TOPOS_TAPE_TAPE_H

#include "topos/Execution/CompiledFunction.h"
#include "topos/Tape/Recorder.h"
#include "topos/Tape/TapeValue.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace topos {

/// Records ops as they are written, and holds a value and a gradient slot for
/// each. It is a handle: copies share one tape, which one thread may use at a
/// time. A call that fails changes nothing.
///
/// It forgets the values that no `TapeValue` or `Symbol` needs any more, so it
/// does not grow if each step of training is recorded anew.
class Tape {
public:
  /// Without a `context`, which must outlive the tape, it makes one.
  explicit Tape(mlir::MLIRContext *context = nullptr);

  //===--------------------------------------------------------------------===//
  // Recording
  //===--------------------------------------------------------------------===//

  /// The three sources: a constant, a named value to train, and any other
  /// argument. Each copies its tensor.
  TapeValue leaf(const Tensor &tensor, CallSite site = {});
  TapeValue parameter(llvm::StringRef name, const Tensor &initial,
                      CallSite site = {});
  TapeValue input(const Tensor &initial, CallSite site = {});
  /// An input that has no value until `assign` gives it one.
  TapeValue input(const TensorSpec &spec, CallSite site = {});

  /// Like `topos::apply`, but the op needs no operand.
  TapeValue apply(llvm::StringRef op, llvm::ArrayRef<TapeOperand> operands,
                  llvm::ArrayRef<TapeAttribute> attributes = {},
                  CallSite site = {});

  TapeValue resolve(Symbol symbol) const;

  /// Records the body of `function`, which holds plain ops, on
  /// `arguments`, and returns its results. It may belong to any context.
  llvm::Expected<std::vector<TapeValue>>
  replay(mlir::func::FuncOp function, llvm::ArrayRef<TapeValue> arguments);

  /// Records the gradient of `output`, which holds one element, with respect to
  /// each of `wrt`; zeros where nothing reaches. The gradients are values like
  /// any other, so they can be differentiated again, and compiled.
  llvm::Expected<std::vector<TapeValue>>
  gradients(const TapeValue &output, llvm::ArrayRef<TapeValue> wrt);

  /// For code that walks or extends the IR. `adopt` makes a value of it one of
  /// the tape's, for good.
  Recorder &getRecorder() const;
  TapeValue adopt(mlir::Value value) const;

  //===--------------------------------------------------------------------===//
  // Values and gradient slots
  //===--------------------------------------------------------------------===//

  /// Evaluates `value` into a new tensor. This and `backward` compile what is
  /// large or runs often, and give the interpreter's bits either way.
  llvm::Expected<Tensor> value(const TapeValue &value);

  /// Gives a parameter or an input a copy of `tensor` as its value.
  llvm::Error assign(const TapeValue &source, const Tensor &tensor);

  /// Seeds `output`, which holds one element, with 1, and adds the gradient of
  /// each value that it reaches to that value's slot.
  llvm::Error backward(const TapeValue &output);
  /// The same from any `seed` of the output's type.
  llvm::Error backward(const TapeValue &output, const Tensor &seed);

  /// The slot of `value`, which is empty until a `backward` reaches it.
  llvm::Expected<std::optional<Tensor>> grad(const TapeValue &value) const;
  void zeroGrad();

  //===--------------------------------------------------------------------===//
  // Compiling
  //===--------------------------------------------------------------------===//

  /// A result of a function. With `over`, it is written over that argument.
  struct Output {
    Output(TapeValue value) : value(std::move(value)) {}
    Output(TapeValue value, TapeValue over)
        : value(std::move(value)), over(std::move(over)) {}

    TapeValue value;
    std::optional<TapeValue> over;
  };

  /// Makes the function `name` of the ops that lead from `arguments` to
  /// `outputs`. Every parameter and input that they need must be an argument.
  /// The module lives in the tape's context, so it must not outlive the tape.
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
  toModule(llvm::StringRef name, llvm::ArrayRef<TapeValue> arguments,
           llvm::ArrayRef<Output> outputs) const;

  /// Compiles that function. It holds no parameters and needs no tape.
  llvm::Expected<CompiledFunction>
  compile(llvm::ArrayRef<TapeValue> arguments, llvm::ArrayRef<Output> outputs,
          const CodegenOptions &options = {}) const;

private:
  friend struct detail::TapeState;
  explicit Tape(std::shared_ptr<detail::TapeState> state)
      : state(std::move(state)) {}

  std::shared_ptr<detail::TapeState> state;
};

} // namespace topos

#endif // TOPOS_TAPE_TAPE_H
