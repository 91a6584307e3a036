//===- SharedLoop.cpp - A loop whose trips threads may share --------------===//

#include "Codegen/Buffers/SharedLoop.h"

#include "Codegen/Buffers/Dynamic/GrowingArena.h"
#include "Codegen/CostModel.h"
#include "Codegen/IR/Nest.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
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
  return buffer && buffer.getLayout().isIdentity() &&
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

/// Whether the caller of `loop` could compute `value` too.
static bool isInvariant(Value value, scf::ForallOp loop) {
  if (loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  return op && op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
         llvm::all_of(op->getOperands(),
                      [&](Value x) { return isInvariant(x, loop); });
}

static std::optional<Growth> getGrowth(memref::AllocOp alloc) {
  return Growth::of(alloc.getType().getElementType(), alloc.getMixedSizes());
}

static bool isDynamicBuffer(Value value) {
  return isa<MemRefType>(value.getType()) && !hasStaticShape(value);
}

/// Whether the caller can tell how much scratch a trip needs.
static bool isScratchKnown(scf::ForallOp loop) {
  auto allocs = loop.getOps<memref::AllocOp>();
  return llvm::none_of(allocs, isDynamicBuffer) ||
         llvm::all_of(allocs, [&](memref::AllocOp alloc) {
           return getGrowth(alloc) &&
                  llvm::all_of(alloc.getDynamicSizes(), [&](Value size) {
                    return isInvariant(size, loop);
                  });
         });
}

/// A kernel cannot fail, call, fork or reach the heap.
static bool fitsKernel(scf::ForallOp loop) {
  auto check = [&](Operation *op) -> WalkResult {
    if (auto alloc = dyn_cast<memref::AllocOp>(op))
      return success(op->getParentOp() == loop && isFlat(alloc.getType()));
    return failure(
        isa<LaunchOp, CallOpInterface, cf::AssertOp, memref::DeallocOp>(op));
  };
  return !loop.getBody()->walk(check).wasInterrupted() && isScratchKnown(loop);
}

std::optional<SharedLoop> SharedLoop::match(Operation *op) {
  auto loop = dyn_cast<scf::ForallOp>(op);
  if (!loop || !loop->hasAttr(attr::kTripCycles) || loop.getNumResults() != 0 ||
      !loop.isNormalized() ||
      llvm::any_of(
          loop.getStaticUpperBound(),
          [](int64_t end) { return ShapedType::isStatic(end) && end < 1; }) ||
      !fitsKernel(loop))
    return std::nullopt;
  SharedLoop shared{loop};
  SetVector<Value> used(llvm::from_range, loop->getOperands());
  getUsedValuesDefinedAbove(loop.getRegion(), used);
  if (!llvm::all_of(used, [&](Value value) { return capture(shared, value); }))
    return std::nullopt;
  if (loop.getNumOperands() == 0)
    shared.trips = countPoints(Sizes(loop.getStaticUpperBound()));
  if (shared.trips != 0 && llvm::none_of(shared.operands, isDynamicBuffer) &&
      llvm::none_of(loop.getOps<memref::AllocOp>(), isDynamicBuffer))
    shared.tasks = cost::countTasks(shared.trips, cost::boundCycles(loop));
  return shared;
}

/// Computes the invariant `value` of `loop` where `builder` is.
static Value copyOut(OpBuilder &builder, scf::ForallOp loop, Value value) {
  if (loop.isDefinedOutsideOfLoop(value))
    return value;
  IRMapping copies;
  Operation *op = value.getDefiningOp();
  for (Value operand : op->getOperands())
    copies.map(operand, copyOut(builder, loop, operand));
  builder.clone(*op, copies);
  return copies.lookup(value);
}

/// The mark holds for inner loops of the usual extent. Their real one says by
/// how much it is off.
static Value countTripsPerTask(ImplicitLocOpBuilder &b, scf::ForallOp loop) {
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  Value steps;
  for (auto inner : loop.getOps<scf::ForOp>())
    if (Value end = inner.getUpperBound(); end.getType().isIndex() &&
                                           !getConstantIntValue(end) &&
                                           isInvariant(end, loop))
      steps = arith::MaxSIOp::create(b, steps ? steps : index(1),
                                     copyOut(b, loop, end));
  int64_t cycles = loop->getAttrOfType<IntegerAttr>(attr::kTripCycles).getInt();
  auto stepsPerTask =
      static_cast<int64_t>(cost::kTaskCycles * cost::kUsualExtent) /
      std::max<int64_t>(cycles, 1);
  Value trips = arith::DivUIOp::create(
      b, index(stepsPerTask), steps ? steps : index(cost::kUsualExtent));
  return arith::MaxUIOp::create(b, trips, index(1));
}

SharedSizes::SharedSizes(OpBuilder &builder, SharedLoop &shared) {
  scf::ForallOp loop = shared.loop;
  ImplicitLocOpBuilder b(loop.getLoc(), builder);
  for (Value buffer : llvm::filter_to_vector(shared.operands, isDynamicBuffer))
    for (auto [axis, extent] :
         llvm::enumerate(cast<MemRefType>(buffer.getType()).getShape()))
      if (ShapedType::isDynamic(extent))
        shared.operands.insert(extents[buffer].emplace_back(
            memref::DimOp::create(b, buffer, static_cast<int64_t>(axis))));

  Value zero = arith::ConstantIndexOp::create(b, 0);
  for (Value end : loop.getUpperBound(b)) {
    end = arith::MaxSIOp::create(b, end, zero);
    trips = trips ? arith::MulIOp::create(b, trips, end) : end;
  }
  tripsPerTask = countTripsPerTask(b, loop);
  tasks = arith::CeilDivUIOp::create(b, trips, tripsPerTask);
  shared.operands.insert_range(ValueRange{trips, tripsPerTask});

  auto allocs = loop.getOps<memref::AllocOp>();
  if (llvm::none_of(allocs, isDynamicBuffer))
    return;
  GrowingArena arena;
  for (memref::AllocOp alloc : allocs)
    if (std::optional<Growth> size = getGrowth(alloc))
      arena.add(*size, /*first=*/0, /*last=*/0);
  GrowingArena::Layout layout = arena.lay(
      b, /*start=*/0, [&](Value symbol) { return copyOut(b, loop, symbol); });
  offsets = std::move(layout.offsets);
  scratch = layout.end;
  shared.operands.insert_range(offsets);
}
