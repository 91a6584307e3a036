//===- Folding.h - What the folds share -------------------------*- C++ -*-===//
//
// A fold keeps every bit of its op's value, signed zeros included. It may
// change the bits of a gradient, so our pipelines fold only after
// differentiation.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_DIALECT_IR_FOLDING_H
#define TOPOS_LIB_DIALECT_IR_FOLDING_H

#include "topos/Dialect/Dialect.h"

#include "mlir/IR/OpDefinition.h"

namespace topos::detail {

/// `value`, if it can stand for the op's result. Equal types prove equal shapes
/// only if they are static, and otherwise the op may still have to be refused.
inline mlir::OpFoldResult forward(mlir::Operation *op, mlir::Value value) {
  mlir::Type type = op->getResult(0).getType();
  if (value.getType() == type &&
      llvm::all_of(op->getOperandTypes(), isStaticType) && isStaticType(type))
    return value;
  return {};
}

} // namespace topos::detail

#endif // TOPOS_LIB_DIALECT_IR_FOLDING_H
