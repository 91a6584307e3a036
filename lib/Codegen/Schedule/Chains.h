//===- Chains.h - Nests that run block by block -----------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_SCHEDULE_CHAINS_H
#define TOPOS_LIB_CODEGEN_SCHEDULE_CHAINS_H

#include "Codegen/IR/KernelOps.h"
#include "Codegen/Target.h"
#include "topos/Codegen/Options.h"

namespace topos::kernel {

/// Nests in which a block of each needs only the same block of the earlier
/// ones.
struct Chain {
  /// The nests in program order. Each is cut along its `findBlockLoop`.
  llvm::SmallVector<NestOp> nests;
  /// The ops among them that need their results, and so must move behind them.
  llvm::SmallVector<mlir::Operation *> deferred;
  int64_t blocks = 1;
};

/// The loop of `nest` that walks the outermost axis of what it writes and of
/// all the `shared` tensors that it reads. For a reduction over that axis it is
/// the first ordered loop.
std::optional<unsigned>
findBlockLoop(NestOp nest, llvm::function_ref<bool(mlir::Value)> isShared);

/// Gathers the later nests that gain from running block by block with `seed`.
Chain findChain(NestOp seed, const Target &target, Numerics numerics);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_SCHEDULE_CHAINS_H
