//===- TapeState.h - What the handles of one tape share ---------*- C++ -*-===//

#ifndef TOPOS_LIB_TAPE_TAPESTATE_H
#define TOPOS_LIB_TAPE_TAPESTATE_H

#include "Tape/Constants.h"
#include "Tape/Graph.h"
#include "Tape/Runner.h"
#include "topos/Tape/Recorder.h"
#include "topos/Tape/Tape.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Error.h"

#include <map>

namespace topos::detail {

struct TapeState : Graph {
  explicit TapeState(mlir::MLIRContext *context);

  static TapeState &of(const Tape &tape) { return *tape.state; }
  /// Null if `value` is invalid.
  static TapeState *of(const TapeValue &value) {
    return value ? Graph::of(value)->asTape() : nullptr;
  }
  TapeState *asTape() override { return this; }
  std::shared_ptr<TapeState> share() {
    return std::static_pointer_cast<TapeState>(shared_from_this());
  }
  Tape getTape() { return Tape(share()); }

  TapeValue wrap(mlir::Value value);
  /// Passes on the error of an invalid value, and refuses one of another tape.
  Expected<mlir::Value> unwrap(const TapeValue &value) const;
  Expected<llvm::SmallVector<mlir::Value>>
  unwrap(llvm::ArrayRef<TapeValue> values) const;

  /// The symbol of an invalid value resolves to that value.
  Symbol getSymbol(const TapeValue &value);
  TapeValue resolve(Symbol symbol);

  /// Fails unless `name` is free to be a parameter's.
  Error checkParameterName(llvm::StringRef name) const;

  /// Names a parameter or an input for a message.
  std::string describe(mlir::Value source) const;

  //===--------------------------------------------------------------------===//
  // Recording
  //===--------------------------------------------------------------------===//

  /// Runs `steps`, and erases the ops that they appended if they fail.
  Error recordAtomically(llvm::function_ref<Error()> steps);

  /// The same for steps that make one value, with errors said to be at `site`.
  TapeValue
  recordAt(CallSite site,
           llvm::function_ref<Expected<mlir::Value>(mlir::Location)> steps);

  Expected<mlir::Value> addSource(const TensorSpec &spec,
                                  mlir::Location location);

  TapeValue recordScalar(ElementType type, double number,
                         CallSite site) override;
  TapeValue recordConstant(const Tensor &tensor, CallSite site) override;
  TapeValue getResult(const TapeValue &sibling, unsigned position,
                      CallSite site) override;
  TapeValue recordCustom(const CustomFunction &function, const TapeValue &input,
                         CallSite site) override;
  Error compose(CallSite site, llvm::function_ref<Error()> steps) override;

  //===--------------------------------------------------------------------===//
  // Forgetting
  //===--------------------------------------------------------------------===//

  /// Whether a `TapeValue`, a symbol or the user's own IR may refer to `value`.
  bool isNamed(mlir::Value value) const;
  /// Names `value` for as long as the tape lives.
  mlir::Value pin(const TapeValue &value);
  /// Undoes that. Its symbol then names nothing.
  void unpin(const TapeValue &value);

  /// Stores `tensor` in one of the maps below.
  void hold(llvm::DenseMap<mlir::Value, Tensor> &map, mlir::Value value,
            Tensor tensor);

  /// Erases what no named value needs, if the tape has doubled since last time.
  void collectGarbage();

  Recorder recorder;
  Constants constants;
  Runner runner;
  /// Never reused, unlike an address, so that a stale symbol is always refused.
  const uint64_t identity;
  /// Whether the user has had the recorder, and so may hold IR of their own.
  bool isShared = false;

  llvm::DenseMap<mlir::Value, llvm::StringRef> parameterNames;
  llvm::StringSet<> takenNames;

  /// The values of the parameters and inputs, and of what has been evaluated.
  llvm::DenseMap<mlir::Value, Tensor> sources;
  llvm::DenseMap<mlir::Value, Tensor> evaluated;
  llvm::DenseMap<mlir::Value, Tensor> slots;
  /// The values that a gradient reached while they had no name, and so no slot.
  llvm::DenseSet<mlir::Value> passedOver;

protected:
  TapeValue record(llvm::StringRef op, llvm::ArrayRef<TapeOperand> operands,
                   llvm::ArrayRef<TapeAttribute> attributes,
                   CallSite site) override;

private:
  Expected<mlir::func::FuncOp> addCustom(const CustomFunction &function,
                                         const TensorSpec &input);
  void forget(mlir::Value value);
  size_t weigh() const;

  llvm::DenseMap<mlir::Value, std::weak_ptr<const Node>> nodes;
  llvm::DenseSet<mlir::Value> pinned;
  /// The values that the tape itself has recorded.
  llvm::DenseSet<mlir::Value> own;
  /// Includes the tensors that were replaced since the last collection.
  size_t heldBytes = 0;
  size_t lastWeight = 0;

  /// Each is a value of this tape, or an invalid `TapeValue`.
  std::vector<std::variant<mlir::Value, TapeValue>> symbols;
  llvm::DenseMap<mlir::Value, unsigned> symbolIndices;

  /// By name and input type. The recorder keeps the function in the module.
  std::map<std::string, Recorder> customFunctions;
  /// Set while `compose` runs.
  std::optional<CallSite> enclosingSite;
};

/// How the host holds a value of `type`, which is a tensor or a selection.
TensorSpec getHostSpec(mlir::Type type);

/// Fails unless `tensor`, whose `role` the message names, is a value of `type`.
Error checkTensor(const Tensor &tensor, mlir::Type type,
                  const llvm::Twine &role);

/// Fails unless a gradient may start at `output` without being given a seed.
Error checkScalarOutput(mlir::Value output);

/// Runs `sweep` on a differentiator that is ready for `context`.
Expected<llvm::SmallVector<mlir::Value>> differentiate(
    mlir::MLIRContext *context,
    llvm::function_ref<Differentiator::Derivatives(Differentiator &)> sweep);

} // namespace topos::detail

#endif // TOPOS_LIB_TAPE_TAPESTATE_H
