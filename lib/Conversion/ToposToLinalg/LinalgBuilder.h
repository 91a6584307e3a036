//===- LinalgBuilder.h - The forms that topos ops lower to ------*- C++ -*-===//

#ifndef TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LINALGBUILDER_H
#define TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LINALGBUILDER_H

#include "Dialect/IR/ShapeFormulas.h"
#include "Dialect/Transforms/Slices.h"
#include "topos/Dialect/Ops.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"

namespace topos::lowering {

/// The upstream type that stands for `type`.
mlir::Type lowerType(mlir::Type type);

/// The type in which values of `element` are computed and summed.
mlir::Type getComputeType(mlir::Type element);

inline mlir::arith::AtomicRMWKind getMaximumKind(mlir::Type element) {
  using Kind = mlir::arith::AtomicRMWKind;
  return element.isInteger() ? Kind::maxs : Kind::maximumf;
}

/// Builds linalg and tensor ops, each with a fresh destination.
class LinalgBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Starts with the checks of the extents that `op` is given.
  LinalgBuilder(mlir::Operation *op, mlir::ValueRange operands,
                mlir::ConversionPatternRewriter &rewriter);
  LinalgBuilder(const LinalgBuilder &) = delete;

  /// The op that is being lowered, which still has its old types.
  mlir::Operation *const op;

  /// That of a converted operand, or of a tensor that has been built.
  Lengths getShape(mlir::Value tensor);
  Length getExtent(mlir::Value tensor, int64_t axis) {
    return getShape(tensor)[axis];
  }
  const Lengths &getResultShape(unsigned position = 0) const {
    return resultShapes[position];
  }
  mlir::Type getResultElement() const {
    return mlir::getElementTypeOrSelf(lowerType(op->getResult(0).getType()));
  }
  /// An attribute's `entry`, which if it is dynamic is the op's first size.
  Length getFirstSize(int64_t entry);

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
  mlir::Value index(const Length &value) {
    return value.materialize(*this, getLoc());
  }
  mlir::Value toIndex(mlir::Value integer);
  /// One cast of `arith`, or none. There is none between f16 and bf16.
  mlir::Value cast(mlir::Value value, mlir::Type type, bool isUnsigned = false);
  mlir::Value widen(mlir::Value value);
  mlir::Value add(mlir::Value lhs, mlir::Value rhs);

  // Tensors.
  mlir::Value empty(llvm::ArrayRef<Length> shape, mlir::Type element);
  mlir::Value fill(llvm::ArrayRef<Length> shape, mlir::Value scalar);
  /// A generic of parallel loops, one for each axis of `shape`.
  mlir::Value map(llvm::ArrayRef<Length> shape, mlir::Type element,
                  llvm::ArrayRef<Access> inputs, Body body);
  /// One that gives the op's result.
  mlir::Value map(llvm::ArrayRef<Access> inputs, Body body) {
    return map(getResultShape(), getResultElement(), inputs, body);
  }
  /// A generic that updates `output`, whose element the body gets last.
  mlir::Value update(llvm::ArrayRef<Access> inputs, Access output,
                     llvm::ArrayRef<int64_t> reductionLoops, Body body);
  /// Rounds the elements of a tensor in the compute type to `element`.
  mlir::Value round(mlir::Value tensor, mlir::Type element);
  /// Checks the volume, unless that is plainly the same.
  mlir::Value reshape(mlir::Value tensor, llvm::ArrayRef<Length> shape);
  /// A `tensor.cast` to the extents `entries`, or nothing.
  mlir::Value recast(mlir::Value tensor, llvm::ArrayRef<int64_t> entries);
  mlir::Value extractWindow(mlir::Value tensor, int64_t axis,
                            mlir::OpFoldResult start, const Length &length = 1);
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

  /// Fails at run time, in the name of `op`, unless the comparison holds. The
  /// "{}" and the `kRightSide` in `message` stand for its two sides.
  void check(mlir::arith::CmpIPredicate predicate, mlir::Value lhs,
             mlir::Value rhs, const llvm::Twine &message);
  void check(mlir::Value holds, const llvm::Twine &message);

private:
  /// `extent` is from the old IR, in which more extents are plainly equal.
  Length adopt(const Extent &extent);
  Length evaluate(mlir::AffineExpr formula);
  void checkRequirement(const ShapeFormulas::Requirement &requirement);

  mlir::ValueRange operands;
  mlir::ConversionPatternRewriter &rewriter;
  llvm::SmallVector<Lengths, 1> resultShapes;
};

} // namespace topos::lowering

#endif // TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LINALGBUILDER_H
