//===- Indices.h - Arithmetic on indices ------------------------*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_LOOPS_INDICES_H
#define TOPOS_AUTODIFF_LOOPS_INDICES_H

#include "mlir/IR/Builders.h"

namespace topos {

/// Builds arithmetic on indices, which wraps at 64 bits. It works out constant
/// results and drops neutral operands by itself, and runs no op's folder.
class Indices {
public:
  using Index = mlir::OpFoldResult;

  Indices(mlir::OpBuilder &builder, mlir::Location loc)
      : builder(builder), loc(loc) {}

  mlir::Value constant(int64_t value) const;
  mlir::Value get(Index a) const;
  /// Extends an integer of up to 64 bits.
  mlir::Value cast(mlir::Value integer, bool isUnsigned) const;

  mlir::Value add(Index a, Index b) const;
  mlir::Value sub(Index a, Index b) const;
  mlir::Value mul(Index a, Index b) const;
  mlir::Value max(Index a, Index b, bool isUnsigned) const;
  mlir::Value min(Index a, Index b, bool isUnsigned) const;

  /// These take their operands as unsigned. `b` must not be 0.
  mlir::Value div(Index a, Index b) const;
  mlir::Value ceilDiv(Index a, Index b) const;

  /// About the square root of `n`, and at least 1.
  mlir::Value root(mlir::Value n) const;
  /// The position of the highest set bit of `n`, which must not be 0.
  mlir::Value log2(mlir::Value n) const;
  /// How many bits of `n` are set.
  mlir::Value countBits(mlir::Value n) const;

private:
  template <typename Op, typename Function>
  mlir::Value apply(Index a, Index b, Function evaluate) const;

  mlir::OpBuilder &builder;
  mlir::Location loc;
};

} // namespace topos

#endif // TOPOS_AUTODIFF_LOOPS_INDICES_H
