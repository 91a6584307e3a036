//===- CheckPasses.h - What --check-passes does -----------------*- C++ -*-===//

#ifndef TOPOS_TOOLS_TOPOS_RUN_CHECKPASSES_H
#define TOPOS_TOOLS_TOPOS_RUN_CHECKPASSES_H

#include "topos/Codegen/Options.h"
#include "topos/Tensor/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <string>

namespace topos {

/// Checks the passes that compile a copy of `entry` for `arguments`, which must
/// fit it. Returns the lines of a report, or an error that names a wrong pass.
llvm::Expected<std::string> checkPipeline(mlir::func::FuncOp entry,
                                          llvm::ArrayRef<Tensor> arguments,
                                          const CodegenOptions &options);

} // namespace topos

#endif // TOPOS_TOOLS_TOPOS_RUN_CHECKPASSES_H
