//===- Volume.h - Products of extents ---------------------------*- C++ -*-===//

#ifndef TOPOS_LIB_SUPPORT_VOLUME_H
#define TOPOS_LIB_SUPPORT_VOLUME_H

#include "Support/Length.h"

namespace topos {

/// A product of extents, taken apart as far as its arithmetic is in sight.
/// Unlike a `Length`, it builds no op until it is asked to.
class Volume {
public:
  Volume(int64_t constant = 1) : constant(constant) {}
  explicit Volume(const Extent &extent);
  explicit Volume(llvm::ArrayRef<Length> lengths);
  /// The extent of one axis of a ranked tensor.
  Volume(mlir::Value tensor, int64_t axis);

  bool isStatic() const { return factors.empty(); }
  /// As a type has it.
  int64_t getEntry() const {
    return isStatic() ? constant : mlir::ShapedType::kDynamic;
  }
  llvm::ArrayRef<Extent> getFactors() const { return factors; }
  Length build(mlir::OpBuilder &builder, mlir::Location loc) const;

  /// Whether the two are known to be equal.
  bool operator==(const Volume &other) const;
  bool operator!=(const Volume &other) const { return !(*this == other); }
  Volume operator*(const Volume &other) const;
  /// The quotient, if `divisor` plainly divides this.
  std::optional<Volume> divide(const Volume &divisor) const;

private:
  int64_t constant = 1;
  llvm::SmallVector<Extent, 2> factors;
};

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_VOLUME_H
