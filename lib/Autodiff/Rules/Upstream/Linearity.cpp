//===- Linearity.cpp - Whether a custom rule can be transposed ------------===//
//
// A function is linear if its own derivative does not depend on where it is
// taken, if its arguments reach its results only where derivatives flow, and
// if it adds nothing to them.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Rules/Upstream/Helpers.h"

#include "Autodiff/Buffers/Buffers.h"
#include "Autodiff/Core/Preparation.h"
#include "Autodiff/Core/Rewrites.h"
#include "topos/Autodiff/Activity.h"
#include "topos/Autodiff/Interfaces.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;

/// Whether `use` asks only for extents, or whether entries are zero or NaN.
static bool ignoresMagnitude(OpOperand &use) {
  using arith::CmpFPredicate;
  if (auto test = dyn_cast<arith::CmpFOp>(use.getOwner()))
    return llvm::is_contained({CmpFPredicate::OEQ, CmpFPredicate::UNE,
                               CmpFPredicate::ORD, CmpFPredicate::UNO},
                              test.getPredicate());
  auto rules = dyn_cast<DifferentiableOpInterface>(use.getOwner());
  return rules && (isa<tensor::DimOp>(*rules) || rules.ignoresMagnitude(use));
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

static bool isFloat(Value value) {
  return getElementTypeOrSelf(value).isFloat();
}

/// Whether `value` is plainly made of arguments of `block` and constants other
/// than zero. What comes out of a region is not looked into.
static bool isNonzero(Value value, Block &block) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next];
    Operation *op = source.getDefiningOp();
    if (op ? op->getNumRegions() != 0 || isa<tensor::EmptyOp>(op) ||
                 matchPattern(source, m_AnyZeroFloat())
           : source.getParentBlock() != &block)
      return false;
    if (op)
      sources.insert_range(llvm::make_filter_range(op->getOperands(), isFloat));
  }
  return true;
}

/// Finds an op that takes a float which neither depends on the seeds nor is a
/// factor of them, as in `g + 1`.
static Operation *findOffset(Block &block, const Activity &activity) {
  Operation *found = nullptr;
  block.walk([&](Operation *op) {
    auto rules = dyn_cast<DifferentiableOpInterface>(op);
    bool isJudged = rules ? activity.isActive(op) && op->getNumRegions() == 0
                          : op == block.getTerminator();
    if (!isJudged)
      return;
    SmallVector<Value> factors;
    if (rules)
      rules.getReads(activity, factors);
    for (Value operand : llvm::make_filter_range(op->getOperands(), isFloat))
      if (!activity.isActive(operand) &&
          !llvm::is_contained(factors, operand) && isNonzero(operand, block))
        found = op;
  });
  return found;
}

LogicalResult topos::checkLinear(func::FuncOp rule, unsigned firstSeed,
                                 ArrayRef<unsigned> results,
                                 SymbolTableCollection &symbolTables) {
  if (!rule.getBody().hasOneBlock())
    return success();
  OwningOpRef copy(cast<func::FuncOp>(OpBuilder(rule).clone(*rule)));
  Block &block = copy->front();
  Operation *terminator = block.getTerminator();
  terminator->setOperands(llvm::map_to_vector(results, [&](unsigned result) {
    return terminator->getOperand(result);
  }));
  if (failed(structure(block, symbolTables)))
    return failure();
  ValueRange seeds = block.getArguments().drop_front(firstSeed);
  if (passesThroughMemory(block, seeds, terminator->getOperands()))
    promoteLocalBuffers(block);
  FailureOr<Activity> activity =
      Activity::analyze(block, seeds, terminator->getOperands());
  if (failed(activity))
    return failure();
  Operation *op = findNonlinearOp(block, seeds, *activity);
  if (!op)
    op = findOffset(block, *activity);
  if (!op)
    return success();
  return emitError(op->getLoc())
         << "forward mode needs the custom rule @" << rule.getName()
         << " to be linear in its cotangents, but '" << op->getName()
         << "' is not; use reverse mode, or call the function without its rule";
}
