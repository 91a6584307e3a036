//===- LaterWrites.h - What changes a buffer after a use --------*- C++ -*-===//
//
// A tensor of a buffer is that buffer, once bufferized. Whoever moves a use of
// the tensor down must know that nothing writes there in the meantime.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_SUPPORT_LATERWRITES_H
#define TOPOS_LIB_SUPPORT_LATERWRITES_H

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace topos {

/// Takes the arguments of a function to be distinct, and its control flow to be
/// structured.
class LaterWrites {
public:
  explicit LaterWrites(mlir::Operation *scope) : flow(scope) {
    scope->walk([&](mlir::memref::GetGlobalOp op) {
      globals[op.getNameAttr()].push_back(op);
    });
  }

  /// The ops that may write or free the buffer of `use` after its owner has
  /// run.
  llvm::SmallVector<mlir::Operation *> find(mlir::OpOperand &use) const {
    llvm::SmallVector<mlir::Operation *> writers;
    for (mlir::Value origin : flow.resolveReverse(use.get())) {
      llvm::SmallVector<mlir::Value> names = {origin};
      // The next trip of a loop comes later, unless it has a buffer of its own.
      mlir::Operation *start = use.getOwner();
      auto global = origin.getDefiningOp<mlir::memref::GetGlobalOp>();
      for (mlir::Operation *op = start; (op = op->getParentOp());)
        if (mlir::isa<mlir::LoopLikeOpInterface>(op) &&
            (global || !op->isAncestor(origin.getParentBlock()->getParentOp())))
          start = op;
      if (global)
        names = globals.lookup(global.getNameAttr());
      for (mlir::Value name : names)
        for (mlir::Value alias : flow.resolve(name))
          for (mlir::Operation *user : alias.getUsers())
            if (mayChange(user, alias) && !precedes(user, start))
              writers.push_back(user);
    }
    return writers;
  }

private:
  static bool mayChange(mlir::Operation *op, mlir::Value buffer) {
    using namespace mlir::MemoryEffects;
    if (mlir::isa<mlir::MemoryEffectOpInterface>(op))
      return mlir::hasEffect<Write, Free>(op, buffer);
    return !op->hasTrait<mlir::OpTrait::HasRecursiveMemoryEffects>() &&
           !op->hasTrait<mlir::OpTrait::IsTerminator>();
  }

  static bool precedes(mlir::Operation *first, mlir::Operation *second) {
    for (; first->getBlock(); first = first->getParentOp())
      if (mlir::Operation *peer =
              first->getBlock()->findAncestorOpInBlock(*second))
        return first != peer && first->isBeforeInBlock(peer);
    return false;
  }

  mlir::BufferViewFlowAnalysis flow;
  llvm::DenseMap<mlir::Attribute, llvm::SmallVector<mlir::Value>> globals;
};

} // namespace topos

#endif // TOPOS_LIB_SUPPORT_LATERWRITES_H
