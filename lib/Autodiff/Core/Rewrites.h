//===- Rewrites.h - Rewrites that change no result --------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_CORE_REWRITES_H
#define TOPOS_AUTODIFF_CORE_REWRITES_H

#include "topos/Autodiff/Activity.h"
#include "topos/Autodiff/Arithmetic.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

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
  /// Leaves calls whose callee has several blocks.
  bool keepBranches = false;
};

/// Inlines the calls in `block`, at any depth. Fails before changing anything
/// if that would exceed `kMaxOpCount`. MLIR's inliner canonicalizes as it goes,
/// which changes a gradient's bits.
mlir::LogicalResult inlineCalls(mlir::Block &block,
                                mlir::SymbolTableCollection &symbolTables,
                                InliningOptions options = {});

/// Copies the ops of `block`, and returns what its terminator would be given.
llvm::SmallVector<mlir::Value> copyBlock(mlir::OpBuilder &builder,
                                         mlir::Block &block,
                                         mlir::ValueRange arguments);

/// Whether `function` has a body, which does the same when it is copied into a
/// caller.
bool canCopyBody(mlir::FunctionOpInterface function);
/// Copies that body, and returns its results. Several blocks go into an
/// `scf.execute_region`.
llvm::SmallVector<mlir::Value> copyBody(mlir::OpBuilder &builder,
                                        mlir::FunctionOpInterface function,
                                        mlir::ValueRange arguments);

/// Returns a terminator that keeps the body of an `scf.execute_region` from
/// being lifted to structured control flow, or null.
mlir::Operation *findForeignExit(mlir::Region &region);

/// Replaces `op` by the ops of its one block, and its results by what the block
/// yields. `arguments` stand for the block's.
void inlineRegionOp(mlir::Operation *op, mlir::ValueRange arguments = {});

/// Builds before `op` another that takes its regions and attributes. The caller
/// replaces the results and erases `op`.
mlir::Operation *rebuild(mlir::Operation *op, mlir::ValueRange operands,
                         mlir::TypeRange resultTypes);

/// Makes the loops of `block` take their active 16-bit values from outside as
/// f32, and truncate them where they use them. That changes no result, but the
/// cotangents of all trips then add up in f32. Returns whether it changed
/// anything, in which case `activity` is out of date.
bool widenTotals(mlir::Block &block, const Activity &activity,
                 const Arithmetic &arithmetic);

} // namespace topos

#endif // TOPOS_AUTODIFF_CORE_REWRITES_H
