//===- Batcher.h - Runs ops on a whole batch at once ------------*- C++ -*-===//
//
// A batch of tensors is a tensor with a further first axis. One of scalars is a
// tensor of rank 1, with i64 for index, and one of selections is their indices.
// All entries have one shape.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_BATCHING_BATCHER_H
#define TOPOS_BATCHING_BATCHER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/OpDefinition.h"

namespace topos {
class BatchedFunctions;

/// Stands for a value of the original code.
struct Batched {
  mlir::Value value;
  /// Whether `value` is a batch. If not, all entries share it.
  bool varies = false;
};

/// Builds the batched form of some code, and knows what stands for its values.
class Batcher {
public:
  /// `size` may be dynamic. The first batch that it learns of then tells it.
  Batcher(mlir::ImplicitLocOpBuilder &builder, int64_t size,
          BatchedFunctions &functions)
      : builder(builder), size(size), functions(functions) {}

  mlir::ImplicitLocOpBuilder &getBuilder() const { return builder; }
  /// The number of entries as a type has it, which may be dynamic.
  int64_t getSize() const { return size; }
  /// A batch whose first axis has that extent.
  mlir::Value getFirstBatch() const { return firstBatch; }
  void noteBatch(mlir::Value batch) {
    firstBatch = firstBatch ? firstBatch : batch;
  }
  BatchedFunctions &getFunctions() const { return functions; }
  /// Says that the code built so far must be thrown away: an extent in it may
  /// differ among the entries.
  void spoil() const { spoiled = true; }
  bool isSpoiled() const { return spoiled; }
  /// Null if there are no batches of `type`.
  mlir::RankedTensorType getBatchType(mlir::Type type) const;

  bool contains(mlir::Value original) const {
    return values.contains(original);
  }
  Batched lookup(mlir::Value original) const { return values.at(original); }
  llvm::SmallVector<Batched> lookupAll(mlir::ValueRange originals) const;
  bool varies(mlir::Value original) const { return lookup(original).varies; }
  /// A batch, in which a shared value is repeated.
  mlir::Value getBatch(mlir::Value original) const {
    return toBatch(lookup(original));
  }
  mlir::Value toBatch(Batched value) const;

  void set(mlir::Value original, Batched value);
  void setAll(mlir::ValueRange originals, llvm::ArrayRef<Batched> given);
  void setBatch(mlir::Value original, mlir::Value batch) {
    set(original, {batch, true});
  }

  /// Copies `op`, with a batch for each result and each operand but its sizes.
  mlir::Operation *cloneOnBatches(mlir::Operation *op);
  /// Runs `op` once for each entry. With `measures`, a further run on the first
  /// one finds the dynamic extents of the results.
  void runInLoop(mlir::Operation *op, bool measures = false);
  /// Batches the ops of `block`, and returns what its terminator is given.
  llvm::SmallVector<Batched> run(mlir::Block &block,
                                 llvm::ArrayRef<Batched> arguments);

private:
  void run(mlir::Operation *op);

  mlir::ImplicitLocOpBuilder &builder;
  int64_t size;
  mlir::Value firstBatch;
  mutable bool spoiled = false;
  BatchedFunctions &functions;
  llvm::DenseMap<mlir::Value, Batched> values;
};

/// Attaches the rules of the topos ops, and of func, scf and tensor. Linalg's
/// structured ops and upstream's elementwise ops need none.
void registerBatchingRules(mlir::DialectRegistry &registry);

} // namespace topos

#include "topos/Batching/Interfaces.h.inc"

#endif // TOPOS_BATCHING_BATCHER_H
