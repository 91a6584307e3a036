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
    return "loops, for " + (trips ? std::to_string(trips) : "?") +
           " independent parts";
  }
  /// Whether no extent is dynamic.
  bool isStatic() const { return tasks != 0; }

  mlir::scf::ForallOp loop;
  /// Each is 0 if only a run can tell.
  int64_t trips = 0, tasks = 0;
  /// The scalars and whole buffers that it uses from outside.
  llvm::SetVector<mlir::Value> operands = {};
  /// The constants and views that it uses, each after those that it needs.
  llvm::SetVector<mlir::Operation *> prologue = {};
};

/// What the caller computes for a shared loop that is not static.
struct SharedSizes {
  SharedSizes() = default;
  /// Builds them where `builder` is, and adds them to the operands of `shared`.
  SharedSizes(mlir::OpBuilder &builder, SharedLoop &shared);

  mlir::Value trips, tripsPerTask, tasks;
  /// The bytes of scratch, unless all that a trip allocates is static.
  mlir::Value scratch;
  /// Where each of its allocations then lies.
  llvm::SmallVector<mlir::Value> offsets;
  /// The dynamic extents of each buffer among the operands.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value>> extents;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_SHAREDLOOP_H
