//===- Shapes.h - The extents of the tensors that nests write ---*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_SHAPES_H
#define TOPOS_LIB_CODEGEN_IR_SHAPES_H

#include "Codegen/Sizes/Size.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace topos::kernel {

/// The extents of `tensor`, if they are static or if nests have built it from a
/// `tensor.empty`.
std::optional<Sizes> findShape(mlir::Value tensor);

/// The product of those.
std::optional<Size> countElements(mlir::Value tensor);

bool hasStaticShape(mlir::Value shaped);

/// Whether `carried`, a tensor or a buffer of `loop`, has the same shape on
/// every trip.
bool keepsShape(mlir::scf::ForOp loop, mlir::BlockArgument carried);

/// The size of `tensor`, which is an estimate unless that is static.
int64_t countBytes(mlir::Value tensor);

/// `type` may leave open an extent that `shape` knows.
mlir::Value createEmpty(mlir::OpBuilder &builder, mlir::Location loc,
                        mlir::Type type, llvm::ArrayRef<Size> shape);

/// A new tensor like `tensor`, whose shape `findShape` must know.
mlir::Value createEmptyLike(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value tensor);

/// The type of a tensor of `shape`.
mlir::Type getTensorType(llvm::ArrayRef<Size> shape, mlir::Type element);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_SHAPES_H
