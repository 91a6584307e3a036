//===- Models.h - Kinds of rule that many ops share -------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_MODELS_H
#define TOPOS_AUTODIFF_MODELS_H

#include "topos/Autodiff/Interfaces.h"
#include "topos/Autodiff/Sweeps.h"

#include "mlir/IR/DialectRegistry.h"

namespace topos {

/// The base of every model; Interfaces.td lists the methods to define. An op
/// that is never active as it stands needs no `reverse` and `forward`.
template <typename Model, typename Op>
struct Rule : DifferentiableOpInterface::ExternalModel<Model, Op> {
  /// A method may take this in place of its `Operation *`.
  struct Self : Op {
    Self(mlir::Operation *op) : Op(op) {}
  };

  static void attach(mlir::MLIRContext &context) {
    Op::template attachInterface<Model>(context);
  }

  mlir::LogicalResult reverse(mlir::Operation *op, ReverseSweep &) const {
    return op->emitOpError("has no reverse rule");
  }
  mlir::LogicalResult forward(mlir::Operation *op, ForwardSweep &) const {
    return op->emitOpError("has no forward rule");
  }
};

/// Call this, or the next, in an extension of the ops' dialect.
template <typename... Models>
void attachRules(mlir::MLIRContext &context) {
  (Models::attach(context), ...);
}

template <template <typename> typename Model, typename... Ops>
void attachToEach(mlir::MLIRContext &context) {
  attachRules<Model<Ops>...>(context);
}

/// For an op whose derivative is zero wherever it exists.
template <typename Op>
struct ZeroRule : Rule<ZeroRule<Op>, Op> {
  void describeFlow(mlir::Operation *, Flow &) const {}
};

/// For an op that reinterprets bits, which could hide a derivative in integers.
template <typename Op>
struct BitcastRule : Rule<BitcastRule<Op>, Op> {
  void describeFlow(mlir::Operation *op, Flow &flow) const {
    flow.connect(op->getOperands(), op->getResults());
  }
  llvm::StringRef getObstacle(mlir::Operation *) const {
    return "it reinterprets bits that later become a float again";
  }
};

/// For an op that `Replace` rewrites into ops that have rules.
template <typename Op, void (*Replace)(Op, mlir::RewriterBase &)>
struct CompositeRule : Rule<CompositeRule<Op, Replace>, Op> {
  bool needsDecomposition(mlir::Operation *, const Activity &) const {
    return true;
  }
  void decompose(mlir::Operation *op, mlir::RewriterBase &rewriter) const {
    Replace(mlir::cast<Op>(op), rewriter);
  }
};

/// Applies `op` to the tangents of its floating operands.
void pushThroughLinearOp(mlir::Operation *op, ForwardSweep &sweep);

/// For an op that is linear in its floating operands taken together. Its other
/// operands say where entries go, and are its read set. `Model` adds `reverse`.
template <typename Model, typename Op>
struct LinearRule : Rule<Model, Op> {
  mlir::LogicalResult forward(mlir::Operation *op, ForwardSweep &sweep) const {
    pushThroughLinearOp(op, sweep);
    return mlir::success();
  }
  void getReads(mlir::Operation *op, const Activity &,
                llvm::SmallVectorImpl<mlir::Value> &reads) const {
    for (mlir::Value operand : op->getOperands())
      if (!getCotangentType(operand.getType()))
        reads.push_back(operand);
  }
};

/// Returns the cotangent of the one result of `op`.
inline mlir::Value getSeed(mlir::Operation *op, const ReverseSweep &sweep) {
  return sweep.getCotangent(op->getResult(0));
}

/// Casts `value` to its type without an encoding, which derivatives never have.
mlir::Value dropEncoding(Sweep &sweep, mlir::Value value);

/// Whether the types differ at most in what they say about tensors' shapes.
bool canCast(mlir::TypeRange from, mlir::TypeRange to);
/// Casts those of `values` that are neither null nor of their type already.
llvm::SmallVector<mlir::Value> castAll(mlir::OpBuilder &builder,
                                       mlir::Location loc,
                                       llvm::SmallVector<mlir::Value> values,
                                       mlir::TypeRange types);

/// Whether `root`, or an op below it, takes a value for which `test` holds.
bool usesAny(mlir::Operation *root, llvm::function_ref<bool(mlir::Value)> test);

/// Running such code again later need not give the same values.
inline bool usesMemory(mlir::Operation *root) {
  return usesAny(root, llvm::IsaPred<mlir::TypedValue<mlir::BaseMemRefType>>);
}

} // namespace topos

#endif // TOPOS_AUTODIFF_MODELS_H
