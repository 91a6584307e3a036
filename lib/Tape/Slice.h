//===- Slice.h - The ops that some values need ------------------*- C++ -*-===//

#ifndef TOPOS_LIB_TAPE_SLICE_H
#define TOPOS_LIB_TAPE_SLICE_H

#include "Source/Entry.h"
#include "topos/Tape/Recorder.h"

namespace topos::detail {

/// Fails with `DanglingOperand` unless each value that `op` uses is an argument
/// of its block or the result of an earlier op there.
llvm::Error checkOperands(mlir::Operation *op);

/// The part of a recording that lies between some given values and its targets.
struct Slice {
  /// Follows `targets` back to arguments, and to values for which `isGiven`
  /// holds. Fails on a dangling operand.
  static llvm::Expected<Slice>
  find(mlir::ValueRange targets,
       llvm::function_ref<bool(mlir::Value)> isGiven = nullptr);

  /// Copies the ops into the last function of a new module, which also holds
  /// the functions of `recorder` that they need. `arguments` must cover
  /// `inputs`.
  PreparedEntry outline(const Recorder &recorder, llvm::StringRef name,
                        mlir::ValueRange arguments,
                        mlir::ValueRange results) const;

  /// The results of the ops, and then the inputs.
  llvm::SmallVector<mlir::Value> getValues() const;

  /// The arguments and given values that the ops and targets need.
  llvm::SmallVector<mlir::Value> inputs;
  /// In the order of recording.
  llvm::SmallVector<mlir::Operation *> ops;
};

} // namespace topos::detail

#endif // TOPOS_LIB_TAPE_SLICE_H
