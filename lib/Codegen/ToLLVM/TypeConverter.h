//===- TypeConverter.h - The LLVM type of each builtin type -----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_TOLLVM_TYPECONVERTER_H
#define TOPOS_LIB_CODEGEN_TOLLVM_TYPECONVERTER_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace topos::kernel {

/// Upstream's converter, but with bf16 as i16. By now bf16 is only moved, and
/// if LLVM saw it, it would narrow comparisons again that it then cannot
/// select.
struct StorageTypeConverter : mlir::LLVMTypeConverter {
  explicit StorageTypeConverter(mlir::MLIRContext *context)
      : LLVMTypeConverter(context) {
    mlir::Type bits = mlir::IntegerType::get(context, 16);
    addConversion([bits](mlir::BFloat16Type) { return bits; });
    addConversion([=](mlir::VectorType type) -> std::optional<mlir::Type> {
      if (type.getElementType().isBF16())
        return convertType(type.clone(bits));
      return std::nullopt;
    });
  }
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_TOLLVM_TYPECONVERTER_H
