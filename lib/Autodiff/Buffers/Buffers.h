//===- Buffers.h - Turning buffers into tensors -----------------*- C++ -*-===//
//
// No rule knows a memref. Before a sweep, the contents of each buffer become a
// tensor instead: a load is an extract, a store is an insert, and loops carry
// what they write. An overwritten value is then an ordinary residual.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_AUTODIFF_BUFFERS_BUFFERS_H
#define TOPOS_AUTODIFF_BUFFERS_BUFFERS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"

#include <optional>

namespace topos {

class Activity;

/// The type of the tensor that holds the contents of a buffer of `type`, or
/// null if `type` is no ranked memref, or no tensor can hold its entries.
mlir::RankedTensorType getContentsType(mlir::Type type);

/// Whether `type` is a buffer whose contents can carry a derivative.
bool isFloatingBuffer(mlir::Type type);

/// Builds a row-major copy of `buffer`.
mlir::Value copyBuffer(mlir::OpBuilder &builder, mlir::Location loc,
                       mlir::Value buffer, mlir::Attribute memorySpace = {});

/// Builds a tensor of what `buffer` holds now. Unless it is a `snapshot`, the
/// buffer must not be written while the tensor is in use.
mlir::Value readBuffer(mlir::OpBuilder &builder, mlir::Location loc,
                       mlir::Value buffer, bool snapshot);
void writeBuffer(mlir::OpBuilder &builder, mlir::Location loc,
                 mlir::Value tensor, mlir::Value buffer);

/// A buffer that the caller of a function can see.
struct OuterBuffer {
  /// An argument of the function, or a global.
  mlir::Value buffer;
  /// Its contents on entry, or null if it stays in memory.
  mlir::Value initial;
  /// Its contents on exit, if it is promoted and written.
  mlir::Value final;
  bool isWritten;
};

struct PromotedFunction {
  llvm::SmallVector<OuterBuffer> outer;
  /// What the function returns, with the contents in place of each buffer.
  llvm::SmallVector<mlir::Value> results;
};

/// Promotes the buffers in the body of a function, whose calls are inlined and
/// whose control flow is structured. The outer ones are read on entry and
/// written on exit. Reports an error if one of the `required` arguments or
/// returned values has to stay in memory.
mlir::FailureOr<PromotedFunction>
promoteBuffersOfFunction(mlir::Block &body,
                         llvm::ArrayRef<unsigned> requiredArguments,
                         llvm::ArrayRef<unsigned> requiredResults);

/// Promotes those buffers that `block` makes itself.
void promoteLocalBuffers(mlir::Block &block);

/// A reverse sweep reads values after the whole block has run. So this copies
/// each buffer that changes under its tensor, and reports one that changes
/// under a custom rule.
mlir::LogicalResult protectFromLaterWrites(mlir::Block &block,
                                           const Activity &activity);

/// Begins an error at the op, if there is one, that keeps a buffer of `user` in
/// memory. `user` lies in `block`.
std::optional<mlir::InFlightDiagnostic>
explainUnpromoted(mlir::Block &block, mlir::Operation *user);

} // namespace topos

#endif // TOPOS_AUTODIFF_BUFFERS_BUFFERS_H
