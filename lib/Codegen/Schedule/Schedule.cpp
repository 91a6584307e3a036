//===- Schedule.cpp - Writes on each nest how it is to run ----------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/Schedule/Planners.h"

#define DEBUG_TYPE "topos-schedule"

ALWAYS_ENABLED_STATISTIC(numTiled, "Contractions in register tiles");
ALWAYS_ENABLED_STATISTIC(numVectorized, "Other nests on vectors");
ALWAYS_ENABLED_STATISTIC(numScalar, "Nests on scalars");

namespace topos {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

int64_t PlanContext::getVectorWidth(NestOp nest) const {
  // Narrow floats are computed in f32.
  int64_t widest = sizeof(float);
  for (Operation &op : *nest.getBody())
    for (Type type : op.getResultTypes())
      if (isa<FloatType>(type))
        widest = std::max(widest, getStorageBytes(type));
  return mayTrap(nest) ? 1 : target.vectorBytes / widest;
}

int64_t PlanContext::countTasks(NestOp nest, double cycles) const {
  return mayFork ? cost::countTasks(target, nest, cycles, isAmongForks) : 1;
}

/// Marks what a tile's epilogue will touch in memory, to arrive during its
/// depth, and a factor that short tiles pass through. The hardware does not
/// foresee such short pieces of many rows.
static void choosePrefetches(NestOp nest, const ContractionSchedule &plan,
                             const Target &target) {
  Variance variance(nest);
  for (auto op : nest.getOps<MemoryOpInterface>()) {
    bool isEpilogue = isa<StoreOp>(op) ||
                      (!variance.isInner(op) &&
                       variance.of(op->getResult(0)) == getParallelLoops(nest));
    op.setPrefetched((isEpilogue || cost::looksAhead(plan, op)) &&
                     !variance.of(op.getOffset()) &&
                     op.getAccess().strides[plan.columnLoop] == 1 &&
                     !cost::staysInCache(target, countBytes(op.getTensor())));
  }
}

static void schedule(NestOp nest, const PlanContext &context) {
  if (auto plan = planContraction(nest, context)) {
    plan->write(nest);
    choosePrefetches(nest, *plan, context.target);
    ++numTiled;
  } else if (scheduleInnerProducts(nest, context)) {
    ++numTiled;
  } else {
    scheduleMap(nest, context);
    ++(nest.getTileAttr().getLoop() ? numVectorized : numScalar);
  }
  LOG_AT(nest) << nest.getTileAttr() << ", " << nest.getTasksAttr();
}

/// Whether the schedule of `nest` rounds just as its body says.
static bool isExact(NestOp nest) {
  if (ProductsAttr products = nest.getProductsAttr())
    return !products.getFma() && !isUpdate(nest) &&
           !nest.getTileAttr().getColumnLoop() &&
           llvm::is_sorted(products.getDepthLoops());
  std::optional<unsigned> loop = nest.getTileAttr().getLoop();
  return !loop || canVectorize(nest, Variance(nest), *loop, Numerics::Exact);
}

namespace {
struct SchedulePass : topos::impl::SchedulePassBase<SchedulePass> {
  using SchedulePassBase::SchedulePassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple, cores);
    if (failed(target))
      return signalPassFailure();
    DenseSet<Block *> forking;
    getOperation().walk([&](LaunchOp launch) {
      if (cost::countFlops(launch) >= cost::kFlopsToFork)
        forking.insert(launch->getBlock());
    });
    for (NestOp nest : collectNests(getOperation())) {
      if (numerics == Numerics::Exact && nest.isScheduled() && !isExact(nest)) {
        nest.emitOpError("has a schedule that only numerics=fast allows");
        return signalPassFailure();
      }
      if (ProductsAttr products = nest.getProductsAttr();
          products && products.getMatrices() && !target->hasMatrixDots) {
        nest.emitOpError("has a schedule that only a CPU with AMX allows");
        return signalPassFailure();
      }
      Operation *kernel = nest;
      bool mayFork = true;
      while (auto launch = dyn_cast<LaunchOp>(kernel->getParentOp())) {
        mayFork &= launch.getScaled() || launch.getBlocks() == 1;
        kernel = launch;
      }
      if (!nest.isScheduled())
        schedule(nest, {*target, numerics, mayFork,
                        forking.contains(kernel->getBlock())});
    }
  }
};
} // namespace
