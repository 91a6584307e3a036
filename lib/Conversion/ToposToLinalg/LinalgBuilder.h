//===- LinalgBuilder.h - The forms that topos ops lower to ------*- C++ -*-===//

#ifndef TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LINALGBUILDER_H
#define TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LINALGBUILDER_H

#include "Dialect/Transforms/Slices.h"
#include "topos/Dialect/Ops.h"

namespace topos::lowering {

/// The upstream type that stands for `type`.
mlir::Type lowerType(mlir::Type type);

/// The type in which values of `element` are computed and summed.
mlir::Type getComputeType(mlir::Type element);

inline mlir::arith::AtomicRMWKind getMaximumKind(mlir::Type element) {
  using Kind = mlir::arith::AtomicRMWKind;
  return element.isInteger() ? Kind::maxs : Kind::maximumf;
}

/// Builds linalg and tensor ops of static shape, each with a fresh destination.
class LinalgBuilder : public mlir::ImplicitLocOpBuilder {
public:
  LinalgBuilder(mlir::Operation *op, const mlir::OpBuilder &rewriter)
      : ImplicitLocOpBuilder(op->getLoc(), rewriter), op(op) {}

  /// The op that is being lowered, which still has its old types.
  mlir::Operation *const op;

  mlir::RankedTensorType getResultType(unsigned position = 0) const {
    return mlir::cast<mlir::RankedTensorType>(
        lowerType(op->getResult(position).getType()));
  }

  /// Builds a generic's yielded scalar, with this builder, from its arguments.
  using Body = llvm::function_ref<mlir::Value(mlir::ValueRange)>;

  /// A tensor, and the map through which a generic reads or writes it.
  struct Access {
    /// The identity map.
    Access(mlir::Value tensor);
    Access(mlir::Value tensor, mlir::AffineMap map)
        : tensor(tensor), map(map) {}

    mlir::Value tensor;
    mlir::AffineMap map;
  };

  // Scalars.
  mlir::Value constant(mlir::Type type, double value);
  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value index(int64_t value) { return integer(getIndexType(), value); }
  mlir::Value toIndex(mlir::Value integer);
  /// One cast of `arith`, or none. There is none between f16 and bf16.
  mlir::Value cast(mlir::Value value, mlir::Type type, bool isUnsigned = false);
  mlir::Value widen(mlir::Value value);
  mlir::Value add(mlir::Value lhs, mlir::Value rhs);

  // Tensors.
  mlir::Value fill(llvm::ArrayRef<int64_t> shape, mlir::Value scalar);
  /// A generic of parallel loops, one for each axis of `type`.
  mlir::Value map(mlir::RankedTensorType type, llvm::ArrayRef<Access> inputs,
                  Body body);
  /// A generic that updates `output`, whose element the body gets last.
  mlir::Value update(llvm::ArrayRef<Access> inputs, Access output,
                     llvm::ArrayRef<int64_t> reductionLoops, Body body);
  /// Rounds the elements of a tensor in the compute type to `element`.
  mlir::Value round(mlir::Value tensor, mlir::Type element);
  mlir::Value reshape(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  mlir::Value extractWindow(mlir::Value tensor, int64_t axis,
                            mlir::OpFoldResult start, int64_t length = 1);
  mlir::Value insertWindow(mlir::Value window, mlir::Value tensor, int64_t axis,
                           mlir::OpFoldResult start);

  /// Gives the op that defines `value` a unit attribute, for --topos-autodiff.
  mlir::Value mark(llvm::StringRef name, mlir::Value value) {
    value.getDefiningOp()->setDiscardableAttr(name, getUnitAttr());
    return value;
  }

  /// The identity map on `rank` loops, without its result `axis`.
  mlir::AffineMap getMapWithout(int64_t rank, int64_t axis) {
    return getMultiDimIdentityMap(rank).dropResult(axis);
  }

  /// Fails at run time, in the name of `op`, unless 0 <= `value` < `end`. The
  /// "{}" in `message` stands for the value.
  void checkBelow(mlir::Value value, int64_t end, const llvm::Twine &message);
};

} // namespace topos::lowering

#endif // TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LINALGBUILDER_H
