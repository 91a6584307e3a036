//===- Linearity.cpp - Whether a custom rule can be transposed ------------===//
//
// A function is linear if its own derivative does not depend on where it is
// taken, and if its arguments reach its results only where derivatives flow.
//
//===----------------------------------------------------------------------===//

#include "Linearity.h"

#include "topos/Autodiff/Activity.h"
#include "topos/Autodiff/Inlining.h"
#include "topos/Autodiff/Interfaces.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;

/// Whether `use` asks only for extents, or whether entries are zero or NaN.
static bool ignoresMagnitude(OpOperand &use) {
  using arith::CmpFPredicate;
  return TypeSwitch<Operation *, bool>(use.getOwner())
      .Case([](tensor::DimOp) { return true; })
      .Case([&](WhereOp op) {
        return &use == &op.getMaskMutable() &&
               op.getMask().getType().getElementType().isFloat();
      })
      .Case([](CompareOp op) {
        return op.getPredicate() == Predicate::Eq ||
               op.getPredicate() == Predicate::Ne;
      })
      .Case([](arith::CmpFOp op) {
        return llvm::is_contained({CmpFPredicate::OEQ, CmpFPredicate::UNE,
                                   CmpFPredicate::ORD, CmpFPredicate::UNO},
                                  op.getPredicate());
      })
      .Default(false);
}

/// Whether the reverse rule of the user of an active value needs that value, or
/// the user's own result.
static bool isCurved(OpOperand &use, const Activity &activity) {
  // The ops in a region answer for it, and a custom rule is taken on trust.
  auto rules = dyn_cast<DifferentiableOpInterface>(use.getOwner());
  if (!rules || rules->getNumRegions() != 0 || isa<func::CallOp>(*rules))
    return false;
  SmallVector<Value> reads;
  rules.getReads(activity, reads);
  return llvm::any_of(reads, [&](Value read) {
    return read == use.get() || read.getDefiningOp() == use.getOwner();
  });
}

static Operation *findNonlinearOp(Block &block, ValueRange seeds,
                                  const Activity &activity) {
  SetVector<Value> varied(seeds.begin(), seeds.end());
  auto addActive = [&](ValueRange values) {
    for (Value value : values)
      if (activity.isActive(value))
        varied.insert(value);
  };
  block.walk([&](Block *nested) { addActive(nested->getArguments()); });
  block.walk([&](Operation *op) { addActive(op->getResults()); });

  for (size_t next = 0; next < varied.size(); ++next) {
    Value value = varied[next];
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      Operation *owner =
          user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user;
      if (ignoresMagnitude(use))
        continue;
      if (owner != block.getParentOp() && !activity.isActive(owner))
        varied.insert_range(owner->getResults());
      else if (!activity.isActive(value))
        return value.getDefiningOp() ? value.getDefiningOp() : user;
      else if (isCurved(use, activity))
        return user;
    }
  }
  return nullptr;
}

LogicalResult topos::checkLinear(func::FuncOp rule, unsigned firstSeed,
                                 SymbolTableCollection &symbolTables) {
  if (!rule.getBody().hasOneBlock())
    return success();
  OwningOpRef copy(cast<func::FuncOp>(OpBuilder(rule).clone(*rule)));
  Block &block = copy->front();
  if (failed(inlineCalls(block, symbolTables)))
    return failure();
  ValueRange seeds = block.getArguments().drop_front(firstSeed);
  FailureOr<Activity> activity =
      Activity::analyze(block, seeds, block.getTerminator()->getOperands());
  if (failed(activity))
    return failure();
  Operation *op = findNonlinearOp(block, seeds, *activity);
  if (!op)
    return success();
  return emitError(op->getLoc())
         << "forward mode needs the custom rule @" << rule.getName()
         << " to be linear in its cotangents, but '" << op->getName()
         << "' is not; use reverse mode, or call the function without its rule";
}
