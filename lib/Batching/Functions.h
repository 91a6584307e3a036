//===- Functions.h - The batched versions of functions ----------*- C++ -*-===//

#ifndef TOPOS_LIB_BATCHING_FUNCTIONS_H
#define TOPOS_LIB_BATCHING_FUNCTIONS_H

#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

#include <map>

namespace topos {

/// Adds batched functions beside their originals, and each only once.
class BatchedFunctions {
public:
  explicit BatchedFunctions(mlir::SymbolTableCollection &symbols)
      : symbols(symbols) {}

  static void getDependentDialects(mlir::DialectRegistry &registry);

  /// Replaces `request`, whose callee must hold no request any more.
  mlir::LogicalResult expand(VmapOp request);

  /// For each argument or result, whether it is a batch.
  using Pattern = llvm::SmallVector<bool>;
  struct Version {
    mlir::func::FuncOp function;
    Pattern results;
  };

  /// It is null if `original` cannot be batched op by op. With `isWhole`, all
  /// its results are batches.
  Version get(mlir::func::FuncOp original, int64_t size,
              const Pattern &arguments, bool isWhole);

  mlir::func::FuncOp lookup(mlir::Operation *user, mlir::SymbolRefAttr name) {
    return symbols.lookupNearestSymbolFrom<mlir::func::FuncOp>(user, name);
  }

private:
  Version build(mlir::func::FuncOp original, int64_t size,
                const Pattern &arguments, bool isWhole);

  mlir::SymbolTableCollection &symbols;
  std::map<std::tuple<mlir::Operation *, int64_t, Pattern, bool>, Version>
      versions;
};

} // namespace topos

#endif // TOPOS_LIB_BATCHING_FUNCTIONS_H
