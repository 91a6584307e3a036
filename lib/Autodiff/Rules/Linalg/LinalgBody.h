//===- LinalgBody.h - How a structured op updates its outputs ---*- C++ -*-===//

#ifndef TOPOS_AUTODIFF_RULES_LINALG_LINALGBODY_H
#define TOPOS_AUTODIFF_RULES_LINALG_LINALGBODY_H

#include "Autodiff/Loops/Iteration.h"
#include "topos/Autodiff/Sweeps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <cstdint>

namespace topos {

/// What the points of the iteration space do to an entry of an output.
enum class Update : std::uint8_t {
  /// At most one point writes it.
  Write,
  /// Each point adds a term that depends on no accumulator.
  Sum,
  /// Each point offers such a term, and the largest or smallest is kept.
  Extremum,
  /// Anything else, in which the order of the points matters to a derivative.
  Sequential,
};

struct Output {
  mlir::OpOperand *init = nullptr;
  mlir::Value result;
  mlir::AffineMap map;
  Update update = Update::Sequential;
  /// The value of the body to differentiate: what an `Extremum` is offered, and
  /// otherwise what is yielded.
  mlir::Value term;
  /// For an `Extremum`: whether the initial value `onlyLoses`.
  bool startsAtIdentity = false;
};

/// Something that the body depends on: an operand, or else a captured value.
struct Source {
  mlir::Value value;
  mlir::OpOperand *operand = nullptr;
};

/// A structured op on tensors, with one `Output` per result.
struct LinalgBody {
  explicit LinalgBody(mlir::linalg::LinalgOp op);

  /// The argument of the body for `operand`, or null if the op gives it none.
  mlir::BlockArgument getArgument(mlir::OpOperand &operand) const;

  /// Whether `nested` multiplies two entries of inputs for a reduction to add.
  bool isContracted(mlir::Operation *nested) const;

  /// Returns the active sources. An accumulator is not one.
  llvm::SmallVector<Source> getSources(const Activity &activity) const;

  /// Returns the values of the body whose contents its derivative needs.
  llvm::DenseSet<mlir::Value> findReads(const Activity &activity) const;

  mutable mlir::linalg::LinalgOp op;
  IterationSpace space;
  llvm::SmallVector<Output, 1> outputs;
};

/// The two rules of a structured op that has no active `Sequential` output.
mlir::LogicalResult pullBackThrough(const LinalgBody &body,
                                    ReverseSweep &sweep);
mlir::LogicalResult pushForwardThrough(const LinalgBody &body,
                                       ForwardSweep &sweep);

/// Takes the result of `Iteration::finishAdding` on fresh zeros. If its map has
/// windows, replaces it by convolutions whose maps have none.
mlir::Value gatherOverWindows(mlir::OpBuilder &builder, mlir::Value scattered);

/// Attaches the rules of `linalg.pack` and `linalg.unpack`.
void attachPackingRules(mlir::MLIRContext &context);

} // namespace topos

#endif // TOPOS_AUTODIFF_RULES_LINALG_LINALGBODY_H
