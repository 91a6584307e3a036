//===- LinalgBuilder.h - The forms that topos ops lower to ------*- C++ -*-===//

#ifndef TOPOS_LIB_CONVERSION_LINALGBUILDER_H
#define TOPOS_LIB_CONVERSION_LINALGBUILDER_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

#include <cstdint>

namespace topos::lowering {

inline mlir::RankedTensorType getTensorType(mlir::Value tensor) {
  return mlir::cast<mlir::RankedTensorType>(tensor.getType());
}

/// The type in which values of `element` are computed and summed.
mlir::Type getComputeType(mlir::Type element);

/// Builds linalg and tensor ops of static shape, each with a fresh destination.
class LinalgBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Builds ahead of `op`, at its location.
  LinalgBuilder(mlir::Operation *op, bool widensLongScatters)
      : ImplicitLocOpBuilder(op->getLoc(), op),
        widensLongScatters(widensLongScatters) {}

  const bool widensLongScatters;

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
  mlir::Value castFloat(mlir::Value value, mlir::Type type);
  mlir::Value widen(mlir::Value value);
  mlir::Value add(mlir::Value lhs, mlir::Value rhs);

  // Tensors.
  mlir::Value fill(llvm::ArrayRef<int64_t> shape, mlir::Value scalar);
  /// A generic of parallel loops, one for each axis of `type`.
  mlir::Value map(mlir::RankedTensorType type, llvm::ArrayRef<Access> inputs,
                  Body body);
  /// A generic that updates `output`, whose element is the body's last
  /// argument.
  mlir::Value update(llvm::ArrayRef<Access> inputs, Access output,
                     llvm::ArrayRef<int64_t> reductionLoops, Body body);
  /// Rounds the elements of a tensor in the compute type to `element`.
  mlir::Value round(mlir::Value tensor, mlir::Type element);
  mlir::Value reshape(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  mlir::Value extractWindow(mlir::Value tensor, int64_t axis,
                            mlir::OpFoldResult start, int64_t length);
  mlir::Value insertWindow(mlir::Value window, mlir::Value tensor, int64_t axis,
                           mlir::OpFoldResult start);

  /// The identity map on `rank` loops, without its result `axis`.
  mlir::AffineMap getMapWithout(int64_t rank, int64_t axis) {
    return getMultiDimIdentityMap(rank).dropResult(axis);
  }

  /// Fails at run time, in the name of `op`, unless 0 <= `value` < `end`. The
  /// "{}" in `message` stands for the value.
  void checkBelow(mlir::Operation *op, mlir::Value value, int64_t end,
                  const llvm::Twine &message);
};

} // namespace topos::lowering

#endif // TOPOS_LIB_CONVERSION_LINALGBUILDER_H
