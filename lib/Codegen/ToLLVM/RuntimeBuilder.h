//===- RuntimeBuilder.h - Emits what Runtime/Program.h declares -*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_TOLLVM_RUNTIMEBUILDER_H
#define TOPOS_LIB_CODEGEN_TOLLVM_RUNTIMEBUILDER_H

#include "Codegen/ToLLVM/TypeConverter.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"

namespace topos::kernel {

/// A `topos_kernel_info`.
struct KernelInfo {
  std::string description;
  std::string location;
  int64_t flops;
};

/// Builds pointers, runtime calls and constants of the LLVM dialect in a
/// module.
class RuntimeBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit RuntimeBuilder(mlir::ModuleOp module);

  mlir::Type getPointerType();
  mlir::Value getInteger(int64_t value);
  /// The address of a constant, null-terminated copy of `text`.
  mlir::Value getString(llvm::StringRef text);
  /// The address of the `index`th 8-byte slot from `base`.
  mlir::Value getSlot(mlir::Value base, int64_t index);

  /// Loads or stores a scalar of any builtin type; i1 takes a byte.
  mlir::Value loadScalar(mlir::Type type, mlir::Value address);
  void storeScalar(mlir::Value value, mlir::Value address);

  /// The row-major buffer at `data`.
  mlir::Value createBuffer(mlir::MemRefType type, mlir::Value data,
                           mlir::ValueRange dynamicExtents = {});
  /// The buffer of a static `type` whose address is in a slot of `table`, which
  /// never changes. `getBase` reads it anew, so that it needs no register.
  mlir::Value loadBuffer(mlir::MemRefType type, mlir::Value table,
                         int64_t slot);
  /// The address from which the offset of `buffer` counts.
  mlir::Value getBase(mlir::Value buffer);
  /// The address of the first element of `buffer`, whose offset is static.
  mlir::Value getData(mlir::Value buffer);

  /// Calls `topos_rt_<name>`, which returns `result`, or nothing if that is
  /// null.
  mlir::Value callRuntime(llvm::StringRef name, mlir::ValueRange arguments,
                          mlir::Type result = {});

  /// The address of the function `name`, once that is in the LLVM dialect.
  mlir::Value getAddress(mlir::Operation *function);

  /// Defines the `topos_program` called `name`. `measure` may be null.
  mlir::LLVM::GlobalOp defineProgram(llvm::StringRef name,
                                     mlir::Operation *entry,
                                     int64_t workspaceBytes,
                                     int64_t scratchBytes,
                                     llvm::ArrayRef<KernelInfo> kernels,
                                     mlir::LLVM::GlobalOp measure);

  mlir::SymbolTable &getSymbols() { return symbols; }

private:
  mlir::Value advance(mlir::Value pointer, int64_t bytes);
  mlir::Value createStruct(mlir::ValueRange fields);
  /// Defines a constant with the value that `build` returns.
  mlir::LLVM::GlobalOp defineConstant(llvm::StringRef name,
                                      mlir::LLVM::Linkage linkage,
                                      llvm::function_ref<mlir::Value()> build);

  mlir::SymbolTable symbols;
  StorageTypeConverter converter;
  llvm::StringMap<mlir::LLVM::GlobalOp> strings;
  llvm::DenseMap<mlir::Value, std::pair<mlir::Value, int64_t>> slots;
  /// The address that each static buffer was created from.
  llvm::DenseMap<mlir::Value, mlir::Value> bases;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_TOLLVM_RUNTIMEBUILDER_H
