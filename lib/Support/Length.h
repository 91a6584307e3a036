//===- Length.h - Arithmetic on extents -------------------------*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_LENGTH_H
#define TOPOS_LIB_SUPPORT_LENGTH_H

#include "Support/Extents.h"

#include "mlir/IR/BuiltinTypes.h"

namespace topos {

/// An extent or a position, for code that serves static and dynamic shapes
/// alike. Arithmetic on static ones builds nothing.
///
/// One that is dynamic in a type stays so even if it is traced to a constant.
/// Only a run may find that it is 0, or does not fit.
class Length {
public:
  Length(int64_t value) : entry(value) {}
  /// That which `index` holds. Ops are built where `builder` then is.
  Length(mlir::OpBuilder &builder, mlir::Value index)
      : Length(builder, Extent::of(index), index.getLoc()) {}
  /// That of an axis of a ranked tensor.
  Length(mlir::OpBuilder &builder, mlir::Value tensor, int64_t axis);
  Length(mlir::OpBuilder &builder, Extent extent, mlir::Location loc)
      : builder(&builder), loc(loc), extent(extent) {}

  bool isStatic() const { return !builder; }
  /// As a type or an attribute has it: the number, or `ShapedType::kDynamic`.
  int64_t getEntry() const { return entry; }
  int64_t getStaticOr(int64_t other) const {
    return isStatic() ? entry : other;
  }
  /// Where a dynamic length comes from.
  const Extent &getExtent() const { return extent; }

  /// An index, which is a constant op if need be.
  mlir::Value materialize(mlir::OpBuilder &at, mlir::Location where) const;
  /// An attribute if it is static, and else an index.
  mlir::OpFoldResult getMixed(mlir::MLIRContext *context) const;

  /// Whether the two are known to be equal.
  friend bool operator==(const Length &a, const Length &b) {
    return a.entry == b.entry && a.extent == b.extent;
  }
  friend bool operator!=(const Length &a, const Length &b) { return !(a == b); }

  friend Length operator+(const Length &a, const Length &b);
  friend Length operator-(const Length &a, const Length &b);
  friend Length operator*(const Length &a, const Length &b);
  /// Rounds down. The divisor must be positive.
  friend Length operator/(const Length &a, int64_t divisor);
  Length atMost(const Length &other) const;
  Length atLeast(const Length &other) const;

private:
  template <typename Op>
  static Length combine(const Length &a, const Length &b);

  int64_t entry = mlir::ShapedType::kDynamic;
  mlir::OpBuilder *builder = nullptr;
  mlir::LocationAttr loc;
  Extent extent = {};
};

using Lengths = llvm::SmallVector<Length, 4>;

/// The shape of a ranked tensor.
Lengths getLengths(mlir::OpBuilder &builder, mlir::Value tensor);
Length getVolume(llvm::ArrayRef<Length> factors);
llvm::SmallVector<int64_t> getEntries(llvm::ArrayRef<Length> lengths);
/// An index for each of `lengths` that is dynamic.
llvm::SmallVector<mlir::Value> getDynamicSizes(llvm::ArrayRef<Length> lengths);

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_LENGTH_H
