//===- NativeCalls.h - Calls of functions that have no body -----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_NATIVECALLS_H
#define TOPOS_LIB_CODEGEN_BUFFERS_NATIVECALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

namespace topos::kernel {

/// Gives a declaration the signature of its native code, which takes row-major
/// buffers for tensors, and returns a descriptor for each tensor or buffer.
void bufferizeDeclaration(mlir::func::FuncOp declaration);

/// Makes each call of a declaration in `function` fit that signature.
mlir::LogicalResult bufferizeNativeCalls(mlir::func::FuncOp function,
                                         mlir::SymbolTableCollection &symbols);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_NATIVECALLS_H
