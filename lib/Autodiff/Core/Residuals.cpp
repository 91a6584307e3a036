//===- Residuals.cpp - What a backward block needs kept -------------------===//

#include "topos/Autodiff/Residuals.h"

#include "Autodiff/Loops/Carries.h"
#include "topos/Autodiff/Interfaces.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <cstdint>
#include <utility>

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-autodiff"
ALWAYS_ENABLED_STATISTIC(numSaved, "Values saved for a backward block");
ALWAYS_ENABLED_STATISTIC(numRecomputed, "Ops repeated in a backward block");

/// Calls `visit` on each use, in `op` or below it, of a value of `block`.
static void forEachUseOf(Block &block, Operation *op,
                         function_ref<void(OpOperand &)> visit) {
  op->walk([&](Operation *nested) {
    for (OpOperand &use : nested->getOpOperands())
      if (use.get().getParentBlock() == &block)
        visit(use);
  });
}

static bool isCheap(Operation *op) {
  if (auto rules = dyn_cast<DifferentiableOpInterface>(op))
    if (rules.isView())
      return true;
  if (op->getNumRegions() != 0 || !isMemoryEffectFree(op))
    return false;
  return op->hasTrait<OpTrait::ConstantLike>() || isa<tensor::EmptyOp>(op) ||
         llvm::all_of(op->getResultTypes(),
                      [](Type type) { return type.isIntOrIndex(); });
}

namespace {
class ResidualFinder {
public:
  ResidualFinder(Block &forward, Block &backward, ValueRange known,
                 function_ref<bool(Operation *)> recompute)
      : forward(forward), backward(backward), known(known.begin(), known.end()),
        recompute(recompute) {}

  SmallVector<Value> run();

private:
  DenseSet<Value> findNeeded(bool countExtents);
  void hoistExtents();
  bool readsChangingTensor(Operation *op);

  Block &forward;
  Block &backward;
  DenseSet<Value> known;
  function_ref<bool(Operation *)> recompute;
  /// The ops of `forward` that would be copied, rather than saved, if needed.
  DenseSet<Operation *> copied;
  DenseMap<Value, bool> isChanging;
};
} // namespace

static bool asksForExtent(OpOperand &use) {
  auto dim = dyn_cast<tensor::DimOp>(use.getOwner());
  return dim && use.getOperandNumber() == 0 && dim.getConstantIndex();
}

/// Whether to repeat `op` would make a loop further out save a whole tensor on
/// each trip, where it changes only parts.
bool ResidualFinder::readsChangingTensor(Operation *op) {
  if (!isa<tensor::ExtractOp, tensor::ExtractSliceOp>(op))
    return false;
  auto [entry, isNew] = isChanging.try_emplace(op->getOperand(0));
  if (isNew)
    entry->second = isUpdatedInPlace(op->getOperand(0));
  return entry->second;
}

/// Returns the values of `forward` that `backward` or the copies use.
DenseSet<Value> ResidualFinder::findNeeded(bool countExtents) {
  copied.clear();
  DenseSet<Value> free = known;
  for (Operation &op : forward.without_terminator()) {
    bool isFree = isCheap(&op);
    if (isFree)
      forEachUseOf(forward, &op,
                   [&](OpOperand &use) { isFree &= free.contains(use.get()); });
    if (!(isFree || (recompute && recompute(&op))) || readsChangingTensor(&op))
      continue;
    copied.insert(&op);
    if (isFree)
      free.insert_range(op.getResults());
  }

  DenseSet<Value> needed;
  for (Operation &op : backward)
    forEachUseOf(forward, &op, [&](OpOperand &use) {
      if (countExtents || !asksForExtent(use))
        needed.insert(use.get());
    });
  for (Operation &op : llvm::reverse(forward)) {
    if (llvm::none_of(op.getResults(),
                      [&](Value result) { return needed.contains(result); }))
      copied.erase(&op);
    if (copied.contains(&op))
      forEachUseOf(forward, &op,
                   [&](OpOperand &use) { needed.insert(use.get()); });
  }
  return needed;
}

/// Has `forward` ask for the extents of tensors that are not otherwise needed.
void ResidualFinder::hoistExtents() {
  DenseSet<Value> needed = findNeeded(/*countExtents=*/false);
  SmallVector<tensor::DimOp> questions;
  for (Operation &op : backward)
    forEachUseOf(forward, &op, [&](OpOperand &use) {
      if (asksForExtent(use) && !needed.contains(use.get()))
        questions.push_back(cast<tensor::DimOp>(use.getOwner()));
    });

  OpBuilder builder(forward.getTerminator());
  DenseMap<std::pair<Value, int64_t>, Value> extents;
  for (tensor::DimOp dim : questions) {
    int64_t axis = dim.getConstantIndex().value_or(0);
    Value &extent = extents[{dim.getSource(), axis}];
    if (!extent)
      extent =
          tensor::DimOp::create(builder, dim.getLoc(), dim.getSource(), axis);
    dim.replaceAllUsesWith(extent);
    dim.erase();
  }
}

SmallVector<Value> ResidualFinder::run() {
  hoistExtents();
  DenseSet<Value> needed = findNeeded(/*countExtents=*/true);

  SmallVector<Value> residuals;
  auto save = [&](ValueRange values) {
    for (Value value : values)
      if (needed.contains(value) && !known.contains(value))
        residuals.push_back(value);
  };
  save(forward.getArguments());
  OpBuilder builder(forward.getTerminator()->getContext());
  builder.setInsertionPointToStart(&backward);
  IRMapping copies;
  for (Operation &op : forward) {
    if (!copied.contains(&op)) {
      save(op.getResults());
      continue;
    }
    LDBG() << op.getLoc() << ": '" << op.getName() << "' is recomputed: "
           << (recompute && recompute(&op)
                   ? "it is invariant, or cannot be saved"
                   : "it is cheap and needs nothing saved");
    ++numRecomputed;
    builder.clone(op, copies);
  }
  for ([[maybe_unused]] Value value : residuals)
    LDBG() << value.getLoc() << ": " << value.getType() << " is saved";
  numSaved += residuals.size();
  for (Operation &op : backward)
    forEachUseOf(forward, &op, [&](OpOperand &use) {
      use.set(copies.lookupOrDefault(use.get()));
    });
  return residuals;
}

SmallVector<Value>
topos::findResiduals(Block &forward, Block &backward, ValueRange known,
                     function_ref<bool(Operation *)> recompute) {
  return ResidualFinder(forward, backward, known, recompute).run();
}

void topos::replaceUsesIn(Block &block, Value from, Value to) {
  from.replaceUsesWithIf(to, [&](OpOperand &use) {
    return block.findAncestorOpInBlock(*use.getOwner()) != nullptr;
  });
}
