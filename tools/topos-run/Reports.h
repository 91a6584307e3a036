//===- Reports.h - What the flags that check and measure print --*- C++ -*-===//

#ifndef TOPOS_TOOLS_TOPOS_RUN_REPORTS_H
#define TOPOS_TOOLS_TOPOS_RUN_REPORTS_H

#include "topos/Execution/CompiledFunction.h"
#include "topos/Tensor/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <chrono>

namespace topos {

class Stopwatch {
public:
  double getMilliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start)
        .count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

/// Prints the largest difference between the engines' results. Returns whether
/// they have the same bits, any NaN being as good as another.
bool reportDifference(llvm::ArrayRef<Tensor> compiled,
                      llvm::ArrayRef<Tensor> interpreted);

/// Checks the passes that compile a copy of `entry` for `arguments`, which must
/// fit it. Returns the lines of a report, or an error that names a wrong pass.
llvm::Expected<std::string> checkPipeline(mlir::func::FuncOp entry,
                                          llvm::ArrayRef<Tensor> arguments,
                                          const CompileOptions &options);

/// Repeats `reset` and `run` for half a second, and returns the median time of
/// `run` in milliseconds.
llvm::Expected<double> measureMedian(llvm::function_ref<void()> reset,
                                     llvm::function_ref<llvm::Error()> run);

/// Prints the cost of each kernel in one of `calls` calls, the largest first.
void reportProfile(std::vector<KernelProfile> profile, int64_t calls);

} // namespace topos

#endif // TOPOS_TOOLS_TOPOS_RUN_REPORTS_H
