//===- Runner.h - Interprets a function, or compiles it ---------*- C++ -*-===//

#ifndef TOPOS_LIB_TAPE_RUNNER_H
#define TOPOS_LIB_TAPE_RUNNER_H

#include "Source/Entry.h"
#include "topos/Execution/CompiledFunction.h"

#include <list>
#include <optional>
#include <string>
#include <vector>

namespace topos::detail {

/// From this much work on, interpreting takes longer than compiling.
inline constexpr double kWorthCompiling = 30e6;
/// Below this much, it takes no longer than looking for compiled code.
inline constexpr double kWorthLookingUp = 100e3;

/// Roughly the arithmetic operations that `op` takes.
double estimateWork(mlir::Operation *op);

/// Interprets a function until its runs add up to `kWorthCompiling`, and then
/// compiles it. That is with `exact` numerics, so no bit tells which it was.
class Runner {
public:
  /// Rewrites the function of `entry`, which must hold no request. Functions
  /// that differ only in their constants count as one.
  llvm::Expected<std::vector<Tensor>> run(PreparedEntry &entry,
                                          std::vector<Tensor> arguments);

private:
  struct Known {
    std::string text;
    double work = 0;
    std::optional<CompiledFunction> code;
  };

  Known &lookUp(mlir::ModuleOp module);

  /// The one that ran last comes first.
  std::list<Known> known;
};

} // namespace topos::detail

#endif // TOPOS_LIB_TAPE_RUNNER_H
