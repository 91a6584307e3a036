//===- HoistSlices.cpp - Computes only what a later slice reads -----------===//
//
// A classifier reads one token of its last block, so most of that block need
// not be computed. That has to be settled before differentiation: afterwards
// the gradient multiplies by the zeros around the slice, and no rewrite may
// skip those, since 0 * NaN is NaN.
//
// Ops shrink where they stand, and each use gets its own cut, just ahead of its
// user. So no op is copied, marks stay, and cotangents add up in the old order.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Transforms/HoistSlices/Parts.h"
#include "Simplify/Simplify.h"
#include "topos/Dialect/Ops.h"
#include "topos/Dialect/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <optional>
#include <utility>

namespace topos {
#define GEN_PASS_DEF_HOISTSLICESPASS
#include "topos/Dialect/Passes.h.inc"
} // namespace topos

#define DEBUG_TYPE "topos-hoist-slices"

using namespace mlir;
using namespace topos;

ALWAYS_ENABLED_STATISTIC(numShrunk, "Results limited to the part that is read");

/// A stripe must leave out one entry in this many. Less does not repay the odd
/// extents, and the pads in the gradient.
static constexpr int64_t kLeastSaving = 4;

/// A dynamic period is taken to be long.
static bool savesEnough(const Stripe &stripe) {
  int64_t period = stripe.period.getEntry();
  return !stripe.period.isStatic() ||
         period - stripe.length >= llvm::divideCeilSigned(period, kLeastSaving);
}

/// The gradient of a broadcast is a sum, but other views cost nothing.
static bool isFree(Operation *op) {
  return op->hasTrait<trait::View>() && !isa<BroadcastOp, BroadcastAlongOp>(op);
}

namespace {
/// The functions that one call alone uses, which may so return less.
using SoleCallees = DenseMap<StringAttr, func::FuncOp>;

/// Moves each slice of one function as far up as it goes.
class SliceHoister {
public:
  SliceHoister(const SoleCallees &callees, SetVector<func::FuncOp> &worklist)
      : callees(callees), worklist(worklist) {}

  /// Returns whether anything changed.
  bool run(func::FuncOp function);

private:
  /// That `result` need only be `part`.
  struct Step {
    OpResult result;
    Part part;
    SmallVector<Part> sources = {};
  };

  bool isUnused(Operation *op) const;
  OpOperand *findReturn(OpResult result) const;
  std::optional<Part> findDemand(OpResult result) const;
  void plan(OpResult result);
  void shrinkOp(const Step &step);
  void shrinkCall(OpResult result, const Part &part);

  const SoleCallees &callees;
  SetVector<func::FuncOp> &worklist;
  DominanceInfo dominance;
  /// Users come before their producers in both.
  SmallVector<Step> steps;
  SetVector<Operation *> unused;
  /// A use that is not listed reads all, and a value that is not listed is all.
  DenseMap<OpOperand *, Part> demands;
  DenseMap<Value, Part> held;
};
} // namespace

bool SliceHoister::isUnused(Operation *op) const {
  auto isDead = [&](Operation *user) { return unused.contains(user); };
  return llvm::all_of(op->getUsers(), isDead) && isPlain(op);
}

/// Where the callee returns `result` of a call, if a slice can go in there.
OpOperand *SliceHoister::findReturn(OpResult result) const {
  auto call = dyn_cast<func::CallOp>(result.getOwner());
  func::FuncOp callee =
      call ? callees.lookup(call.getCalleeAttr().getAttr()) : nullptr;
  if (!callee || callee->isAncestor(call))
    return nullptr;
  OpOperand &use = callee.front().back().getOpOperand(result.getResultNumber());
  Operation *producer = use.get().getDefiningOp();
  return producer && isPlain(producer) && use.get().hasOneUse() ? &use
                                                                : nullptr;
}

/// The least part that serves all uses, unless each of them reads everything.
std::optional<Part> SliceHoister::findDemand(OpResult result) const {
  std::optional<Part> demand;
  bool isReadWhole = false;
  for (OpOperand &use : result.getUses()) {
    auto found = demands.find(&use);
    if (found == demands.end())
      isReadWhole |= !unused.contains(use.getOwner());
    else if (demand)
      cover(*demand, found->second);
    else
      demand = found->second;
  }
  if (demand)
    for (auto [axis, stripe] : llvm::enumerate(*demand))
      if (isReadWhole || !savesEnough(stripe) ||
          !fits(result, static_cast<int64_t>(axis), stripe, dominance))
        stripe = Stripe();
  return demand;
}

