//===- HloBuilder.h - Builds StableHLO without its library ------*- C++ -*-===//
//
// The ops are made by name, and their attributes from text. Those are opaque
// unless the host has registered the dialect, and print the same either way.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_CONVERSION_TOPOSTOSTABLEHLO_HLOBUILDER_H
#define TOPOS_LIB_CONVERSION_TOPOSTOSTABLEHLO_HLOBUILDER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace topos::hlo {

using Axes = llvm::SmallVector<int64_t>;

/// The tensor type that stands for `type`, or null if there is none. A scalar
/// has rank 0, an index is an i64, and a selection is its indices.
mlir::RankedTensorType convertType(mlir::Type type);

inline mlir::RankedTensorType getType(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType());
}
inline Axes getShape(mlir::Value value) {
  return Axes(getType(value).getShape());
}

/// The axes below `rank`, but for `left`.
Axes listAxes(int64_t rank, int64_t left = -1);

class HloBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Attributes = llvm::ArrayRef<mlir::NamedAttribute>;

  /// A `name` with no dialect is one of StableHLO.
  mlir::Operation *createOp(llvm::StringRef name, mlir::TypeRange types,
                            mlir::ValueRange operands,
                            Attributes attributes = {}, unsigned regions = 0);
  mlir::Value op(llvm::StringRef name, mlir::Type type,
                 mlir::ValueRange operands, Attributes attributes = {}) {
    return createOp(name, type, operands, attributes)->getResult(0);
  }
  /// An op whose result has the type of its last operand.
  mlir::Value map(llvm::StringRef name, mlir::ValueRange operands) {
    return op(name, operands.back().getType(), operands);
  }
  /// Gives `region` a block that returns what `body` does.
  void fill(mlir::Region &region, mlir::TypeRange arguments,
            llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::ValueRange)>
                body);

  mlir::NamedAttribute list(llvm::StringRef name,
                            llvm::ArrayRef<int64_t> numbers);
  mlir::NamedAttribute parse(llvm::StringRef name, const llvm::Twine &text);

  mlir::Value constant(mlir::DenseElementsAttr value);
  mlir::Value splat(mlir::RankedTensorType type, mlir::Attribute element);
  /// A whole number, or any for a type of floats.
  mlir::Value integer(mlir::RankedTensorType type, int64_t number);
  mlir::Value real(mlir::RankedTensorType type, double number);
  mlir::Value iota(mlir::RankedTensorType type, int64_t axis);

  /// `direction` is one of EQ, NE, LT, LE, GT and GE.
  mlir::Value compare(llvm::StringRef direction, mlir::Value a, mlir::Value b);
  mlir::Value select(mlir::Value mask, mlir::Value onTrue,
                     mlir::Value onFalse) {
    return map("select", {mask, onTrue, onFalse});
  }
  mlir::Value isNonzero(mlir::Value x);
  /// The "maximum" or the "minimum". By default XLA would drop a NaN.
  mlir::Value extremum(llvm::StringRef name, mlir::Value a, mlir::Value b);
  /// As `topos.convert` does.
  mlir::Value convert(mlir::Value x, mlir::Type element);
  /// Makes a 16-bit float an f32.
  mlir::Value widen(mlir::Value x);

  mlir::Value reshape(mlir::Value x, llvm::ArrayRef<int64_t> shape);
  /// Axis i of `x` becomes `axes[i]` of `shape`.
  mlir::Value broadcast(mlir::Value x, llvm::ArrayRef<int64_t> shape,
                        llvm::ArrayRef<int64_t> axes);
  mlir::Value slice(mlir::Value x, int64_t axis, int64_t start, int64_t count,
                    int64_t step = 1);
  /// The transpose of a slice of an axis of `extent`.
  mlir::Value pad(mlir::Value x, int64_t axis, int64_t start, int64_t extent,
                  int64_t step = 1);
  mlir::Value concatenate(mlir::ValueRange parts, int64_t axis);
  mlir::Value readAt(mlir::Value x, mlir::ValueRange starts,
                     llvm::ArrayRef<int64_t> sizes);
  mlir::Value writeAt(mlir::Value x, mlir::Value update,
                      mlir::ValueRange starts);

  /// Gives `region` the op `combiner` on two scalars.
  void fillWithCombiner(mlir::Region &region, llvm::StringRef combiner,
                        mlir::Type element);
  /// `combiner` is add, or, maximum or minimum. The last two may drop a NaN.
  mlir::Value reduce(llvm::StringRef combiner, mlir::Value x,
                     llvm::ArrayRef<int64_t> axes);
};

} // namespace topos::hlo

#endif // TOPOS_LIB_CONVERSION_TOPOSTOSTABLEHLO_HLOBUILDER_H
