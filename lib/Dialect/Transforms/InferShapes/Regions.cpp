//===- Regions.cpp - Carries shapes through branches and loops ------------===//

#include "Dialect/Transforms/InferShapes/Refinement.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::refinement;

ALWAYS_ENABLED_STATISTIC(numMisfits, "Ops that fail if they are reached");

/// Copies of callees and retries of loops can each double the work per level.
static constexpr int64_t kMaxVisitedOps = 5'000'000;

/// Whether `block` runs whenever the op that holds it does.
static bool isSureToRun(Block &block) {
  Region *region = block.getParent();
  if (!block.isEntryBlock())
    return false;
  return TypeSwitch<Operation *, bool>(region->getParentOp())
      .Case<func::FuncOp, scf::ExecuteRegionOp>([](auto) { return true; })
      .Case([&](scf::WhileOp loop) { return region == &loop.getBefore(); })
      .Case([&](scf::IfOp branch) {
        std::optional<int64_t> taken =
            getConstantIntValue(branch.getCondition());
        return taken && (*taken != 0) == (region == &branch.getThenRegion());
      })
      .Case([](scf::ForOp loop) {
        APInt lower, upper;
        return matchPattern(loop.getLowerBound(), m_ConstantInt(&lower)) &&
               matchPattern(loop.getUpperBound(), m_ConstantInt(&upper)) &&
               (loop.getUnsignedCmp() ? lower.ult(upper) : lower.slt(upper));
      })
      .Default(false);
}

/// Whether `block` ends in a check that fails, and so yields no real value.
static bool isDeadEnd(Block &block) {
  return llvm::any_of(block.getOps<cf::AssertOp>(), [](cf::AssertOp check) {
    return matchPattern(check.getArg(), m_Zero());
  });
}

/// Replaces `op`, and the rest of its block, with a check that fails.
static void failAtRunTime(Operation *op, StringRef message) {
  LDBG() << message << ", which is left to a run-time check";
  ++numMisfits;
  IRRewriter rewriter(op);
  Value never = arith::ConstantOp::create(rewriter, op->getLoc(),
                                          rewriter.getBoolAttr(false));
  cf::AssertOp::create(rewriter, op->getLoc(), never, message);
  eraseFrom(rewriter, op);
}

/// Gives `operand`, which is in a dead end, any value of `type`.
static void yieldPlaceholder(OpOperand &operand, Type type) {
  OpBuilder builder(operand.getOwner());
  if (operand.get().getType() != type)
    operand.set(createPlaceholder(builder, operand.getOwner()->getLoc(), type));
}

LogicalResult Refiner::visit(Region &region) {
  for (Block &block : region) {
    bool isSure = isSureToRun(block);
    for (Operation &op : llvm::make_early_inc_range(block)) {
      std::optional<std::string> misfit;
      if (failed(isSure ? visit(&op) : visitIfReached(&op, misfit)))
        return failure();
      if (misfit) {
        failAtRunTime(&op, *misfit);
        break;
      }
    }
  }
  return success();
}

/// A program may guard an op by the very shapes that do not fit it. So if `op`
/// may not be reached, that is no error yet, and `misfit` gets the message.
LogicalResult Refiner::visitIfReached(Operation *op,
                                      std::optional<std::string> &misfit) {
  std::optional<Diagnostic> error;
  {
    ScopedDiagnosticHandler keep(op->getContext(), [&](Diagnostic &reported) {
      if (!error)
        error.emplace(std::move(reported));
    });
    if (succeeded(visit(op)))
      return success();
  }
  if (!error)
    return failure();
  // Only a block that can be cut off here leaves no op half refined.
  if (isFatal || op->getBlock()->back().getNumRegions() != 0 ||
      op->hasTrait<OpTrait::IsTerminator>()) {
    op->getContext()->getDiagEngine().emit(std::move(*error));
    return failure();
  }
  misfit = describeLocation(error->getLocation()) + error->str();
  return success();
}

LogicalResult Refiner::visit(Operation *op) {
  if (++numVisitedOps > kMaxVisitedOps) {
    isFatal = true;
    return op->emitError("inferring shapes takes more than the limit of ")
           << kMaxVisitedOps << " ops";
  }
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](func::CallOp call) { return visitCall(call); })
      .Case<GradOp, VjpOp, JvpOp>([&](auto) { return visitRequest(op); })
      .Case([&](VmapOp request) { return visitVmap(request); })
      .Case<scf::IfOp, scf::IndexSwitchOp>(
          [&](auto) { return visitBranch(op); })
      .Case<scf::ForOp, scf::WhileOp>(
          [&](auto loop) { return visitLoop(loop); })
      .Default([&](Operation *) {
        for (Region &region : op->getRegions())
          if (failed(visit(region)))
            return failure();
        return refineLocally(op);
      });
}

