//===- Guards.cpp - Selects that only mend a NaN --------------------------===//

#include "Codegen/IR/Guards.h"

#include "Codegen/IR/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Whether `product` is 0 or NaN wherever `factor` is 0.
static bool isMultipleOf(Value product, Value factor, unsigned depth = 4) {
  if (product == factor)
    return true;
  Operation *op = product.getDefiningOp();
  if (depth == 0 ||
      !isa_and_present<arith::DivFOp, arith::MulFOp, arith::NegFOp>(op))
    return false;
  return isMultipleOf(op->getOperand(0), factor, depth - 1) ||
         (isa<arith::MulFOp>(op) &&
          isMultipleOf(op->getOperand(1), factor, depth - 1));
}

/// `x`, if `condition` is `x != 0`.
static Value matchNonZero(Value condition) {
  auto test = condition.getDefiningOp<arith::CmpFOp>();
  return test && test.getPredicate() == arith::CmpFPredicate::UNE &&
                 matchPattern(test.getRhs(), m_AnyZeroFloat())
             ? test.getLhs()
             : Value();
}

/// `x`, if `condition` is `... && isnan(x)`.
static Value matchNaN(Value condition) {
  auto both = condition.getDefiningOp<arith::AndIOp>();
  auto test = both ? both.getRhs().getDefiningOp<arith::CmpFOp>() : nullptr;
  return test && test.getPredicate() == arith::CmpFPredicate::UNO &&
                 test.getLhs() == test.getRhs()
             ? test.getLhs()
             : Value();
}

/// Whether `condition` holds only where `product` is NaN.
static bool impliesNaN(Value condition, Value product) {
  if (Value tested = matchNaN(condition))
    return tested == product;
  // Topos ops spell it `where(factor, 0, product) != 0`.
  Value mask = matchNonZero(condition);
  auto inner = mask ? mask.getDefiningOp<arith::SelectOp>() : nullptr;
  Value factor = inner ? matchNonZero(inner.getCondition()) : Value();
  return factor && matchPattern(inner.getTrueValue(), m_AnyZeroFloat()) &&
         inner.getFalseValue() == product && isMultipleOf(product, factor);
}

Value kernel::getGuardedProduct(Operation *op) {
  auto select = dyn_cast<arith::SelectOp>(op);
  return select && impliesNaN(select.getCondition(), select.getFalseValue())
             ? select.getFalseValue()
             : Value();
}

Value kernel::getTestedValue(Operation *op) {
  if (Value product = getGuardedProduct(op))
    return product;
  auto select = dyn_cast<arith::SelectOp>(op);
  Value tested = select ? matchNaN(select.getCondition()) : Value();
  auto difference = tested ? tested.getDefiningOp<arith::SubFOp>() : nullptr;
  return difference && difference.getLhs() == difference.getRhs()
             ? difference.getLhs()
             : tested;
}

SetVector<Operation *> kernel::findUnguarded(NestOp nest) {
  SmallVector<Operation *> roots(nest.getOps<ReduceOp>());
  roots.push_back(nest.getBody()->getTerminator());
  return getSlice(roots, [&](OpOperand &use) {
    Value product = getGuardedProduct(use.getOwner());
    return findDefinition(product ? product : use.get(), nest.getBody());
  });
}

bool kernel::maySumUnguarded(NestOp nest, const Variance &variance) {
  // A second run could read what the first has stored.
  if (llvm::any_of(nest.getStores(),
                   [&](StoreOp store) { return variance.isInner(store); }))
    return false;
  SetVector<Operation *> needed = findUnguarded(nest);
  // The values that are NaN without the guards, if they differ at all.
  DenseSet<Value> exposed;
  auto isExposed = [&](Value value) { return exposed.contains(value); };
  for (Operation &op : *nest.getBody()) {
    if (!variance.isInner(&op) || !needed.contains(&op))
      continue;
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      // A NaN has to last through all later steps.
      std::optional<Combiner> sum = Combiner::match(reduce);
      if (!sum || !isa<arith::AddFOp>(sum->op))
        return false;
    } else if (getGuardedProduct(&op)) {
      exposed.insert(op.getResult(0));
    } else if (llvm::any_of(op.getOperands(), isExposed)) {
      if (!isa<arith::AddFOp, arith::DivFOp, arith::ExtFOp, arith::MulFOp,
               arith::NegFOp, arith::SubFOp, arith::TruncFOp>(op))
        return false;
      exposed.insert(op.getResult(0));
    }
  }
  return !exposed.empty();
}
