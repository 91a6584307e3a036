//===- Parts.h - Parts of tensors, and where they come from -----*- C++ -*-===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_HOISTSLICES_PARTS_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_HOISTSLICES_PARTS_H

#include "Support/Volume.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dominance.h"

#include <cstdint>

namespace topos {

/// The entries of an axis whose index, modulo `period`, is one of the `length`
/// from `start`. The extent is `repeats` periods. There are several where a
/// reshape has merged axes: a token of each sequence is every 128th row.
struct Stripe {
  Volume repeats, period;
  int64_t start = 0, length = 1;

  bool isWhole() const { return period == length; }
  bool isStatic() const { return repeats.isStatic() && period.isStatic(); }
};

/// A stripe per axis of a tensor. With the other entries left out, its elements
/// are a tensor of the same rank.
using Part = llvm::SmallVector<Stripe, 0>;

/// All of `value`, which may be of any type.
Part getWhole(mlir::Value value);
bool isWhole(const Part &part);

/// Widens `part` until it covers `other` too.
void cover(Part &part, const Part &other);

/// The type of `part` of a tensor of type `whole`.
mlir::RankedTensorType getPartType(mlir::Type whole, const Part &part);

/// Takes `wanted` from `value`, which is the part `held` of the same tensor.
mlir::Value cut(mlir::OpBuilder &b, mlir::Location loc, mlir::Value value,
                const Part &held, const Part &wanted);

/// Whether `op` only computes a ranked tensor, fails at most on its extents,
/// and has operands that `cut` takes. The functions below are for such ops.
bool isPlain(mlir::Operation *op);

/// The part of each operand from which `op` computes `part` of its result. That
/// is made whole along each axis where `op` cannot compute less.
llvm::SmallVector<Part> findSources(mlir::Operation *op, Part &part);

/// Whether `stripe` may be taken of `axis` of `result` where that is made.
bool fits(mlir::OpResult result, int64_t axis, const Stripe &stripe,
          const mlir::DominanceInfo &dominance);

/// Checks the extents that the op of `result` no longer sees once it gives
/// `part`. Nothing may have shrunk yet.
void keepChecks(mlir::OpResult result, const Part &part);

/// Makes `op`, whose operands have been cut to `sources`, give just `part`.
void shrink(mlir::Operation *op, const Part &part,
            llvm::ArrayRef<Part> sources);

} // namespace topos

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_HOISTSLICES_PARTS_H
