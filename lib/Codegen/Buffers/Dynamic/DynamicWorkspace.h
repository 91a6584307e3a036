//===- DynamicWorkspace.h - Temporaries of run-time sizes -------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_DYNAMICWORKSPACE_H
#define TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_DYNAMICWORKSPACE_H

#include "Codegen/Buffers/Dynamic/GrowingArena.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace topos::kernel {

/// Places the temporaries whose sizes are known on entry to a function.
class DynamicWorkspace {
public:
  explicit DynamicWorkspace(mlir::func::FuncOp function) : function(function) {}

  /// Returns whether `alloc`, which is in use from time `first` to time `last`,
  /// gets a place. Buffers must come in the order of `first`.
  bool add(mlir::memref::AllocOp alloc, int64_t first, int64_t last);

  /// Replaces them with views of one `topos_kernel.reserve`.
  void place();

private:
  mlir::func::FuncOp function;
  GrowingArena arena;
  llvm::SmallVector<mlir::memref::AllocOp> allocs;
  /// What the symbols are computed by.
  llvm::SetVector<mlir::Operation *> definitions;
  /// The first op of the function that allocates one of them, or holds such.
  mlir::Operation *firstUser = nullptr;
};

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_DYNAMICWORKSPACE_H
