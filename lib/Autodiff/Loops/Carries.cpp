//===- Carries.cpp - How values pass from trip to trip --------------------===//

#include "Autodiff/Loops/Carries.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;

Value topos::getHandedValue(BlockArgument carry) {
  Operation *op = carry.getOwner()->getParentOp();
  unsigned position = carry.getArgNumber();
  if (auto loop = dyn_cast_if_present<scf::ForOp>(op))
    return position == 0 ? Value() : loop.getYieldedValues()[position - 1];
  auto loop = dyn_cast_if_present<scf::WhileOp>(op);
  if (!loop)
    return nullptr;
  return carry.getOwner() == loop.getBeforeBody()
             ? loop.getYieldOp().getOperand(position)
             : loop.getConditionOp().getArgs()[position];
}

Value topos::getInitialValue(BlockArgument carry) {
  Operation *op = carry.getOwner()->getParentOp();
  if (!isa_and_present<scf::ForOp, scf::WhileOp>(op))
    return nullptr;
  OpOperand *init = cast<LoopLikeOpInterface>(op).getTiedLoopInit(carry);
  return init ? init->get() : Value();
}

Value topos::getInvariantValue(BlockArgument carry) {
  Value handed = getHandedValue(carry), initial = getInitialValue(carry);
  if (!handed)
    return nullptr;
  Operation *loop = carry.getOwner()->getParentOp();
  if (handed.getParentBlock()->getParentOp() != loop)
    return !initial || handed == initial ? handed : Value();
  auto other = dyn_cast<BlockArgument>(handed);
  if (!other)
    return nullptr;
  if (!initial)
    return getInvariantValue(other);
  // The way round an `scf.while` has two steps.
  if (other.getOwner() != carry.getOwner())
    handed = getHandedValue(other);
  return handed == carry ? initial : Value();
}

SmallVector<Value> topos::getSources(OpResult result) {
  Operation *op = result.getOwner();
  unsigned position = result.getResultNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {loop.getYieldedValues()[position], loop.getInitArgs()[position]};
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {loop.getConditionOp().getArgs()[position]};
  bool isOneBlock =
      isa<scf::ExecuteRegionOp>(op) && op->getRegion(0).hasOneBlock();
  if (!isOneBlock && !isa<scf::IfOp, scf::IndexSwitchOp>(op))
    return {};
  return llvm::map_to_vector(op->getRegions(), [&](Region &branch) {
    return branch.front().getTerminator()->getOperand(position);
  });
}

/// Returns the tensor that becomes `result` with a part replaced or the shape
/// changed, if there is one. It looks into only one side of a branch.
static Value getEarlierVersion(OpResult result) {
  using namespace tensor;
  Operation *op = result.getOwner();
  if (isa<InsertOp, InsertSliceOp>(op))
    return op->getOperand(1);
  if (isa<CastOp, CollapseShapeOp, ExpandShapeOp>(op))
    return op->getOperand(0);
  SmallVector<Value> sources = getSources(result);
  return sources.empty() ? Value() : sources.front();
}

/// Returns the carry of a loop around `tensor` of which it is a later version.
static BlockArgument findFirstVersion(Value tensor) {
  Region *start = tensor.getParentRegion();
  while (tensor) {
    auto carry = dyn_cast<BlockArgument>(tensor);
    if (!carry) {
      tensor = getEarlierVersion(cast<OpResult>(tensor));
      continue;
    }
    Value initial = getInitialValue(carry);
    if (initial && !getInvariantValue(carry) &&
        carry.getOwner()->getParentOp()->isAncestor(start->getParentOp()))
      return carry;
    tensor = initial ? initial : getHandedValue(carry);
  }
  return nullptr;
}

bool topos::isUpdatedInPlace(Value tensor) {
  BlockArgument carry = findFirstVersion(tensor);
  return carry && findFirstVersion(getHandedValue(carry)) == carry;
}