LogicalResult Refiner::visitBranch(Operation *op) {
  SmallVector<Operation *> yields, deadEnds;
  for (Region &region : op->getRegions()) {
    if (failed(visit(region)))
      return failure();
    for (Block &block : region)
      (isDeadEnd(block) ? deadEnds : yields).push_back(block.getTerminator());
  }
  for (OpResult result : op->getResults()) {
    unsigned position = result.getResultNumber();
    Type type = yields.empty() ? result.getType() : Type();
    for (Operation *yield : yields) {
      absorbCasts(yield->getOpOperand(position));
      Type yielded = yield->getOperand(position).getType();
      type = type ? joinTypes(type, yielded, result.getType()) : yielded;
    }
    for (Operation *yield : yields)
      if (failed(castOperand(yield->getOpOperand(position), type)))
        return failure();
    for (Operation *yield : deadEnds)
      yieldPlaceholder(yield->getOpOperand(position), type);
    refine(result, type);
  }
  return success();
}

static MutableArrayRef<OpOperand> getYields(LoopLikeOpInterface loop) {
  return loop->getRegions().back().front().getTerminator()->getOpOperands();
}

/// Refines a loop as if every iteration began with these types, and leaves the
/// yielded values as static as they then are.
LogicalResult Refiner::visitLoopWith(LoopLikeOpInterface loop,
                                     ArrayRef<Type> carries) {
  for (auto [argument, type] : llvm::zip(loop.getRegionIterArgs(), carries))
    refine(argument, type);
  if (failed(visit(loop->getRegion(0))))
    return failure();
  if (auto op = dyn_cast<scf::WhileOp>(*loop)) {
    MutableArrayRef<OpOperand> passed = op.getConditionOp().getArgsMutable();
    absorbCasts(passed);
    for (auto [argument, value] : llvm::zip(op.getAfterArguments(), passed))
      refine(argument, value.get().getType());
    if (failed(visit(op.getAfter())))
      return failure();
  }
  absorbCasts(getYields(loop));
  if (isDeadEnd(loop->getRegions().back().front()))
    for (auto [next, type] : llvm::zip(getYields(loop), carries))
      yieldPlaceholder(next, type);
  return success();
}

LogicalResult Refiner::visitLoop(LoopLikeOpInterface loop) {
  SmallVector<Type> declared(ValueRange(loop.getRegionIterArgs()).getTypes());
  absorbCasts(loop.getInitsMutable());
  SmallVector<Type> carries(loop.getInits().getTypes());

  // Assume that the initial shapes last. If an iteration changes one, forget
  // that much and start again from a copy.
  while (true) {
    OpBuilder builder(loop);
    auto trial = carries == declared
                     ? loop
                     : cast<LoopLikeOpInterface>(builder.clone(*loop));
    if (failed(visitLoopWith(trial, carries))) {
      if (trial != loop)
        trial->erase();
      return failure();
    }
    SmallVector<Type> joined;
    for (auto [carry, next, bound] :
         llvm::zip(carries, getYields(trial), declared))
      joined.push_back(joinTypes(carry, next.get().getType(), bound));
    if (joined != carries) {
      LDBG() << describeLocation(loop.getLoc()) << "a carry changes its shape";
      trial->erase();
      carries = joined;
      continue;
    }
    if (trial != loop) {
      loop->replaceAllUsesWith(trial);
      std::exchange(loop, trial)->erase();
    }
    break;
  }

  for (auto [initial, next, type] :
       llvm::zip(loop.getInitsMutable(), getYields(loop), carries))
    if (failed(castOperand(initial, type)) || failed(castOperand(next, type)))
      return failure();
  auto whileLoop = dyn_cast<scf::WhileOp>(*loop);
  ValueRange finals =
      whileLoop ? whileLoop.getAfterArguments() : loop.getRegionIterArgs();
  for (auto [result, value] : llvm::zip(loop->getResults(), finals))
    refine(result, value.getType());
  return success();
}
