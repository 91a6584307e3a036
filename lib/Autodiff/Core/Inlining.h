//===- Inlining.h - Inlining that changes no op -----------------*- C++ -*-===//
//
// MLIR's inliner canonicalizes as it goes, which changes a gradient's bits.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_AUTODIFF_CORE_INLINING_H
#define TOPOS_AUTODIFF_CORE_INLINING_H

#include "topos/Support/AttributeNames.h"

#include "mlir/IR/SymbolTable.h"

#include <cstdint>

namespace topos {

/// The most ops in a function after inlining, and in all derivatives together.
inline constexpr int64_t kMaxOpCount = 5'000'000;

struct InliningOptions {
  /// Leaves calls that are detached, or whose callee has a custom rule.
  bool keepCustomRules = true;
  /// Turns a call marked as a checkpoint into a marked `scf.execute_region`.
  bool keepCheckpoints = true;
  /// Reports recursion as an error, instead of leaving such calls.
  bool refuseRecursion = false;
};

/// Inlines the calls in `block`, at any depth, whose callee is a single block.
/// Fails before changing anything if that would exceed `kMaxOpCount`.
mlir::LogicalResult inlineCalls(mlir::Block &block,
                                mlir::SymbolTableCollection &symbolTables,
                                InliningOptions options = {});

/// Replaces `op` by the ops of its one block, and its results by what the block
/// yields. `arguments` stand for the block's.
void inlineRegionOp(mlir::Operation *op, mlir::ValueRange arguments = {});

} // namespace topos

#endif // TOPOS_AUTODIFF_CORE_INLINING_H
