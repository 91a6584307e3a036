//===- Totals.cpp - Totals that loops add up in f32 -----------------------===//

#include "Autodiff/Core/Rewrites.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/MapVector.h"

#include <utility>

using namespace mlir;
using namespace topos;

/// Returns the outermost op that repeats `use` without repeating the definition
/// of its value, if there is one.
static Operation *findRepetition(OpOperand &use, const Activity &activity) {
  Value value = use.get();
  Operation *outermost = nullptr;
  for (Operation *op = use.getOwner()->getParentOp();
       op && activity.isActive(op) &&
       !op->isAncestor(value.getParentBlock()->getParentOp());
       op = op->getParentOp())
    // The rule of a structured op adds up the cotangent of a scalar by itself.
    if (isa<LoopLikeOpInterface>(op) ||
        (isa<linalg::LinalgOp>(op) && isa<TensorType>(value.getType())))
      outermost = op;
  return outermost;
}

/// Makes `use` get its value from `wide`. A part is taken before it is
/// truncated, so that its gradient still costs as much as the part.
static void readFrom(Value wide, OpOperand &use, const Arithmetic &arithmetic) {
  Operation *user = use.getOwner();
  Location loc = user->getLoc();
  Type narrow = getElementTypeOrSelf(use.get());
  OpBuilder builder(user);
  if (!arithmetic.readsPart(user))
    return use.set(arithmetic.createConvert(builder, loc, wide, narrow));

  Operation *copy = builder.clone(*user);
  copy->setOperand(0, wide);
  Value part = copy->getResult(0);
  Type element = getElementTypeOrSelf(wide);
  for (OpOperand &padding : copy->getOpOperands()) {
    OpBuilder before(copy);
    if (padding.get().getType() == narrow)
      padding.set(
          arithmetic.createConvert(before, loc, padding.get(), element));
  }
  auto shaped = dyn_cast<ShapedType>(part.getType());
  part.setType(shaped ? shaped.clone(element) : element);
  user->getResult(0).replaceAllUsesWith(
      arithmetic.createConvert(builder, loc, part, narrow));
  user->erase();
}

bool topos::widenTotals(Block &block, const Activity &activity,
                        const Arithmetic &arithmetic) {
  llvm::MapVector<std::pair<Operation *, Value>, SmallVector<OpOperand *>> uses;
  block.walk([&](Operation *op) {
    if (!activity.isActive(op) && !op->hasTrait<OpTrait::IsTerminator>())
      return;
    for (OpOperand &use : op->getOpOperands())
      if (isNarrow(use.get().getType()) && activity.isActive(use.get()))
        if (Operation *loop = findRepetition(use, activity))
          uses[{loop, use.get()}].push_back(&use);
  });

  for (auto &[key, repeated] : uses) {
    // The value in the key is gone if it was a part of an outer one.
    Value value = repeated.front()->get();
    OpBuilder builder(key.first);
    Value wide = arithmetic.createConvert(builder, key.first->getLoc(), value,
                                          getSumType(value.getType()));
    for (OpOperand *use : repeated)
      readFrom(wide, *use, arithmetic);
  }
  return !uses.empty();
}
