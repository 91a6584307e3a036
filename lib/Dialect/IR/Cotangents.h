//===- Cotangents.h - Which types have derivatives --------------*- C++ -*-===//

#ifndef TOPOS_LIB_DIALECT_IR_COTANGENTS_H
#define TOPOS_LIB_DIALECT_IR_COTANGENTS_H

#include "topos/Dialect/Dialect.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"

#include <optional>

namespace topos::detail {

/// Whether values of `type` are certain to have no derivative.
inline bool isData(mlir::Type type) {
  return mlir::isa<SelectionType>(type) ||
         mlir::getElementTypeOrSelf(type).isIntOrIndex();
}

/// The types of the derivatives of values of `types`, leaving out data. Nothing
/// if one is another dialect's type, which only differentiation knows about.
inline std::optional<llvm::SmallVector<mlir::Type>>
getCotangentTypes(mlir::TypeRange types) {
  llvm::SmallVector<mlir::Type> cotangents;
  for (mlir::Type type : types) {
    if (isData(type))
      continue;
    auto tensor = mlir::dyn_cast<mlir::TensorType>(type);
    if (!(tensor ? tensor.getElementType() : type).isFloat())
      return std::nullopt;
    auto ranked = mlir::dyn_cast<mlir::RankedTensorType>(type);
    cotangents.push_back(ranked ? ranked.dropEncoding() : type);
  }
  return cotangents;
}

} // namespace topos::detail

#endif // TOPOS_LIB_DIALECT_IR_COTANGENTS_H
