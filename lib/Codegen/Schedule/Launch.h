//===- Launch.h - Isolates nests in a kernel --------------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_LAUNCH_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_LAUNCH_H

#include "Codegen/IR/KernelOps.h"

namespace topos::kernel {

/// Moves `nests` into a launch at the place of the last. Its results are the
/// `outputs`, which are results of the nests; all their other results start
/// from a `tensor.empty`, which becomes scratch. The launch's block number
/// replaces `blockNumber`, if that is given.
LaunchOp createLaunch(llvm::ArrayRef<NestOp> nests, mlir::ValueRange outputs,
                      int64_t blocks = 1, mlir::Value blockNumber = {});

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_LAUNCH_H
