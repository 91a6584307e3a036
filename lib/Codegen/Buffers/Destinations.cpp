//===- Destinations.cpp - Computes values where they are wanted -----------===//

#include "Codegen/Buffers/Destinations.h"

#include "Codegen/IR/KernelOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The operand that `value` is an updated version of, if there is one.
static OpOperand *getUpdatedOperand(Value value) {
  auto result = dyn_cast<OpResult>(value);
  if (!result)
    return nullptr;
  if (auto loop = dyn_cast<scf::ForOp>(result.getOwner()))
    return loop.getTiedLoopInit(result);
  if (auto op = dyn_cast<DestinationStyleOpInterface>(result.getOwner()))
    return op.getTiedOpOperand(result);
  return nullptr;
}

/// If `value` is a reshape of a static shape, `tensor` with that undone.
static Value undoReshape(Value value, Value tensor) {
  ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(tensor);
  if (auto op = value.getDefiningOp<tensor::CollapseShapeOp>();
      op && op.getSrcType().hasStaticShape())
    return tensor::ExpandShapeOp::create(b, op.getSrcType(), tensor,
                                         op.getReassociationIndices());
  if (auto op = value.getDefiningOp<tensor::ExpandShapeOp>();
      op && op.getSrcType().hasStaticShape())
    return tensor::CollapseShapeOp::create(b, op.getSrcType(), tensor,
                                           op.getReassociationIndices());
  return {};
}

void kernel::computeInto(Value value, Value destination, Operation *notBefore) {
  if (Value view =
          destination.use_empty() ? undoReshape(value, destination) : Value())
    return computeInto(value.getDefiningOp()->getOperand(0), view, notBefore);

  OpOperand *first = nullptr;
  while (OpOperand *updated = getUpdatedOperand(value)) {
    first = updated;
    value = updated->get();
  }
  Block *block = destination.getParentBlock();
  if (!first || !value.getDefiningOp<tensor::EmptyOp>() ||
      value.getType() != destination.getType() ||
      first->getOwner()->getBlock() != block)
    return;
  Operation *writer = first->getOwner();
  if (notBefore && !notBefore->isBeforeInBlock(writer))
    return;

  auto launch = dyn_cast<LaunchOp>(writer);
  for (OpOperand &use : destination.getUses()) {
    Operation *user = block->findAncestorOpInBlock(*use.getOwner());
    bool isDone = user && user->isBeforeInBlock(writer);
    bool readsInStep = launch && use.getOwner() == launch &&
                       !launch.isDpsInit(&use) &&
                       launch.mayOverwrite(use, *first);
    if (!isDone && !readsInStep)
      return;
  }
  first->set(destination);
}

/// The buffer that `value` is a view of.
static Value getViewedBuffer(Value value) {
  while (auto view = value.getDefiningOp<ViewLikeOpInterface>())
    value = view.getViewSource();
  return value;
}

/// The buffer whose elements `value` has, all of them and in their order.
static Value skipReshapes(Value value) {
  while (isa_and_present<memref::CollapseShapeOp, memref::ExpandShapeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value kernel::cloneBuffer(OpBuilder &builder, Location loc, Value buffer) {
  Value copy = memref::AllocOp::create(
      builder, loc, memref::getMixedSizes(builder, loc, buffer),
      getElementTypeOrSelf(buffer));
  memref::CopyOp::create(builder, loc, buffer, copy);
  return copy;
}

void kernel::emitSimultaneousCopies(OpBuilder &builder, Location loc,
                                    ArrayRef<BufferCopy> copies) {
  SmallVector<BufferCopy> needed;
  DenseSet<Value> targets;
  for (const BufferCopy &copy : copies) {
    if (skipReshapes(copy.source) == copy.target)
      continue;
    needed.push_back(copy);
    if (!copy.target.use_empty())
      targets.insert(getViewedBuffer(copy.target));
  }
  for (BufferCopy &copy : needed) {
    // What comes out of a branch or a loop may be any buffer.
    Value source = getViewedBuffer(copy.source);
    bool isKnown =
        isa<BlockArgument>(source) ||
        isa<memref::AllocOp, memref::GetGlobalOp>(source.getDefiningOp());
    if (isKnown ? targets.contains(source) : !targets.empty())
      copy.source = cloneBuffer(builder, loc, copy.source);
  }
  for (const BufferCopy &copy : needed)
    memref::CopyOp::create(builder, loc, copy.source, copy.target);
}
