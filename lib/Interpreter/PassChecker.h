//===- PassChecker.h - Finds the pass that changes a result -----*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_PASSCHECKER_H
#define TOPOS_LIB_INTERPRETER_PASSCHECKER_H

#include "Interpreter/Difference.h"
#include "topos/Interpreter/Interpreter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

#include <optional>
#include <string>
#include <vector>

namespace topos {

/// A pass after which the interpreter gives something else than before it.
struct PassDifference {
  std::string pass;
  /// Where the results differ, or how a run failed.
  std::string description;
};

struct PassReport {
  /// The passes that were checked and found right, in order.
  std::vector<std::string> checked;
  /// Those of them whose results differ as reordering a sum may make them.
  std::vector<PassDifference> reordered;
  /// The first pass that is wrong.
  std::optional<PassDifference> fault;
  /// What the interpreter could not run, if that ended the check or kept it
  /// from starting.
  std::string refusal;
};

/// Runs `passes` on the module of `entry`, and interprets the function of that
/// name after each one: from when the interpreter can first run it, and until a
/// pass is wrong or the function is no longer on tensors. Fails if a pass fails
/// before one is found wrong. The arguments are not written to.
///
/// A pass must keep the bits of each result, with any NaN for a NaN, and must
/// keep whether the function fails. One with the option `numerics=fast` may
/// reorder sums, so it must keep the bits only if no addition rounds.
mlir::FailureOr<PassReport> checkPasses(mlir::PassManager &passes,
                                        mlir::func::FuncOp entry,
                                        llvm::ArrayRef<Tensor> arguments,
                                        const NativeCaller &native = {});

} // namespace topos

#endif // TOPOS_LIB_INTERPRETER_PASSCHECKER_H
