//===- Nest.h - Questions about a nest, and edits to it ---------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_NEST_H
#define TOPOS_LIB_CODEGEN_IR_NEST_H

#include "Codegen/IR/KernelOps.h"
#include "Codegen/IR/Shapes.h"
#include "Codegen/IR/Slice.h"

#include "mlir/IR/IRMapping.h"

namespace topos::kernel {

//===----------------------------------------------------------------------===//
// Questions
//===----------------------------------------------------------------------===//

inline NestOp getNest(mlir::Operation *op) {
  return mlir::cast<NestOp>(op->getParentOp());
}
inline LoopSet getParallelLoops(NestOp nest) {
  return firstLoops(nest.getNumParallel());
}
inline LoopSet getOrderedLoops(NestOp nest) {
  return firstLoops(nest.getNumLoops()) & ~getParallelLoops(nest);
}
inline size_t getBodySize(NestOp nest) {
  return nest.getBody()->getOperations().size();
}

/// The range of `nest`, or null.
inline RangeOp findRange(NestOp nest) {
  auto ranges = nest.getOps<RangeOp>();
  return ranges.empty() ? nullptr : *ranges.begin();
}
inline LoopSet getRangedLoops(NestOp nest) {
  RangeOp range = findRange(nest);
  return range ? range.getAccess().getLoops() : 0;
}

/// The nests under `root`, in program order.
llvm::SmallVector<NestOp> collectNests(mlir::Operation *root);

/// The values that `op` takes as operands, or captures.
llvm::SetVector<mlir::Value> getUsedValues(mlir::Operation *op);

/// Whether `op`, or the op around it, lies strictly between two of one block.
bool isBetween(mlir::Operation *op, mlir::Operation *earlier,
               mlir::Operation *later);

/// The loads that `value`, in the body of `nest`, is computed from.
llvm::SmallVector<LoadOp> findLoads(NestOp nest, mlir::Value value);

/// The result of its nest that `store` gives.
mlir::OpResult getStoredResult(StoreOp store);

/// The store that gives `result`, which is a result of a nest.
StoreOp getStore(mlir::Value result);

/// Whether `nest` has no symbol, and each tensor that it fills a static shape.
bool isStatic(NestOp nest);

/// Whether `store` writes each position below `size` exactly once, and no
/// other.
bool writesEachOnce(StoreOp store, const Size &size);

/// Whether `store` writes every element of its destination exactly once.
bool isComplete(StoreOp store);

/// Whether `load` reads every element of its tensor exactly once.
bool readsAllOnce(LoadOp load);

/// Whether the nest reads back what it stores, as a scatter-add does.
bool isUpdate(NestOp nest);

/// Whether the nest's one result is a copy of a tensor or of a scalar.
bool isView(NestOp nest);

/// The zero that a nest fills `tensor` with, or null.
mlir::FloatAttr getZeroFill(mlir::Value tensor);

/// Whether `a` and `b` are one value, or the same pure expression. Null equals
/// null.
bool isSameValue(mlir::Value a, mlir::Value b);

/// Whether, at every point of their nest, `load` reads what `store` replaces.
bool isSamePosition(LoadOp load, StoreOp store);

/// Adds `index · scale` to `access`, through a few sums and constant
/// multiples in `block`. `addTerm` gets each term that is no constant.
void addLinear(Access &access, mlir::Value index, const Size &scale,

               mlir::Block *block,
               llvm::function_ref<void(mlir::Value, const Size &scale)> addTerm,
               unsigned depth = 32);

/// Which loops each value in a body depends on.
class Variance {
public:
  explicit Variance(NestOp nest);

  LoopSet of(mlir::Value value) const { return loops.lookup(value); }
  /// Whether `op` runs inside the ordered loops, rather than around them.
  bool isInner(mlir::Operation *op) const { return inner.contains(op); }

private:
  llvm::DenseMap<mlir::Value, LoopSet> loops;
  llvm::DenseSet<mlir::Operation *> inner;
};

//===----------------------------------------------------------------------===//
// Edits
//===----------------------------------------------------------------------===//

/// Creates a nest with an empty body and no results, for `finishNest` to end.
NestOp startNest(mlir::OpBuilder &builder, mlir::Location loc,
                 llvm::ArrayRef<Size> extents, unsigned numOrdered);

/// Replaces `nest` with one that yields `stores`, and simplifies it. Nothing
/// may use the old results.
NestOp finishNest(NestOp nest, mlir::ValueRange stores);

mlir::Value createIndex(mlir::OpBuilder &builder, mlir::Location loc,
                        const Access &access);
mlir::Value createLoad(mlir::OpBuilder &builder, mlir::Location loc,
                       mlir::Value tensor, const Access &access,
                       mlir::Value offset = {});
mlir::Value createStore(mlir::OpBuilder &builder, mlir::Location loc,
                        mlir::Value value, mlir::Value tensor,
                        const Access &access, mlir::Value offset = {});

/// A place in a tensor: a linear part, and whatever is not linear.
struct Position {
  /// Adds `index · scale`, with as much of it as possible in the linear part.
  /// `builder` is in the body of the nest.
  void add(mlir::ImplicitLocOpBuilder &builder, mlir::Value index,
           const Size &scale = 1);

  Access access;
  mlir::Value offset = nullptr;
};

/// Adds `offset`, which must dominate `op`, to the function that `op` holds.
void addOffset(AccessOpInterface op, mlir::Value offset);

/// Clones the body of `nest`, less its terminator, into the space of `map`.
void cloneBody(mlir::OpBuilder &builder, NestOp nest, const LoopMap &map,
               mlir::IRMapping &mapping);

/// Changes the nest's loops. A new loop is ordered if an ordered one moves with
/// it, and those must come last. The nest loses its schedule.
void reindex(NestOp nest, const LoopMap &map);

/// Drops dead and repeated ops, and merges loops that every access lets merge.
void simplify(NestOp nest);

/// Has each complete store of `nest` start from an empty tensor. What is
/// overwritten whole need not be computed first.
void dropOverwritten(NestOp nest);

/// Erases `nest`, and the empty destinations that only it used.
void eraseNest(NestOp nest);

/// Drops the results that nothing uses, and erases nests that have none left.
void removeDeadResults(mlir::Operation *root);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_NEST_H
