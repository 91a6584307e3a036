//===- Rules.h - Batching rules written as functions ------------*- C++ -*-===//

#ifndef TOPOS_LIB_BATCHING_RULES_H
#define TOPOS_LIB_BATCHING_RULES_H

#include "Dialect/Transforms/Expr.h"
#include "topos/Batching/Batcher.h"

namespace topos::batching {

template <typename Op, auto kRule>
struct Model : BatchableOpInterface::ExternalModel<Model<Op, kRule>, Op> {
  mlir::LogicalResult batch(mlir::Operation *op, Batcher &batcher) const {
    return kRule(mlir::cast<Op>(op), batcher);
  }
};

/// Gives each of `Ops` the rule `kRule(op, batcher)`.
template <auto kRule, typename... Ops>
void attach(mlir::MLIRContext &context) {
  (Ops::template attachInterface<Model<Ops, kRule>>(context), ...);
}

inline Expr wrap(const Batcher &batcher, mlir::Value value) {
  return {batcher.getBuilder(), batcher.getBuilder().getLoc(), value};
}

/// The number of entries.
inline Length getSize(const Batcher &batcher) {
  if (mlir::ShapedType::isStatic(batcher.getSize()))
    return batcher.getSize();
  return {batcher.getBuilder(), batcher.getFirstBatch(), 0};
}

/// An extent of the original code, which the entries must share.
Length translate(const Batcher &batcher, const Extent &original);
/// That of an axis of an original tensor or selection.
Length getExtent(const Batcher &batcher, mlir::Value original, int64_t axis);
/// The shape of a batch of `original`, which need not have been set.
Lengths getBatchShape(const Batcher &batcher, mlir::Value original);

/// The operands of `op`, and what its regions use from outside.
llvm::SetVector<mlir::Value> getUsedValues(mlir::Operation *op);

/// The rules that follow from an op's traits and interfaces.
mlir::LogicalResult batchByTraits(mlir::Operation *op, Batcher &batcher);

void attachControlFlowRules(mlir::MLIRContext &context);
void attachFuncRules(mlir::MLIRContext &context);
void attachTensorRules(mlir::MLIRContext &context);
void attachToposRules(mlir::MLIRContext &context);

} // namespace topos::batching

#endif // TOPOS_LIB_BATCHING_RULES_H
