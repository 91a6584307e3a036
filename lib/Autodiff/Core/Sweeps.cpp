//===- Sweeps.cpp - The reverse and the forward sweep ---------------------===//

#include "topos/Autodiff/Sweeps.h"

#include "Autodiff/Core/Rewrites.h"
#include "topos/Autodiff/Differentiator.h"
#include "topos/Autodiff/Interfaces.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <atomic>
#include <utility>

using namespace mlir;
using namespace topos;

#define DEBUG_TYPE "topos-autodiff"
ALWAYS_ENABLED_STATISTIC(numRules, "Derivative rules applied");

Sweep::Sweep(Differentiator &differentiator, const Arithmetic &arithmetic,
             Activity activity, Block &block)
    : differentiator(differentiator), arithmetic(arithmetic),
      activity(std::move(activity)),
      builder(block.getParentOp()->getContext(), this),
      loc(block.getParentOp()->getLoc()), opCount(differentiator.addedOpCount) {
  block.walk([&](Operation *) { ++opCount; });
}

Value Sweep::createZero(Value primal) {
  return arithmetic.createZero(builder, loc, primal);
}

Value Sweep::createZero(Type type, ValueRange dynamicExtents) {
  return arithmetic.createSplat(builder, loc, type, dynamicExtents, 0);
}

Value Sweep::createOnes(Value primal) {
  if (isa<DifferentiableTypeInterface>(primal.getType()))
    return createZero(primal);
  return arithmetic.createSplatLike(builder, loc, primal, 1);
}

Value Sweep::createAdd(Value primal, Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  if (auto foreign = dyn_cast<DifferentiableTypeInterface>(primal.getType()))
    return foreign.createAdd(builder, loc, lhs, rhs);
  lhs = conform(primal, lhs);
  return arithmetic.createAdd(builder, loc, lhs, conform(primal, rhs));
}

Value Sweep::lookup(Value primal) const { return derivatives.lookup(primal); }

Value Sweep::lookupOrZero(Value primal) {
  Value derivative = lookup(primal);
  return derivative ? derivative : createZero(primal);
}

void Sweep::assign(Value primal, Value derivative) {
  if (derivative && isActive(primal))
    derivatives[primal] = conform(primal, derivative);
  else
    derivatives.erase(primal);
}

Value Sweep::conform(Value primal, Value derivative) {
  Type type = getCotangentType(primal.getType());
  if (derivative.getType() == type || !isa<TensorType>(type))
    return derivative;
  return tensor::CastOp::create(builder, loc, type, derivative);
}

void Sweep::replaceOp(Operation *op, Operation *replacement) {
  for (auto [from, to] :
       llvm::zip_first(op->getResults(), replacement->getResults())) {
    from.replaceAllUsesWith(to);
    if (activity.values.erase(from))
      activity.values.insert(to);
    if (Value derivative = lookup(from)) {
      derivatives.erase(from);
      derivatives[to] = derivative;
    }
  }
  if (activity.ops.erase(op))
    activity.ops.insert(replacement);
  op->erase();
}

Operation *topos::rebuild(Operation *op, ValueRange operands,
                          TypeRange resultTypes) {
  OperationState state(op->getLoc(), op->getName(), operands, resultTypes,
                       op->getAttrDictionary().getValue());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  return OpBuilder(op).create(state);
}

Operation *Sweep::extendOp(Operation *op, ValueRange operands,
                           TypeRange resultTypes) {
  SmallVector<Value> allOperands(op->getOperands());
  SmallVector<Type> allTypes(op->getResultTypes());
  llvm::append_range(allOperands, operands);
  llvm::append_range(allTypes, resultTypes);
  Operation *extended = rebuild(op, allOperands, allTypes);
  replaceOp(op, extended);
  return extended;
}

SmallVector<Operation *> Sweep::getActiveOps(Block &block) const {
  return llvm::filter_to_vector(
      llvm::make_pointer_range(block),
      [&](Operation *op) { return activity.isActive(op); });
}

LogicalResult Sweep::runRule(Operation *op, StringRef mode,
                             function_ref<LogicalResult()> rule) {
  Location outer = std::exchange(loc, op->getLoc());
  LDBG() << loc << ": the " << mode << " rule of '" << op->getName()
         << "' runs";
  ++numRules;
  // The rule may erase its op, and may fail without a word.
  OperationName name = op->getName();
  std::atomic<bool> hasReported = false;
  ScopedDiagnosticHandler watcher(loc.getContext(), [&](Diagnostic &said) {
    if (said.getSeverity() == DiagnosticSeverity::Error)
      hasReported = true;
    return failure();
  });
  if (failed(rule())) {
    if (!hasReported)
      emitError(loc) << "cannot differentiate '" << name << "': its " << mode
                     << " rule failed";
    return failure();
  }
  if (opCount > kMaxOpCount)
    return emitError(loc) << "the derivatives exceed the limit of "
                          << kMaxOpCount << " ops";
  loc = outer;
  return success();
}

void ReverseSweep::contribute(Value primal, Value cotangent) {
  if (isActive(primal))
    assign(primal, createAdd(primal, lookup(primal), cotangent));
}

Value ReverseSweep::read(Value primal) {
  readUndeclared |= !readSet.contains(primal);
  return primal;
}

LogicalResult ReverseSweep::sweep(Block &block) {
  // The rule of the enclosing op goes on with its own read set afterwards.
  auto outerReadSet = std::move(readSet);
  SmallVector<Operation *> ops = getActiveOps(block);
  for (Operation *op : llvm::reverse(ops)) {
    if (llvm::none_of(op->getResults(), [&](Value v) { return !!lookup(v); }))
      continue;
    auto rules = cast<DifferentiableOpInterface>(op);
    SmallVector<Value> reads;
    rules.getReads(getActivity(), reads);
    readSet = {reads.begin(), reads.end()};

    OperationName name = op->getName();
    auto rule = [&]() -> LogicalResult {
      if (failed(rules.reverse(*this)))
        return failure();
      if (readUndeclared)
        return emitError(getLoc()) << "the rule of '" << name
                                   << "' reads a value outside its read set";
      return success();
    };
    if (failed(runRule(op, "reverse", rule)))
      return failure();
  }
  readSet = std::move(outerReadSet);
  return success();
}

LogicalResult ForwardSweep::sweep(Block &block) {
  OpBuilder::InsertionGuard guard(getBuilder());
  for (Operation *op : getActiveOps(block)) {
    getBuilder().setInsertionPointAfter(op);
    auto rules = cast<DifferentiableOpInterface>(op);
    if (failed(runRule(op, "forward", [&] { return rules.forward(*this); })))
      return failure();
  }
  return success();
}
