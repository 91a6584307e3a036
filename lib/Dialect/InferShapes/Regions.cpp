//===- Regions.cpp - Carries shapes through branches and loops ------------===//

#include "InferShapes/Refinement.h"
#include "InferShapes/Refiner.h"
#include "topos/Dialect/Ops.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::refinement;

/// Copies of callees and retries of loops can each double the work per level.
static constexpr int64_t kMaxVisitedOps = 5'000'000;

LogicalResult Refiner::visit(Region &region) {
  for (Block &block : region)
    for (Operation &op : llvm::make_early_inc_range(block))
      if (failed(visit(&op)))
        return failure();
  return success();
}

LogicalResult Refiner::visit(Operation *op) {
  if (++numVisitedOps > kMaxVisitedOps)
    return op->emitError("inferring shapes takes more than the limit of ")
           << kMaxVisitedOps << " ops";
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](func::CallOp call) { return visitCall(call); })
      .Case<GradOp, VjpOp, JvpOp>([&](auto) { return visitRequest(op); })
      .Case([&](scf::IfOp branch) { return visitIf(branch); })
      .Case<scf::ForOp, scf::WhileOp>(
          [&](auto loop) { return visitLoop(loop); })
      .Default([&](Operation *) {
        for (Region &region : op->getRegions())
          if (failed(visit(region)))
            return failure();
        return refineLocally(op);
      });
}

LogicalResult Refiner::visitIf(scf::IfOp op) {
  if (failed(visit(op.getThenRegion())) || failed(visit(op.getElseRegion())))
    return failure();
  for (OpResult result : op.getResults()) {
    OpOperand &onTrue = op.thenYield()->getOpOperand(result.getResultNumber());
    OpOperand &onFalse = op.elseYield()->getOpOperand(result.getResultNumber());
    absorbCasts(onTrue);
    absorbCasts(onFalse);
    Type type = joinTypes(onTrue.get().getType(), onFalse.get().getType(),
                          result.getType());
    if (failed(castOperand(onTrue, type)) || failed(castOperand(onFalse, type)))
      return failure();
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
    if (failed(visitLoopWith(trial, carries)))
      return failure();
    SmallVector<Type> joined;
    for (auto [carry, next, bound] :
         llvm::zip(carries, getYields(trial), declared))
      joined.push_back(joinTypes(carry, next.get().getType(), bound));
    if (joined != carries) {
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
