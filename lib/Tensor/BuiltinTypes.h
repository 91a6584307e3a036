//===- BuiltinTypes.h - Host tensors' types as MLIR's -----------*- C++ -*-===//
//
// Inline, so that the Tensor library itself needs nothing from MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_TENSOR_BUILTINTYPES_H
#define TOPOS_LIB_TENSOR_BUILTINTYPES_H

#include "topos/Tensor/Tensor.h"

#include "mlir/IR/BuiltinTypes.h"

#include <optional>

namespace topos {

/// How the host stores a scalar of `type`, if it can. An `index` is an i64.
inline std::optional<ElementType> toElementType(mlir::Type type) {
  if (type.isF32())
    return ElementType::F32;
  if (type.isF64())
    return ElementType::F64;
  if (type.isBF16())
    return ElementType::BF16;
  if (type.isF16())
    return ElementType::F16;
  if (type.isIndex())
    return ElementType::I64;
  if (type.isInteger(1))
    return ElementType::I1;
  bool hasSign = !type.isUnsignedInteger();
  if (type.isInteger(8))
    return hasSign ? ElementType::I8 : ElementType::U8;
  if (type.isInteger(16))
    return hasSign ? ElementType::I16 : ElementType::U16;
  if (type.isInteger(32))
    return hasSign ? ElementType::I32 : ElementType::U32;
  if (type.isInteger(64))
    return hasSign ? ElementType::I64 : ElementType::U64;
  return std::nullopt;
}

/// How the host stores a ranked tensor or a scalar, which has rank 0.
inline std::optional<TensorSpec> toTensorSpec(mlir::Type type) {
  static_assert(TensorSpec::kDynamic == mlir::ShapedType::kDynamic);
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  std::optional<ElementType> element =
      toElementType(tensor ? tensor.getElementType() : type);
  if (!element)
    return std::nullopt;
  return TensorSpec(*element,
                    tensor ? tensor.getShape() : llvm::ArrayRef<int64_t>());
}

inline mlir::Type toBuiltinType(ElementType type, mlir::MLIRContext *context) {
  switch (type) {
  case ElementType::F16:
    return mlir::Float16Type::get(context);
  case ElementType::BF16:
    return mlir::BFloat16Type::get(context);
  case ElementType::F32:
    return mlir::Float32Type::get(context);
  case ElementType::F64:
    return mlir::Float64Type::get(context);
  case ElementType::I1:
    return mlir::IntegerType::get(context, 1);
  default:
    return mlir::IntegerType::get(context, 8 * getByteWidth(type),
                                  isUnsigned(type)
                                      ? mlir::IntegerType::Unsigned
                                      : mlir::IntegerType::Signless);
  }
}

inline mlir::RankedTensorType toBuiltinType(const TensorSpec &spec,
                                            mlir::MLIRContext *context) {
  return mlir::RankedTensorType::get(spec.shape,
                                     toBuiltinType(spec.elementType, context));
}

} // namespace topos

#endif // TOPOS_LIB_TENSOR_BUILTINTYPES_H
