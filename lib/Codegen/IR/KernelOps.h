//===- KernelOps.h - The code generator's own dialect -----------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_KERNELOPS_H
#define TOPOS_LIB_CODEGEN_IR_KERNELOPS_H

#include "Codegen/Sizes/Access.h"
#include "Codegen/Sizes/SizesAttr.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace topos::kernel {

/// Convert between an access and the coefficients of an op in `nest`.
Access readAccess(mlir::Operation *nest, SizesAttr coefficients);
SizesAttr writeAccess(mlir::Operation *nest, const Access &access);
mlir::LogicalResult verifyAccess(mlir::Operation *op);

void registerBufferizationModels(mlir::DialectRegistry &registry);

/// On an op that did not become a nest: why not.
inline constexpr llvm::StringLiteral kUnfitAttr = "topos_kernel.unfit";
/// On a loop whose author carries memrefs, and so decides where they live.
inline constexpr llvm::StringLiteral kCarriesBuffersAttr =
    "topos_kernel.carries_buffers";
/// On an emitted kernel: the scratch that each of its threads needs.
inline constexpr llvm::StringLiteral kScratchBytesAttr =
    "topos_kernel.scratch_bytes";
/// On the argument of a function that holds its temporaries.
inline constexpr llvm::StringLiteral kWorkspaceAttr = "topos_kernel.workspace";
/// On an argument that receives a result: that result's number.
inline constexpr llvm::StringLiteral kResultAttr = "topos_kernel.result";
/// On a function: the number of each result that it still returns.
inline constexpr llvm::StringLiteral kReturnedAttr = "topos_kernel.returned";
/// On a launch and then on its call: the call may end between any two tasks.
inline constexpr llvm::StringLiteral kInterruptibleAttr =
    "topos_kernel.interruptible";
/// A function that is only declared. Its argument is the cycles that have been
/// spent, and whenever they add up to `kCyclesPerPoll`, the call may end there.
inline constexpr llvm::StringLiteral kSpendFunction = "kernel.spend";

/// Buffers start at multiples of a cache line, which is also the widest vector.
inline constexpr int64_t kBufferAlignment = 64;

/// The type of f32 that has the shape of `words`.
mlir::Type getDotType(mlir::Type words);

/// The bytes that one element takes in a buffer.
int64_t getStorageBytes(mlir::Type elementType);

} // namespace topos::kernel

#include "Codegen/IR/KernelDialect.h.inc"
#include "Codegen/IR/KernelInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Codegen/IR/Schedules.h.inc"
#define GET_OP_CLASSES
#include "Codegen/IR/KernelOps.h.inc"

#endif // TOPOS_LIB_CODEGEN_IR_KERNELOPS_H
