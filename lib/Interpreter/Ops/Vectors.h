//===- Vectors.h - What the vector ops share --------------------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_OPS_VECTORS_H
#define TOPOS_LIB_INTERPRETER_OPS_VECTORS_H

#include "Interpreter/Scalars/Formulas.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace topos::interpreter {

/// A scalar counts as a vector of rank 0.
inline llvm::ArrayRef<int64_t> getShape(mlir::Value value) {
  auto type = mlir::dyn_cast<mlir::VectorType>(value.getType());
  return type ? type.getShape() : llvm::ArrayRef<int64_t>();
}

inline Lanes getLanes(mlir::Operation *op, llvm::ArrayRef<Datum> x,
                      unsigned operand) {
  return splitLanes(x[operand].bits,
                    llvm::product_of(getShape(op->getOperand(operand))));
}

/// Runs a contraction, an outer product, a reduction or a scan on the terms
/// that `mask` selects, or on all if it is null.
Results combineLanes(mlir::Operation *op, mlir::vector::CombiningKind kind,
                     llvm::ArrayRef<Datum> x, const llvm::APInt *mask);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_OPS_VECTORS_H
