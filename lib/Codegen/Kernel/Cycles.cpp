//===- Cycles.cpp - Roughly how long an op runs ---------------------------===//

#include "Codegen/Kernel/Cycles.h"

#include "Codegen/Checks/Ranges.h"
#include "Codegen/Kernel/KernelOps.h"
#include "Codegen/Kernel/Reduction.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

constexpr uint64_t kCyclesPerFunction = 32;
/// What vectors gain, and for a contraction register tiles too.
constexpr uint64_t kMapSpeedup = 4, kContractionSpeedup = 32;

bool kernel::isLoop(Operation *op) {
  return isa<LoopLikeOpInterface, linalg::LinalgOp>(op);
}

static uint64_t countElements(ArrayRef<int64_t> shape) {
  uint64_t count = 1;
  for (int64_t extent : shape)
    count = llvm::SaturatingMultiply<uint64_t>(
        count, ShapedType::isDynamic(extent) ? UINT64_MAX : extent);
  return count;
}

/// How often `op` runs its regions, at most.
static uint64_t countTrips(Operation *op) {
  if (auto nest = dyn_cast<NestOp>(op))
    return countElements(nest.getExtents());
  if (auto launch = dyn_cast<LaunchOp>(op))
    return launch.getBlocks();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return countElements(structured.getStaticLoopRanges());
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  if (!loop)
    return 1;
  if (std::optional<APInt> trips = loop.getStaticTripCount())
    return trips->getLimitedValue();
  std::optional<Value> counter = loop.getSingleInductionVar();
  if (!counter)
    return UINT64_MAX;
  Bounds bounds = Ranges().get(*counter);
  return llvm::SaturatingAdd<uint64_t>(
      static_cast<uint64_t>(bounds.max) - static_cast<uint64_t>(bounds.min), 1);
}

uint64_t kernel::estimateCycles(Operation *op) {
  if (isa_and_present<math::MathDialect>(op->getDialect()))
    return kCyclesPerFunction;
  if (auto copy = dyn_cast<memref::CopyOp>(op))
    if (auto type = dyn_cast<MemRefType>(copy.getSource().getType()))
      return countElements(type.getShape());

  uint64_t body = 1;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      body = llvm::SaturatingAdd(body, estimateCycles(&nested));
  uint64_t total = llvm::SaturatingMultiply(body, countTrips(op));
  auto nest = dyn_cast<NestOp>(op);
  if (!nest || total == UINT64_MAX)
    return total;
  return body +
         total / (isContraction(nest) ? kContractionSpeedup : kMapSpeedup);
}
