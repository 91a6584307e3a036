//===- Ranges.h - The values that an integer can take -----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_CHECKS_RANGES_H
#define TOPOS_LIB_CODEGEN_CHECKS_RANGES_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/DenseMap.h"

#include <cstdint>
#include <limits>

namespace topos::kernel {

/// Bounds on an integer, read as signed. Both are included.
struct Bounds {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();

  bool contains(int64_t value) const { return min <= value && value <= max; }
};

/// Interval arithmetic on demand, over a few ops that lead to a value. It takes
/// the ops before to have passed their run-time checks. What it remembers is
/// valid until an op is erased.
class Ranges {
public:
  /// For a tensor or vector, this bounds every element. It says nothing about
  /// an integer of more than 64 bits.
  Bounds get(mlir::OpFoldResult value);

  /// Whether the comparison holds on every run.
  bool proves(mlir::arith::CmpIPredicate predicate, mlir::OpFoldResult lhs,
              mlir::OpFoldResult rhs);

private:
  Bounds ofArgument(mlir::BlockArgument argument);
  Bounds ofCounter(mlir::OpFoldResult lower, mlir::OpFoldResult upper,
                   mlir::OpFoldResult step);
  Bounds ofResult(mlir::Operation *op);
  Bounds ofExpression(mlir::AffineExpr expression, unsigned numDims,
                      mlir::ValueRange operands);

  llvm::DenseMap<mlir::Value, Bounds> known;
  unsigned depth = 0;
};

/// Whether `op` is pure, or is a division whose divisor is never 0.
bool mayRunEarly(mlir::Operation *op);

/// The width of an integer or index type, or of its elements.
unsigned getIntegerWidth(mlir::Type type);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_CHECKS_RANGES_H
