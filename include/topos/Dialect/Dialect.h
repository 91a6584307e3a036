//===- Dialect.h - The topos dialect and its type ---------------*- C++ -*-===//

#ifndef TOPOS_DIALECT_DIALECT_H
#define TOPOS_DIALECT_DIALECT_H

#include "topos/Support/AttributeNames.h"

#include "mlir/IR/Dialect.h"
#include "mlir/IR/Types.h"

#include <cstdint>

#include "topos/Dialect/Dialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "topos/Dialect/Types.h.inc"

namespace topos {

/// The highest rank that a topos op takes or gives.
inline constexpr int64_t kMaxRank = 16;

/// The type that says all that `lhs` and `rhs` say about a value, or null if
/// they contradict each other. Only tensors and selections can differ and meet.
mlir::Type meetTypes(mlir::Type lhs, mlir::Type rhs);

/// Whether `type` leaves no rank or extent open.
bool isStaticType(mlir::Type type);
/// Whether that holds for all operands and results of `op`, and it is given no
/// size at run time.
bool hasStaticTypes(mlir::Operation *op);

} // namespace topos

#endif // TOPOS_DIALECT_DIALECT_H
