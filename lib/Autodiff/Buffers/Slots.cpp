//===- Slots.cpp - How values pass through control flow -------------------===//

#include "Autodiff/Buffers/Slots.h"

#include "Autodiff/Core/Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace topos;

bool topos::isStructured(Operation *op) {
  return isa<scf::ExecuteRegionOp, scf::ForOp, scf::IfOp, scf::IndexSwitchOp,
             scf::WhileOp>(op) &&
         llvm::all_of(op->getRegions(), [](Region &region) {
           return region.empty() ||
                  (region.hasOneBlock() &&
                   isa<scf::ConditionOp, scf::YieldOp>(region.front().back()));
         });
}

SmallVector<Slot> topos::getSlots(Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return {{{&select.getTrueValueMutable(), &select.getFalseValueMutable()},
             {select}}};
  if (!isStructured(op))
    return {};

  SmallVector<Slot> slots;
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    for (auto [init, yielded, argument] : llvm::zip_equal(
             op->getOpOperands(), loop.getYieldOp()->getOpOperands(),
             loop.getBeforeArguments()))
      slots.push_back({{&init, &yielded}, {argument}});
    for (auto [passed, argument, result] :
         llvm::zip_equal(loop.getConditionOp().getArgsMutable(),
                         loop.getAfterArguments(), op->getResults()))
      slots.push_back({{&passed}, {argument, result}});
    return slots;
  }
  for (OpResult result : op->getResults()) {
    Slot &slot = slots.emplace_back(Slot{{}, {result}});
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      slot.sources.push_back(loop.getTiedLoopInit(result));
      slot.targets.push_back(loop.getRegionIterArg(result.getResultNumber()));
    }
    for (Region &region : op->getRegions())
      slot.sources.push_back(
          &region.front().back().getOpOperand(result.getResultNumber()));
  }
  return slots;
}

void topos::eraseSlots(Operation *op, function_ref<bool(const Slot &)> isDead) {
  SmallVector<Slot> dead = llvm::filter_to_vector(getSlots(op), isDead);
  if (dead.empty())
    return;
  DenseSet<Value> targets;
  DenseMap<Operation *, BitVector> sources;
  for (const Slot &slot : dead) {
    targets.insert_range(slot.targets);
    for (OpOperand *source : slot.sources) {
      BitVector &positions = sources[source->getOwner()];
      positions.resize(source->getOwner()->getNumOperands());
      positions.set(source->getOperandNumber());
    }
  }
  for (auto &[owner, positions] : sources)
    owner->eraseOperands(positions);
  for (Value target : targets)
    target.dropAllUses();

  auto isKept = [&](Value value) { return !targets.contains(value); };
  SmallVector<Value> kept =
      llvm::filter_to_vector(ValueRange(op->getResults()), isKept);
  for (Region &region : op->getRegions())
    for (Block &block : region)
      block.eraseArguments(std::not_fn(isKept));
  Operation *rebuilt =
      rebuild(op, op->getOperands(), ValueRange(kept).getTypes());
  for (auto [from, to] : llvm::zip_equal(kept, rebuilt->getResults()))
    from.replaceAllUsesWith(to);
  op->erase();
}
