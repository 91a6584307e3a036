//===- TapeState.h - What the handles of one tape share ---------*- C++ -*-===//

#ifndef TOPOS_LIB_TAPE_TAPESTATE_H
#define TOPOS_LIB_TAPE_TAPESTATE_H

#include "topos/Tape/Recorder.h"
#include "topos/Tape/Tape.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Error.h"

namespace topos::detail {
using llvm::Error;
using llvm::Expected;

struct TapeState : std::enable_shared_from_this<TapeState> {
  explicit TapeState(mlir::MLIRContext *context);

  static TapeState &of(const Tape &tape) { return *tape.state; }
  /// Null if `value` is invalid.
  static TapeState *of(const TapeValue &value) { return value.state.get(); }
  Tape getTape() { return Tape(shared_from_this()); }

  TapeValue wrap(mlir::Value value) { return {shared_from_this(), value}; }
  /// Passes on the error of an invalid value, and refuses one of another tape.
  Expected<mlir::Value> unwrap(const TapeValue &value) const;
  Expected<llvm::SmallVector<mlir::Value>>
  unwrap(llvm::ArrayRef<TapeValue> values) const;

  /// Runs `steps` atomically. An error is said to be at `site`, unless it is a
  /// `TapeError`, which has its place already.
  TapeValue
  record(CallSite site,
         llvm::function_ref<Expected<mlir::Value>(mlir::Location)> steps);

  /// Records a constant of `type` whose entries are all `number`.
  Expected<mlir::Value> recordSplat(mlir::Type type, double number,
                                    mlir::Location location);

  /// Fails unless `name` is free to be a parameter's.
  Error checkParameterName(llvm::StringRef name) const;

  /// Names a parameter or an input for a message.
  std::string describe(mlir::Value source) const;

  Symbol getSymbol(mlir::Value value);
  TapeValue resolve(Symbol symbol);

  Recorder recorder;
  /// Never reused, unlike an address, so that a stale symbol is always refused.
  const uint64_t identity;

  llvm::DenseMap<mlir::Value, llvm::StringRef> parameterNames;
  llvm::StringSet<> takenNames;

  /// The values of the parameters and inputs, and of what has been evaluated.
  llvm::DenseMap<mlir::Value, Tensor> sources;
  llvm::DenseMap<mlir::Value, Tensor> evaluated;
  llvm::DenseMap<mlir::Value, Tensor> slots;

private:
  llvm::SmallVector<mlir::Value> symbols;
  llvm::DenseMap<mlir::Value, unsigned> symbolIndices;
};

inline Error invalidArgument(const llvm::Twine &message) {
  return llvm::make_error<TapeError>(TapeError::Kind::InvalidArgument, message);
}

/// How the host holds a value of `type`, which is a tensor or a selection.
TensorSpec getHostSpec(mlir::Type type);

/// Fails unless `tensor`, whose `role` the message names, is a value of `type`.
Error checkTensor(const Tensor &tensor, mlir::Type type,
                  const llvm::Twine &role);

/// Fails unless a gradient may start at `output` without being given a seed.
Error checkScalarOutput(mlir::Value output);

/// Fails with `DanglingOperand` unless each value that `op` uses is an argument
/// of its block or the result of an earlier op there.
Error checkOperands(mlir::Operation *op);

/// Runs `sweep` on a differentiator that is ready for `context`.
Expected<llvm::SmallVector<mlir::Value>> differentiate(
    mlir::MLIRContext *context,
    llvm::function_ref<Differentiator::Derivatives(Differentiator &)> sweep);

/// The part of a recording that lies between some given values and its targets.
struct Slice {
  /// Follows `targets` back to arguments, and to values for which `isGiven`
  /// holds. Fails on a dangling operand.
  static Expected<Slice>
  find(mlir::ValueRange targets,
       llvm::function_ref<bool(mlir::Value)> isGiven = nullptr);

  /// Copies the ops into the last function of a new module, which also holds
  /// the functions that `recorder` has finished. `arguments` must cover
  /// `inputs`.
  mlir::OwningOpRef<mlir::ModuleOp> outline(const Recorder &recorder,
                                            llvm::StringRef name,
                                            mlir::ValueRange arguments,
                                            mlir::ValueRange results) const;

  /// The arguments and given values that the ops and targets need.
  llvm::SmallVector<mlir::Value> inputs;
  /// In the order of recording.
  llvm::SmallVector<mlir::Operation *> ops;
};

} // namespace topos::detail

#endif // TOPOS_LIB_TAPE_TAPESTATE_H
