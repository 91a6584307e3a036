//===- SharedLoop.h - A loop whose trips threads may share ------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_SHAREDLOOP_H
#define TOPOS_LIB_CODEGEN_BUFFERS_SHAREDLOOP_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

#include <optional>

namespace topos::kernel {

/// An `scf.forall` on buffers that is marked `topos.trip_cycles`, and that can
/// become a kernel. What it allocates is then its thread's scratch.
struct SharedLoop {
  static std::optional<SharedLoop> match(mlir::Operation *op);

  std::string describe() const {
    return "loops, for " + std::to_string(trips) + " independent parts";
  }

  mlir::scf::ForallOp loop;
  int64_t trips = 0, tasks = 0;
  /// The scalars and whole buffers that it uses from outside.
  llvm::SetVector<mlir::Value> operands = {};
  /// The constants and views that it uses, each after those that it needs.
  llvm::SetVector<mlir::Operation *> prologue = {};
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_SHAREDLOOP_H
