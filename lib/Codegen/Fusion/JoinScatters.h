//===- JoinScatters.h - Scatters into several tables at once ----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_FUSION_JOINSCATTERS_H
#define TOPOS_LIB_CODEGEN_FUSION_JOINSCATTERS_H

#include "mlir/IR/Operation.h"

namespace topos::kernel {

/// Makes one nest of scatters under `root` that read the same rows and go into
/// small tables. Returns how many nests that saves.
unsigned joinScatters(mlir::Operation *root);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_FUSION_JOINSCATTERS_H
