//===- Arithmetic.h - The ops in which derivatives add up -------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_ARITHMETIC_H
#define TOPOS_AUTODIFF_ARITHMETIC_H

#include "mlir/IR/Builders.h"

namespace topos {

/// Returns the floats that `type` is made of: it is one, or a complex number or
/// a vector of them, or a tensor of any of those. Null for any other type.
mlir::FloatType getRealType(mlir::Type type);

/// Whether `type` holds floats of fewer than 32 bits, in which a sum stalls.
bool isNarrow(mlir::Type type);

/// Returns the type in which entries of `type`, which is made of floats, add
/// up: their own, but with at least the precision of f32.
mlir::Type getSumType(mlir::Type type);

/// Builds the constants and sums that a sweep needs, so that a derivative stays
/// in the dialects of its function. This base class uses arith and tensor ops.
class Arithmetic {
public:
  virtual ~Arithmetic() = default;

  /// Builds a value of `type`, which is made of floats, whose entries are all
  /// `value`. `extents` has one index per dynamic extent.
  virtual mlir::Value createSplat(mlir::OpBuilder &builder, mlir::Location loc,
                                  mlir::Type type, mlir::ValueRange extents,
                                  double value) const;

  /// Builds the sum of two values of one such type.
  virtual mlir::Value createAdd(mlir::OpBuilder &builder, mlir::Location loc,
                                mlir::Value lhs, mlir::Value rhs) const;

  /// Extends or truncates a value of such a type to entries of `element`.
  virtual mlir::Value createConvert(mlir::OpBuilder &builder,
                                    mlir::Location loc, mlir::Value value,
                                    mlir::Type element) const;

  /// Whether `op` only copies a part of its first operand, of any element type.
  virtual bool readsPart(mlir::Operation *op) const;

  /// Builds a constant with the type and extents of `like`, but no encoding.
  mlir::Value createSplatLike(mlir::OpBuilder &builder, mlir::Location loc,
                              mlir::Value like, double value) const;
  /// Builds the zero cotangent of `primal`, whose type may be any that has one.
  mlir::Value createZero(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::Value primal) const;
};

/// Picks the arithmetic for a block whose calls have been inlined.
using ArithmeticChooser = const Arithmetic &(*)(mlir::Block &);

/// Whether `block` has an op of that dialect, at any depth.
bool usesDialect(mlir::Block &block, llvm::StringRef name);

/// Picks linalg ops for a block that has some, and otherwise the base class.
const Arithmetic &chooseUpstreamArithmetic(mlir::Block &block);

} // namespace topos

#endif // TOPOS_AUTODIFF_ARITHMETIC_H
