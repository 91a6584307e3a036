//===- InPlace.cpp - Decides which operands need no copy ------------------===//
//
// For each operand, upstream compares all reads of its buffer with all writes.
// That is quadratic in the readers of a tensor, and cubic in a chain of
// updates. So it is asked only about the ops whose answer is not evident.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Buffers/InPlace.h"

#include "Codegen/IR/KernelOps.h"

#include "mlir/IR/Dominance.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace topos::kernel;

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

namespace {
/// Finds the tensors whose uses cannot conflict: those that are only read, also
/// through their views, and those that are given away after their last read.
class Uses {
public:
  explicit Uses(const OneShotAnalysisState &state) : state(state) {}

  /// Must see the views of `tensor` first.
  void add(Value tensor) {
    Block *block = tensor.getParentBlock();
    SmallVector<OpOperand *> reads, takers;
    for (OpOperand &use : tensor.getUses()) {
      (getLastRead(use, block) ? reads : takers).push_back(&use);
      // What a branch yields is never copied there, so the uses of its result
      // have to mind those of `tensor`.
      if (state.isInPlace(use))
        for (AliasingValue result : state.getAliasingValues(use))
          contested.insert(result.value);
    }

    if (takers.empty()) {
      Operation *last = &block->front();
      for (OpOperand *read : reads)
        last = getLater(last, getLastRead(*read, block));
      lastReads[tensor] = last;
      return;
    }
    Operation *taker = takers.front()->getOwner();
    auto isDone = [&](OpOperand *read) {
      return getLastRead(*read, block)->isBeforeInBlock(taker) ||
             readsInStep(*read, *takers.front());
    };
    if (takers.size() > 1 || taker->getBlock() != block ||
        !state.isWritable(tensor) || !llvm::all_of(reads, isDone))
      contested.insert(tensor);
  }

  /// Whether `use` needs no copy, provided that the operands from which its
  /// tensor comes get the copies that they need.
  bool isEvident(OpOperand &use) const {
    return !contested.contains(use.get()) ||
           (!mayWrite(use) &&
            state.getAliasingValues(use).getNumAliases() == 0);
  }

private:
  static Operation *getLater(Operation *a, Operation *b) {
    return a->isBeforeInBlock(b) ? b : a;
  }

  static bool readsInStep(OpOperand &read, OpOperand &write) {
    auto launch = dyn_cast<LaunchOp>(write.getOwner());
    return launch && read.getOwner() == launch &&
           launch.mayOverwrite(read, write);
  }

  /// What a terminator passes on may be written elsewhere.
  bool mayWrite(OpOperand &use) const {
    return use.getOwner()->hasTrait<OpTrait::IsTerminator>() ||
           state.bufferizesToMemoryWrite(use);
  }

  /// The last op of `block` that reads through `use`, or null if any may write.
  Operation *getLastRead(OpOperand &use, Block *block) const {
    Operation *last = block->findAncestorOpInBlock(*use.getOwner());
    if (!last || mayWrite(use))
      return nullptr;
    for (AliasingValue view : state.getAliasingValues(use)) {
      Operation *read = lastReads.lookup(view.value);
      if (!read)
        return nullptr;
      last = getLater(last, block->findAncestorOpInBlock(*read));
    }
    return last;
  }

  const OneShotAnalysisState &state;
  /// For each tensor that is only read, the last op of its block that does so.
  DenseMap<Value, Operation *> lastReads;
  DenseSet<Value> contested;
};
} // namespace

/// Adds the ops within `parent` in post-order, less the bodies of kernels, and
/// the tensors that they define in program order.
static void collect(Operation *parent, SmallVectorImpl<Operation *> &ops,
                    SmallVectorImpl<Value> &tensors) {
  for (Region &region : parent->getRegions()) {
    for (Block &block : region) {
      llvm::copy_if(block.getArguments(), std::back_inserter(tensors),
                    isTensor);
      for (Operation &op : block) {
        if (!isa<LaunchOp>(op))
          collect(&op, ops, tensors);
        ops.push_back(&op);
        llvm::copy_if(op.getResults(), std::back_inserter(tensors), isTensor);
      }
    }
  }
}

/// Records the operand whose buffer `result` is certain to be, if there is one.
/// Upstream does this only as a part of its whole analysis.
static void findEquivalent(OpResult result, OneShotAnalysisState &state) {
  auto op = state.getOptions().dynCastBufferizableOp(result);
  if (!op)
    return;
  AliasingOpOperandList sources = state.getAliasingOpOperands(result);
  bool allAgree =
      sources.getNumAliases() != 0 && !op.bufferizesToAllocation(result);
  for (AliasingOpOperand source : sources) {
    Value operand = source.opOperand->get();
    bool isSame = source.relation == BufferRelation::Equivalent &&
                  state.isInPlace(*source.opOperand);
    if (isSame && source.isDefinite)
      return state.unionEquivalenceClasses(result, operand);
    allAgree &= isSame && state.areEquivalentBufferizedValues(
                              operand, sources.begin()->opOperand->get());
  }
  if (allAgree)
    state.unionEquivalenceClasses(result, sources.begin()->opOperand->get());
}

LogicalResult topos::kernel::analyzeInPlace(Operation *function,
                                            OneShotAnalysisState &state) {
  SmallVector<Operation *> ops;
  SmallVector<Value> tensors;
  collect(function, ops, tensors);
  Uses uses(state);
  for (Value tensor : llvm::reverse(tensors))
    uses.add(tensor);

  // From the bottom up, so that the decision on the operand of a view takes in
  // all that is done to the view.
  DominanceInfo dominance(function);
  for (Operation *op : llvm::reverse(ops)) {
    auto operands =
        llvm::make_filter_range(op->getOpOperands(), [](OpOperand &use) {
          return isTensor(use.get());
        });
    if (llvm::all_of(operands,
                     [&](OpOperand &use) { return uses.isEvident(use); })) {
      for (OpOperand &use : operands)
        state.bufferizeInPlace(use);
    } else if (failed(state.analyzeSingleOp(op, dominance))) {
      return failure();
    }
  }

  for (Value tensor : tensors)
    if (auto result = dyn_cast<OpResult>(tensor))
      findEquivalent(result, state);
  state.gatherUndefinedTensorUses(function);
  return success(llvm::all_of(ops, [&](Operation *op) {
    auto known = state.getOptions().dynCastBufferizableOp(op);
    return !known || succeeded(known.verifyAnalysis(state));
  }));
}