void SliceHoister::plan(OpResult result) {
  Operation *op = result.getOwner();
  std::optional<Part> demand = findDemand(result);
  if (!demand && !isa<NarrowOp>(op))
    return;

  Part part = demand.value_or(getWhole(result));
  StringRef obstacle = isWhole(part) ? "most of it is read" : "";
  if (isPlain(op)) {
    SmallVector<Part> sources = findSources(op, part);
    for (auto [use, source] : llvm::zip_equal(op->getOpOperands(), sources))
      if (!isWhole(source))
        demands[&use] = source;
    if (!isWhole(part) || isa<NarrowOp>(op))
      steps.push_back({result, std::move(part), std::move(sources)});
    else if (obstacle.empty())
      obstacle = "it cannot compute less along that axis";
  } else if (obstacle.empty() && findReturn(result) &&
             llvm::all_of(part, std::mem_fn(&Stripe::isStatic))) {
    steps.push_back({result, std::move(part)});
  } else if (obstacle.empty()) {
    obstacle = "no slice passes through such an op";
  }
  if (demand && !obstacle.empty())
    LDBG() << describeLocation(op->getLoc()) << "'" << op->getName()
           << "' stays whole: " << obstacle;
}

void SliceHoister::shrinkOp(const Step &step) {
  Operation *op = step.result.getOwner();
  // The reverse sweep then meets the cuts in the order of the operands.
  OpBuilder b(op);
  for (OpOperand &use : llvm::reverse(op->getOpOperands())) {
    auto demand = demands.find(&use);
    if (demand == demands.end())
      continue;
    Part present = held.lookup_or(use.get(), getWhole(use.get()));
    use.set(cut(b, op->getLoc(), use.get(), present, demand->second));
  }
  shrink(op, step.part, step.sources);
}

void SliceHoister::shrinkCall(OpResult result, const Part &part) {
  OpOperand &use = *findReturn(result);
  Operation *terminator = use.getOwner();
  OpBuilder b(terminator);
  use.set(cut(b, result.getLoc(), use.get(), getWhole(result), part));
  result.setType(use.get().getType());

  auto callee = cast<func::FuncOp>(terminator->getParentOp());
  callee.setType(b.getFunctionType(callee.getArgumentTypes(),
                                   terminator->getOperandTypes()));
  worklist.insert(callee);
}

bool SliceHoister::run(func::FuncOp function) {
  // A user that comes too late for its producer is taken to read all.
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (isUnused(op))
      unused.insert(op);
    else
      for (OpResult result : op->getResults())
        plan(result);
  });

  SmallVector<Step> taken;
  auto isShrunk = [&](Value operand) { return held.contains(operand); };
  for (Step &step : llvm::reverse(steps)) {
    Operation *op = step.result.getOwner();
    // Cutting ahead of a view is no better than cutting after it.
    if (isFree(op) && llvm::none_of(op->getOperands(), isShrunk))
      continue;
    if (!isWhole(step.part)) {
      LDBG() << describeLocation(op->getLoc()) << "'" << op->getName()
             << "' gives " << getPartType(step.result.getType(), step.part)
             << " of " << step.result.getType();
      held[step.result] = step.part;
      ++numShrunk;
    }
    keepChecks(step.result, step.part);
    taken.push_back(std::move(step));
  }
  for (const Step &step : taken) {
    if (isa<func::CallOp>(step.result.getOwner()))
      shrinkCall(step.result, step.part);
    else
      shrinkOp(step);
  }
  if (held.empty())
    return false;
  // Their operands may have shrunk.
  for (Operation *op : unused)
    op->erase();
  return true;
}

static SoleCallees findSoleCallees(ModuleOp module) {
  SoleCallees callees;
  auto uses = SymbolTable::getSymbolUses(&module.getBodyRegion());
  if (!uses)
    return callees;
  DenseMap<StringAttr, int64_t> counts;
  for (const SymbolTable::SymbolUse &use : *uses)
    ++counts[use.getSymbolRef().getRootReference()];
  // A custom rule or a result's attribute may depend on the result's type.
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPrivate() && counts.lookup(function.getNameAttr()) == 1 &&
        function.getBody().hasOneBlock() &&
        isa<func::ReturnOp>(function.front().back()) &&
        !function->hasAttr(attr::kCustomVjp) && !function.getResAttrs())
      callees[function.getNameAttr()] = function;
  return callees;
}

namespace {
struct HoistSlicesPass : topos::impl::HoistSlicesPassBase<HoistSlicesPass> {
  void runOnOperation() override {
    SoleCallees callees = findSoleCallees(getOperation());
    SetVector<func::FuncOp> worklist(llvm::from_range,
                                     getOperation().getOps<func::FuncOp>());
    while (!worklist.empty()) {
      func::FuncOp function = worklist.pop_back_val();
      // Where a reshape merges two sliced axes, one of them passes per round.
      for (int64_t round = 0; round < kMaxRank; ++round)
        if (!SliceHoister(callees, worklist).run(function))
          break;
    }
  }
};
} // namespace
