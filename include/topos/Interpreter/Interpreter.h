//===- Interpreter.h - The executable specification -------------*- C++ -*-===//
//
// Plain loops over host tensors, which share no code with the lowering. What
// they compute defines the `exact` numerics mode. Each op runs as it is
// written: nothing is rewritten or folded first.
//
// A scalar is a tensor of rank 0, an `index` an i64, and a selection a tensor
// of i64 indices.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_INTERPRETER_INTERPRETER_H
#define TOPOS_INTERPRETER_INTERPRETER_H

#include "topos/Tensor/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <functional>
#include <vector>

namespace topos {

/// The error for IR that the interpreter cannot run, as opposed to a program
/// that fails when it is run.
struct Refusal : llvm::ErrorInfo<Refusal, llvm::StringError> {
  using ErrorInfo::ErrorInfo;
  static char ID;
};

/// What the interpreter can note about a run.
struct Observations {
  /// Whether an `arith.addf` had to round. The order of a sum's terms can
  /// matter only then.
  bool hasRoundedSum = false;

  /// If the caller sets this, the run follows the NaNs in tensors.
  bool tracesNaNs = false;
  /// Then, the argument or the op's result that brought in the first NaN among
  /// the function's results, if there is one.
  mlir::Value originOfNaN;
};

/// Runs a function that has no body, and returns its results. A memref argument
/// is a row-major copy, and what is written to that is copied back.
using NativeCaller = std::function<llvm::Expected<std::vector<Tensor>>(
    mlir::func::FuncOp declaration, llvm::ArrayRef<Tensor> arguments)>;

/// Whether `function` reaches a derivative request, or a topos op whose shapes
/// have yet to be inferred. Any other function can be run as it was written.
bool needsPreparing(mlir::func::FuncOp function);

/// Runs a verified function whose requests have been expanded and whose topos
/// ops have known ranks. Results are new tensors, but for one marked
/// `topos.in_place`: that is its argument, overwritten once all has succeeded.
/// Without `native`, the only declarations that it can call are of <math.h>.
llvm::Expected<std::vector<Tensor>>
interpret(mlir::func::FuncOp function, llvm::ArrayRef<Tensor> arguments,
          Observations *observations = nullptr,
          const NativeCaller &native = {});

/// Runs one verified op on a value per operand. The operands are not written
/// to, and a result may share its storage with one.
llvm::Expected<std::vector<Tensor>> evaluate(mlir::Operation *op,
                                             llvm::ArrayRef<Tensor> operands);

} // namespace topos

#endif // TOPOS_INTERPRETER_INTERPRETER_H
