//===- Refinement.h - Steps that make types more static ---------*- C++ -*-===//
//
// A value whose type is refined reaches its users through a cast to the old
// type. A user that can take the refined type absorbs the cast. So the IR is
// valid after every step, and an op that nothing here knows keeps the types it
// had.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINEMENT_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINEMENT_H

#include "Simplify/Simplify.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Operation.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#define DEBUG_TYPE "topos-infer-shapes"

namespace topos::refinement {

/// Gives `value` a more static `type`, which its users do not see yet.
void refine(mlir::Value value, mlir::Type type);

/// Refines `value` by what `type` says, or reports that they contradict.
mlir::LogicalResult refineBy(mlir::Value value, mlir::Type type);

/// Makes the operands the most static values that they are casts of.
void absorbCasts(llvm::MutableArrayRef<mlir::OpOperand> operands);

/// Erases the casts in `root` whose users have all gone.
void eraseUnusedCasts(mlir::Operation *root);

/// Casts `operand` to `type`, or reports that its value cannot have that type.
mlir::LogicalResult castOperand(mlir::OpOperand &operand, mlir::Type type);

/// The most static type that covers both, which are refinements of `bound`.
mlir::Type joinTypes(mlir::Type lhs, mlir::Type rhs, mlir::Type bound);

/// Refines an op by its operands alone, and may replace it.
mlir::LogicalResult refineLocally(mlir::Operation *op);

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
  mlir::LogicalResult visitVmap(VmapOp request);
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

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_INFERSHAPES_REFINEMENT_H
