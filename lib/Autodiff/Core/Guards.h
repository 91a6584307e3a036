//===- Guards.h - Zeros that outlast an infinite factor ---------*- C++ -*-===//
//
// A finite function may pass through an infinity, as 1 / (1 + exp(-x)) does, or
// compute a NaN that a select then drops. The chain rule multiplies that by
// zero. A guard replaces the product by 0 only where it has come out wrong, so
// every other product keeps its bits. It keeps its own derivative too, which a
// test of the factor alone would lose wherever the factor happens to be 0.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_AUTODIFF_CORE_GUARDS_H
#define TOPOS_AUTODIFF_CORE_GUARDS_H

#include "Autodiff/Core/ArithTerm.h"
#include "Autodiff/Rules/Topos/ToposTerm.h"

#include <cstdint>

namespace topos {

/// What is known of a factor, which decides whether its product needs a guard.
enum class FactorRange : std::uint8_t {
  Any,
  Finite,
  /// Finite and not zero.
  Regular,
};

/// Returns what the ops that define `value` show of all of its entries.
FactorRange getRange(mlir::Value value);

/// Marks, while a linalg body is differentiated, the product of a contraction.
/// That gets no guard, so that its derivative is a contraction too.
inline constexpr llvm::StringLiteral kContractedMark = "topos.contracted";

/// Returns the range to assume for a factor of the product `op`.
inline FactorRange getRangeOfFactor(mlir::Operation *op, unsigned position) {
  return op->hasAttr(kContractedMark) ? FactorRange::Regular
                                      : getRange(op->getOperand(position));
}

/// Returns `product`, or 0 where it is NaN although its factor `g` is 0.
ArithTerm guardCotangent(ArithTerm product, ArithTerm g);
ToposTerm guardCotangent(ToposTerm product, ToposTerm g);

/// Returns `product`, or 0 where it is not finite although a factor is 0. A
/// tangent meets the factors of a path in the other order than a cotangent, so
/// it may overflow before it reaches the zero.
ArithTerm guardTangent(ArithTerm product, ArithTerm t, ArithTerm partial);
ToposTerm guardTangent(ToposTerm product, ToposTerm t, ToposTerm partial);

} // namespace topos

#endif // TOPOS_AUTODIFF_CORE_GUARDS_H
