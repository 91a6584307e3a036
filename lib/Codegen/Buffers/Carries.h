//===- Carries.h - Buffers that pass through control flow -------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_CARRIES_H
#define TOPOS_LIB_CODEGEN_BUFFERS_CARRIES_H

#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"

namespace topos::kernel {

/// The steps around bufferization by which the loops and branches of a function
/// update their tensors in place.
class Carries {
public:
  /// Comes before the analysis.
  explicit Carries(mlir::Operation *function);

  /// Inserts the copies that `analysis` asks for, and those that it overlooks.
  mlir::LogicalResult
  insertCopies(const mlir::bufferization::OneShotAnalysisState &analysis,
               const mlir::bufferization::BufferizationState &state);

  /// Comes after bufferization. Keeps each carried buffer in one place where it
  /// can, so that no trip allocates.
  void pin();

private:
  mlir::Operation *function;
  /// Whether an `scf.while` came with buffers, whose identity has to be kept.
  bool whileCarriesBuffers = false;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_CARRIES_H
