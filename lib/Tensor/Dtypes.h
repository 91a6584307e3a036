//===- Dtypes.h - The names of element types in safetensors -----*- C++ -*-===//

#ifndef TOPOS_LIB_TENSOR_DTYPES_H
#define TOPOS_LIB_TENSOR_DTYPES_H

#include "topos/Tensor/Tensor.h"

#include <array>

namespace topos {

/// Indexed by ElementType.
inline constexpr std::array<llvm::StringLiteral, 13> kDtypeNames = {
    "F16", "BF16", "F32", "F64", "BOOL", "I8", "I16",
    "I32", "I64",  "U8",  "U16", "U32",  "U64"};

inline llvm::StringRef getDtypeName(ElementType type) {
  return kDtypeNames[static_cast<size_t>(type)];
}

} // namespace topos

#endif // TOPOS_LIB_TENSOR_DTYPES_H
