//===- Refinement.h - Steps that make types more static ---------*- C++ -*-===//
//
// A value whose type is refined reaches its users through a cast to the old
// type. A user that can take the refined type absorbs the cast. So the IR is
// valid after every step, and an op that nothing here knows keeps the types it
// had.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINEMENT_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINEMENT_H

#include "Simplify/Simplify.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#define DEBUG_TYPE "topos-infer-shapes"

namespace topos::refinement {

/// Gives `value` a more static `type`, which its users do not see yet.
void refine(mlir::Value value, mlir::Type type);

/// Refines `value` by what `type` says, or reports that they contradict.
mlir::LogicalResult refineBy(mlir::Value value, mlir::Type type);

/// Makes the operands the most static values that they are casts of.
void absorbCasts(llvm::MutableArrayRef<mlir::OpOperand> operands);

/// Erases the casts in `root` whose users have all gone.
void eraseUnusedCasts(mlir::Operation *root);

/// Casts `operand` to `type`, or reports that its value cannot have that type.
mlir::LogicalResult castOperand(mlir::OpOperand &operand, mlir::Type type);

/// The most static type that covers both, which are refinements of `bound`.
mlir::Type joinTypes(mlir::Type lhs, mlir::Type rhs, mlir::Type bound);

/// Refines an op by its operands alone, and may replace it.
mlir::LogicalResult refineLocally(mlir::Operation *op);

} // namespace topos::refinement

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINEMENT_H
