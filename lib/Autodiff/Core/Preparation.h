//===- Preparation.h - What happens to a block before a sweep ---*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_CORE_PREPARATION_H
#define TOPOS_AUTODIFF_CORE_PREPARATION_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/SymbolTable.h"

#include <string>

namespace topos {

/// Follows values through replacements, by being a user of them.
class TrackedValues {
public:
  TrackedValues(mlir::Block &block, mlir::ValueRange values) {
    mlir::OpBuilder detached(block.getParentOp()->getContext());
    user = mlir::UnrealizedConversionCastOp::create(
        detached, detached.getUnknownLoc(), mlir::TypeRange(), values);
  }

  mlir::ValueRange get() const { return user.get().getInputs(); }

private:
  mlir::OwningOpRef<mlir::UnrealizedConversionCastOp> user;
};

/// Inlines the calls in `block`, and turns its branches and affine ops into
/// ops of the scf dialect.
mlir::LogicalResult structure(mlir::Block &block,
                              mlir::SymbolTableCollection &symbolTables);

/// Lifts the branches of each `scf.execute_region` in `block`.
mlir::LogicalResult liftBranches(mlir::Block &block);

/// Whether a memref stands in the way of a derivative from `wrt` to `outputs`.
bool passesThroughMemory(mlir::Block &block, mlir::ValueRange wrt,
                         mlir::ValueRange outputs);

/// Says how to get past `op`, which has no derivative rule.
std::string adviseOnMissingRule(mlir::Operation *op);

} // namespace topos

#endif // TOPOS_AUTODIFF_CORE_PREPARATION_H
