//===- Kernels.h - What each op without regions computes --------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_KERNELS_H
#define TOPOS_LIB_INTERPRETER_KERNELS_H

#include "topos/Tensor/Tensor.h"

#include "mlir/IR/Operation.h"

namespace topos::interpreter {

/// Each gives the one result of an op of its dialect. `spec` is the type of
/// that result. An operand that nothing else holds may be taken and written to.
llvm::Expected<Tensor> runToposOp(mlir::Operation *op, const TensorSpec &spec,
                                  llvm::MutableArrayRef<Tensor> operands);
llvm::Expected<Tensor> runArithOrMathOp(mlir::Operation *op, TensorSpec spec,
                                        llvm::ArrayRef<Tensor> operands);
llvm::Expected<Tensor> runTensorOp(mlir::Operation *op, TensorSpec spec,
                                   llvm::MutableArrayRef<Tensor> operands);

/// Writes the result of a topos op that computes, on operands and a result that
/// hold no 16-bit float.
void computeToposOp(mlir::Operation *op, llvm::ArrayRef<Tensor> operands,
                    const Tensor &result);

/// Writes the result of `topos.random`, likewise wide. A float gets `precision`
/// random bits.
void generateRandom(const Tensor &key, const Tensor &result, int precision);

/// An error that begins with the op's source position and name.
llvm::Error failAt(mlir::Operation *op, const llvm::Twine &message);
inline llvm::Error refuse(mlir::Operation *op) {
  return failAt(op, "cannot be run by the interpreter");
}

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_KERNELS_H
