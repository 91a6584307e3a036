//===- Refiner.h - Carries shapes through a module --------------*- C++ -*-===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINER_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace topos::refinement {

/// Visits ops in order, and the functions that they call on demand.
class Refiner {
public:
  explicit Refiner(mlir::Operation *module);

  /// Keeps the type of `function`, which some use relies on.
  void freeze(mlir::func::FuncOp function) { frozen.insert(function); }

  /// Refines every function, and erases the generic ones that lose their uses.
  mlir::LogicalResult run();

private:
  // Regions.cpp
  mlir::LogicalResult visit(mlir::Region &region);
  mlir::LogicalResult visit(mlir::Operation *op);
  mlir::LogicalResult visitIfReached(mlir::Operation *op,
                                     std::optional<std::string> &misfit);
  mlir::LogicalResult visitBranch(mlir::Operation *op);
  mlir::LogicalResult visitLoop(mlir::LoopLikeOpInterface loop);
  mlir::LogicalResult visitLoopWith(mlir::LoopLikeOpInterface loop,
                                    llvm::ArrayRef<mlir::Type> carries);

  // Functions.cpp
  mlir::LogicalResult visitFunction(mlir::func::FuncOp function);
  mlir::LogicalResult visitCall(mlir::func::CallOp call);
  mlir::LogicalResult visitRequest(mlir::Operation *request);
  template <typename Op>
  mlir::FailureOr<mlir::func::FuncOp>
  retarget(Op call, mlir::MutableOperandRange operands);
  mlir::FailureOr<mlir::func::FuncOp> specialize(mlir::Operation *user,
                                                 mlir::func::FuncOp function,
                                                 mlir::TypeRange arguments);
  mlir::LogicalResult specializeCustomRule(mlir::func::FuncOp function);
  void eraseUnusedFunctions();

  mlir::Operation *module;
  mlir::SymbolTable symbols;
  /// The version of a function for the inputs of a function type.
  llvm::DenseMap<std::pair<mlir::Operation *, mlir::Type>, mlir::func::FuncOp>
      versions;
  llvm::DenseSet<mlir::Operation *> visited;
  /// The functions of the source on the path of calls to the current op.
  llvm::SmallDenseSet<mlir::Operation *> active;
  /// That path, innermost last, with each callee's argument types.
  llvm::SmallVector<std::pair<mlir::Location, mlir::FunctionType>> path;
  /// Functions whose type some use relies on.
  llvm::DenseSet<mlir::Operation *> frozen;
  /// Copies and their private originals.
  llvm::DenseSet<mlir::Operation *> erasable;
  int64_t numVisitedOps = 0;
  /// Whether an error has occurred that no guard around an op can excuse.
  bool isFatal = false;
};

} // namespace topos::refinement

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINER_H
