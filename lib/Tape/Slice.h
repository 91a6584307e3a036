//===- Slice.h - The ops that some values need ------------------*- C++ -*-===//

#ifndef TOPOS_LIB_TAPE_SLICE_H
#define TOPOS_LIB_TAPE_SLICE_H

#include "topos/Tape/Recorder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace topos::detail {

/// The part of a recording that lies between some given values and its targets.
struct Slice {
  /// Follows `targets` back to arguments, and to values for which `isGiven`
  /// holds. Fails on a dangling operand.
  static llvm::Expected<Slice>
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

#endif // TOPOS_LIB_TAPE_SLICE_H
