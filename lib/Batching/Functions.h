//===- Functions.h - The batched versions of functions ----------*- C++ -*-===//

#ifndef TOPOS_LIB_BATCHING_FUNCTIONS_H
#define TOPOS_LIB_BATCHING_FUNCTIONS_H

#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

#include <functional>
#include <map>

namespace topos {

/// Adds batched functions beside their originals, and each only once.
class BatchedFunctions {
public:
  /// Says whether the custom rule of a function is linear in its seeds.
  using Linearity = std::function<bool(mlir::func::FuncOp)>;

  BatchedFunctions(mlir::SymbolTableCollection &symbols,
                   Linearity hasLinearRule)
      : symbols(symbols), hasLinearRule(std::move(hasLinearRule)) {}

  static void getDependentDialects(mlir::DialectRegistry &registry);

  /// Replaces `request`, whose callee must hold no request any more.
  mlir::LogicalResult expand(VmapOp request);

  /// For each argument or result, whether it is a batch.
  using Pattern = llvm::SmallVector<bool>;
  struct Version {
    mlir::func::FuncOp function;
    Pattern results;
  };

  /// It is null if the results of `original` may differ in shape among the
  /// entries. With `isWhole`, all of them are batches.
  Version get(mlir::func::FuncOp original, int64_t size,
              const Pattern &arguments, bool isWhole);

  mlir::func::FuncOp lookup(mlir::Operation *user, mlir::SymbolRefAttr name) {
    return symbols.lookupNearestSymbolFrom<mlir::func::FuncOp>(user, name);
  }

  /// Whether `predicate` holds of an op within `root`, or in what those call.
  bool reaches(mlir::Operation *root,
               llvm::function_ref<bool(mlir::Operation *)> predicate);
  /// Whether a custom rule that `root` reaches may give more than zeros for a
  /// seed of zeros.
  bool reachesNonlinearRule(mlir::Operation *root);

private:
  Version build(mlir::func::FuncOp original, int64_t size,
                const Pattern &arguments, bool isWhole, bool loops);

  mlir::SymbolTableCollection &symbols;
  Linearity hasLinearRule;
  std::map<std::tuple<mlir::Operation *, int64_t, Pattern, bool>, Version>
      versions;
};

} // namespace topos

#endif // TOPOS_LIB_BATCHING_FUNCTIONS_H
