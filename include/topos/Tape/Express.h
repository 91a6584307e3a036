//===- Express.h - The two readings of an op --------------------*- C++ -*-===//
//
// `express` computes an op and `vjp` applies its reverse rule, each on host
// tensors or on a tape. A new interpretation of a graph is a walk over these.
//
// They take any op that `Recorder::isPlain`. On the host, a selection is a
// tensor of i64 indices.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_TAPE_EXPRESS_H
#define TOPOS_TAPE_EXPRESS_H

#include "topos/Tape/Tape.h"

#include <optional>
#include <vector>

namespace topos {

/// Evaluates `op` on one tensor per operand, into a new tensor.
llvm::Expected<Tensor> express(mlir::Operation *op,
                               llvm::ArrayRef<Tensor> operands);

/// Records `op`, which may belong to any tape or context, again on `operands`.
TapeValue express(mlir::Operation *op, Tape tape,
                  llvm::ArrayRef<TapeValue> operands);

/// Evaluates the cotangent of each operand of `op`, given that of its result.
/// An operand that is data, such as a mask or a selection, has none.
llvm::Expected<std::vector<std::optional<Tensor>>>
vjp(mlir::Operation *op, llvm::ArrayRef<Tensor> operands, const Tensor &seed);

/// Records the same for the op that made `result`.
llvm::Expected<std::vector<std::optional<TapeValue>>>
vjp(const TapeValue &result, const TapeValue &seed);

} // namespace topos

#endif // TOPOS_TAPE_EXPRESS_H
