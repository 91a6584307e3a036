//===- KernelOps.h - The code generator's own dialect -----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_KERNEL_KERNELOPS_H
#define TOPOS_LIB_CODEGEN_KERNEL_KERNELOPS_H

#include "Codegen/Kernel/Access.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace topos::kernel {

mlir::LogicalResult verifyAccess(mlir::Operation *op);
void registerBufferizationModels(mlir::DialectRegistry &registry);

/// On a function's result: the argument that it is written over.
inline constexpr llvm::StringLiteral kInPlaceAttr = "topos.in_place";
/// On an emitted kernel: the scratch that each of its threads needs.
inline constexpr llvm::StringLiteral kScratchBytesAttr = "kernel.scratch_bytes";
/// On the argument of a function that holds its temporaries.
inline constexpr llvm::StringLiteral kWorkspaceAttr = "kernel.workspace";
/// On an argument that receives a result: that result's number.
inline constexpr llvm::StringLiteral kResultAttr = "kernel.result";
/// On a function: the number of each result that it still returns.
inline constexpr llvm::StringLiteral kReturnedAttr = "kernel.returned";

/// Buffers start at multiples of a cache line, which is also the widest vector.
inline constexpr int64_t kBufferAlignment = 64;

/// The bytes that one element takes in a buffer.
int64_t getStorageBytes(mlir::Type elementType);

} // namespace topos::kernel

#include "Codegen/Kernel/KernelDialect.h.inc"
#include "Codegen/Kernel/KernelInterfaces.h.inc"

#define GET_OP_CLASSES
#include "Codegen/Kernel/KernelOps.h.inc"

#endif // TOPOS_LIB_CODEGEN_KERNEL_KERNELOPS_H
