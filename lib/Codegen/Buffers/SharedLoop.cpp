//===- SharedLoop.cpp - A loop whose trips threads may share --------------===//

#include "Codegen/Buffers/SharedLoop.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Nest.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Kernels see an i1 as a byte, so theirs would be another type.
static bool isFlat(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && buffer.hasStaticShape() && buffer.getLayout().isIdentity() &&
         !buffer.getMemorySpace() && buffer.getElementType().isIntOrFloat() &&
         !buffer.getElementType().isInteger(1);
}

/// Finds how a kernel gets `value`, if it can.
static bool capture(SharedLoop &shared, Value value) {
  Operation *op = value.getDefiningOp();
  Type type = value.getType();
  bool isConstant = op && op->hasTrait<OpTrait::ConstantLike>();
  if (!isConstant && (isFlat(type) || type.isIntOrIndexOrFloat())) {
    shared.operands.insert(value);
    return true;
  }
  if (!op || op->getNumRegions() != 0 || !isMemoryEffectFree(op) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value x) { return capture(shared, x); }))
    return false;
  shared.prologue.insert(op);
  return true;
}

/// A kernel cannot fail, call, fork or reach the heap.
static bool fitsKernel(scf::ForallOp loop) {
  auto check = [&](Operation *op) -> WalkResult {
    if (auto alloc = dyn_cast<memref::AllocOp>(op))
      return success(op->getParentOp() == loop && isFlat(alloc.getType()));
    return failure(
        isa<LaunchOp, CallOpInterface, cf::AssertOp, memref::DeallocOp>(op));
  };
  return !loop.getBody()->walk(check).wasInterrupted();
}

std::optional<SharedLoop> SharedLoop::match(Operation *op) {
  auto loop = dyn_cast<scf::ForallOp>(op);
  if (!loop || !loop->hasAttr(attr::kTripCycles) || loop.getNumResults() != 0 ||
      !loop.isNormalized() || loop.getNumOperands() != 0 ||
      llvm::any_of(loop.getStaticUpperBound(),
                   [](int64_t end) { return end < 1; }) ||
      !fitsKernel(loop))
    return std::nullopt;
  SharedLoop shared{loop, countPoints(Sizes(loop.getStaticUpperBound()))};
  shared.tasks = cost::countTasks(shared.trips, cost::boundCycles(loop));
  SetVector<Value> used;
  getUsedValuesDefinedAbove(loop.getRegion(), used);
  if (!llvm::all_of(used, [&](Value value) { return capture(shared, value); }))
    return std::nullopt;
  return shared;
}
