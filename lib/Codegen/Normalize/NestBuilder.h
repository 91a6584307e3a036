//===- NestBuilder.h - Builds the nest that replaces one op -----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_NORMALIZE_NESTBUILDER_H
#define TOPOS_LIB_CODEGEN_NORMALIZE_NESTBUILDER_H

#include "Codegen/IR/Nest.h"
#include "Codegen/Normalize/Symbols.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace topos::kernel {

bool isSupportedScalar(mlir::Type type);
/// Whether a nest can address `value`.
bool isAddressable(mlir::Value value);
/// Whether a nest can have these loops.
bool isLoopSpace(llvm::ArrayRef<Size> extents);

/// Why `op` cannot become a nest. Empty if it can.
std::string findObstacle(mlir::linalg::GenericOp op);

/// Replaces `op` if it is a slice, a reshape or a splat that suits a nest.
void buildFromTensorOp(mlir::Operation *op, Symbols &symbols);

class NestBuilder : public mlir::ImplicitLocOpBuilder {
public:
  NestBuilder(mlir::Operation *op, Symbols &symbols,
              llvm::ArrayRef<Size> extents, unsigned numOrdered = 0);

  mlir::Value getLoop(unsigned loop);
  Position getRowMajor() { return {Access::rowMajor(nest.getExtents()), {}}; }
  /// The position of `tensor[indices]`.
  Position locate(mlir::Value tensor, mlir::ValueRange indices);
  /// The positions of a slice of `tensor`, with a loop for each of its axes.
  Position locate(mlir::Value tensor,
                  mlir::OffsetSizeAndStrideOpInterface slice);

  mlir::Value load(mlir::Value tensor, const Position &position);
  /// Adds a result: `destination`, with `value` at `position`.
  void store(mlir::Value value, mlir::Value destination,
             const Position &position);
  /// Adds a result that has `value` at each point of the nest.
  void storeAll(mlir::Value value);

  /// Replaces the op.
  void finish();

private:
  Sizes getShape(mlir::Value tensor) {
    return symbols.getShape(tensor, op->getBlock());
  }
  mlir::Value createEmptyLike(mlir::Value tensor);

  mlir::Operation *op;
  Symbols &symbols;
  NestOp nest;
  llvm::SmallVector<mlir::Value> stores;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_NORMALIZE_NESTBUILDER_H
