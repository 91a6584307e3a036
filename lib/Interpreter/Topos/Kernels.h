//===- Kernels.h - What the topos ops compute on numbers --------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_TOPOS_KERNELS_H
#define TOPOS_LIB_INTERPRETER_TOPOS_KERNELS_H

#include "topos/Tensor/Tensor.h"

#include "mlir/IR/Operation.h"

namespace topos::interpreter {

/// Writes the result of a topos op that computes, on operands and a result that
/// hold no 16-bit float. Returns false if it knows no formula for the op.
bool computeToposOp(mlir::Operation *op, llvm::ArrayRef<Tensor> operands,
                    const Tensor &result);

/// Writes the results of an op that factorizes or solves.
void computeMatrixOp(mlir::Operation *op, llvm::ArrayRef<Tensor> operands,
                     llvm::ArrayRef<Tensor> results);

/// Writes the result of `topos.random`, likewise wide. A float gets `precision`
/// random bits.
void generateRandom(const Tensor &key, const Tensor &result, int precision);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_TOPOS_KERNELS_H
