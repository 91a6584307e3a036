//===- AttributeNames.h - The `topos.` attributes ---------------*- C++ -*-===//
//
// The dialect defines these for the ops of other dialects. They stand apart so
// that layers which know no topos op can read them.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_SUPPORT_ATTRIBUTENAMES_H
#define TOPOS_SUPPORT_ATTRIBUTENAMES_H

#include "llvm/ADT/StringRef.h"

namespace topos::attr {
inline constexpr llvm::StringLiteral kParameter = "topos.parameter";
inline constexpr llvm::StringLiteral kFrozen = "topos.frozen";
inline constexpr llvm::StringLiteral kState = "topos.state";
inline constexpr llvm::StringLiteral kExtents = "topos.extents";
inline constexpr llvm::StringLiteral kInPlace = "topos.in_place";
inline constexpr llvm::StringLiteral kUnreached = "topos.unreached";
inline constexpr llvm::StringLiteral kTripCycles = "topos.trip_cycles";
inline constexpr llvm::StringLiteral kCheckpoint = "topos.checkpoint";
inline constexpr llvm::StringLiteral kCustomVjp = "topos.custom_vjp";
inline constexpr llvm::StringLiteral kDetached = "topos.detached";
inline constexpr llvm::StringLiteral kFirstWins = "topos.first_wins";
/// On the product of a contraction, only while its body is differentiated.
inline constexpr llvm::StringLiteral kContracted = "topos.contracted";
} // namespace topos::attr

#endif // TOPOS_SUPPORT_ATTRIBUTENAMES_H
