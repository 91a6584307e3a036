//===- CostModel.cpp - What the code generator takes things to cost -------===//

#include "Codegen/CostModel.h"

#include "Codegen/Checks/Ranges.h"
#include "Codegen/IR/Schedules.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

int64_t cost::countInstructions(Operation *op) {
  if (auto nest = dyn_cast<NestOp>(op))
    return llvm::sum_of(llvm::map_range(
        *nest.getBody(), [](Operation &op) { return countInstructions(&op); }));
  if (isa<arith::ConstantOp, CarryOp, RangeOp, ReduceOp, YieldOp>(op))
    return 0;
  if (isa<arith::DivFOp, math::SqrtOp, math::RsqrtOp>(op))
    return kDivisionInstructions;
  if (isa<math::MathDialect>(op->getDialect()) &&
      !isa<math::AbsFOp, math::AbsIOp, math::CopySignOp, math::FmaOp>(op))
    return kFunctionInstructions;
  return 1;
}

double cost::estimateLoad(const Size &step, int64_t width) {
  int64_t stride = step.estimate();
  if (stride == 0 || stride == 1)
    return 1;
  if (std::abs(stride) <= kMaxShuffledStride)
    return kShuffledLoadCycles * static_cast<double>(std::abs(stride));
  return kGatherCycles * static_cast<double>(width);
}

bool cost::isBlended(StoreOp store, unsigned loop) {
  Size stride = store.getStrides()[loop];
  return isLess(1, stride) && isAtMost(stride, kMaxShuffledStride) &&
         ownsGaps(store, loop);
}

double cost::estimateStore(StoreOp store, unsigned loop, int64_t width) {
  int64_t stride = store.getStrides()[loop].estimate();
  if (isBlended(store, loop))
    return kBlendedStoreCycles * static_cast<double>(stride);
  return stride == 1 ? 1 : kScatterCycles * static_cast<double>(width);
}

bool cost::looksAhead(const ContractionSchedule &plan, MemoryOpInterface op) {

  Access access = op.getAccess();
  Size columns = getNest(op).getExtents()[plan.columnLoop];
  return !plan.rowLoops.empty() && !plan.stacksRows() &&
         plan.tasks.getNumPoints(plan.depthLoops) <= kMaxStepsPerStreamed &&
         isAtMost(columns, plan.panels * plan.getColumns()) &&
         access.strides[plan.columnLoop] == 1 &&
         access.strides[plan.rowLoops.back()] == columns;
}

int64_t cost::countFlops(LaunchOp launch) {
  uint64_t flops = 0;
  for (NestOp nest : collectNests(launch)) {
    Variance variance(nest);
    for (Operation &op : *nest.getBody()) {
      bool isFlop =
          isa<arith::ArithDialect, math::MathDialect>(op.getDialect()) &&
          op.getNumOperands() != 0 && isa<FloatType>(op.getResult(0).getType());
      flops = llvm::SaturatingMultiplyAdd<uint64_t>(
          isa<DotOp>(op) ? 3 : isFlop,
          countPoints(nest.getExtents(), variance.isInner(&op)
                                             ? ~LoopSet{}
                                             : getParallelLoops(nest)),
          flops);
    }
  }
  return static_cast<int64_t>(flops * launch.getBlocks());
}

bool cost::isCheap(NestOp nest) {
  auto isFull = [&](LoadOp load) {
    return load.getAccess().getLoops() == getParallelLoops(nest);
  };
  return countInstructions(nest) <= kCheapInstructions &&
         llvm::count_if(nest.getOps<LoadOp>(), isFull) <= 1;
}

LoopSet cost::findBatchOfMatrices(NestOp nest) {
  Variance variance(nest);
  std::optional<Contraction> contraction = Contraction::match(nest, variance);
  if (!contraction || isUpdate(nest))
    return 0;
  LoopSet a = variance.of(contraction->factors[0]);
  LoopSet b = variance.of(contraction->factors[1]);
  for (LoopSet side : {a & ~b, b & ~a, contraction->depth})
    if (countPoints(nest.getExtents(), side) < kReadsToCopy)
      return 0;
  return a & b & ~contraction->depth;
}

std::optional<cost::Product> cost::Product::match(NestOp nest) {
  if (nest.getOrdered() == 0 || nest.getNumResults() != 1)
    return std::nullopt;
  Variance variance(nest);
  std::optional<Contraction> contraction = Contraction::match(nest, variance);
  StoreOp store = nest.getStore(0);
  if (!contraction || !isComplete(store))
    return std::nullopt;
  LoopSet a = variance.of(contraction->factors[0]);
  LoopSet b = variance.of(contraction->factors[1]);
  SmallVector<unsigned> loops = store.getAccess().getLoopsByStride();
  if (a & loopBit(loops.front()))
    std::swap(a, b);
  Size columns = 1;
  for (unsigned loop : loops) {
    if (a & loopBit(loop))
      break;
    columns *= nest.getExtents()[loop];
  }
  return Product{multiply(nest.getExtents(), a & ~b), columns,
                 multiply(nest.getExtents(), contraction->depth),
                 countBytes(store)};
}

bool cost::Product::isWide() const {
  // With one dynamic side it grows only as its factor does, and may be small.
  if (rows.isStatic() != columns.isStatic())
    return false;
  int64_t side = rows.isStatic()
                     ? std::min(rows.getStatic(), columns.getStatic())
                     : kLongExtent;
  return side >= kMinWideSide && isAtMost(depth, side / kMinSidePerDepth);
}

bool cost::Product::isHuge(const Target &target) const {
  return isWide() || (isAtMost(depth * kMinSidePerDepth, columns) &&
                      isAtMost(kMinWideSide, columns) &&
                      bytes >= kMinHugeCaches * target.l2CacheBytes);
}

bool cost::scattersIntoSmallTables(NestOp nest) {
  return isUpdate(nest) && nest.getOps<CarryOp>().empty() &&
         llvm::all_of(nest.getStores(), [](StoreOp store) {
           return store.getOffset() && hasStaticShape(store) &&
                  countBytes(store) < 2 * kPageBytes;
         });
}

static double countUsefulTasks(const Target &target, double cycles,
                               bool isAmongForks) {
  using namespace cost;
  int64_t most = std::max(kLeastTaskLimit, kTasksPerCore * target.cores);
  double tasks =
      std::clamp<double>(cycles / kTaskCycles, 1, static_cast<double>(most));
  // A fork costs less than fetching the operands from other cores' caches.
  if (isAmongForks && cycles >= kForkCycles)
    tasks = std::max(tasks, std::min(static_cast<double>(target.cores),
                                     2 * cycles / kForkCycles));
  return tasks;
}

/// Whether one thread would take longer to fetch the results of `nest` from the
/// other cores' caches than those save it.
static bool losesToTransfer(const Target &target, NestOp nest, double cycles) {
  int64_t bytes = llvm::sum_of(llvm::map_range(
      nest.getResults(), [](Value result) { return countBytes(result); }));
  return cost::staysInCache(target, bytes) &&
         cycles < cost::kTransferCyclesPerByte * static_cast<double>(bytes);
}

int64_t cost::countTasks(const Target &target, NestOp nest, double cycles,
                         bool isAmongForks) {
  double useful =
      scattersIntoSmallTables(nest) ||
              (!isAmongForks && losesToTransfer(target, nest, cycles))
          ? 1
          : countUsefulTasks(target, cycles, isAmongForks);
  // Tasks that are just long enough suit any extent.
  bool hasDynamicTasks =
      getDynamicLoops(nest.getExtents()) & getParallelLoops(nest);
  double tasks = std::max(
      useful,
      cycles / (hasDynamicTasks && useful > 1 ? kTaskCycles : kNoticedCycles));
  // A power of two divides the usual extents, so that no task is short.
  return static_cast<int64_t>(llvm::bit_floor(static_cast<uint64_t>(tasks)));
}

void cost::boundTasks(NestOp nest, Grid &tasks, double cycles,
                      function_ref<int64_t(unsigned)> getGranule) {
  for (unsigned loop : llvm::reverse(llvm::seq(nest.getNumParallel()))) {
    double each = cycles;
    for (unsigned cut : tasks.getCutLoops())
      each *= static_cast<double>(tasks.getSize(cut)) /
              static_cast<double>(nest.getExtents()[cut].estimate());
    auto stretch = static_cast<int64_t>(kTaskCycles / std::max(each, 1.0));
    tasks.bound(loop, getGranule(loop), std::max<int64_t>(stretch, 1));
  }
}

int64_t cost::countTasks(int64_t trips, uint64_t cycles) {
  auto worthForking =
      static_cast<int64_t>(static_cast<double>(cycles) / kTaskCycles);
  auto limit =
      std::max(kLeastTaskLimit, static_cast<int64_t>(cycles / kNoticedCycles));
  return std::clamp<int64_t>(worthForking, 1, std::min(trips, limit));
}

bool cost::hasTooFewBlocks(const Target &target, LaunchOp launch) {
  auto cycles = static_cast<double>(boundCycles(launch));
  auto blocks = static_cast<double>(launch.getBlocks());
  auto forks = blocks * static_cast<double>(collectNests(launch).size());
  double inTurn =
      (cycles / static_cast<double>(target.cores)) + (forks * kTaskCycles);
  return !launch.getScaled() && blocks > 1 && 2 * inTurn < cycles / blocks;
}

static uint64_t countUpTo(ArrayRef<int64_t> shape) {
  uint64_t count = 1;
  for (int64_t extent : shape)
    count = llvm::SaturatingMultiply<uint64_t>(
        count, ShapedType::isDynamic(extent) ? UINT64_MAX : extent);
  return count;
}

/// How often `op` runs its regions, at most.
static uint64_t countTrips(Operation *op) {
  if (auto nest = dyn_cast<NestOp>(op))
    return areStatic(nest.getExtents())
               ? countUpTo(getStatic(nest.getExtents()))
               : UINT64_MAX;
  if (auto launch = dyn_cast<LaunchOp>(op))
    return launch.getScaled() ? UINT64_MAX : launch.getBlocks();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return countUpTo(structured.getStaticLoopRanges());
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

/// The cycles that `op` takes if it runs its regions `trips` times.
static uint64_t countCycles(Operation *op, uint64_t trips) {
  using namespace cost;
  uint64_t body = 1;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      body = llvm::SaturatingAdd(body, boundCycles(&nested));
  uint64_t total = llvm::SaturatingMultiply(body, trips);
  auto nest = dyn_cast<NestOp>(op);
  if (!nest || total == UINT64_MAX)
    return total;
  return body +
         total / (isContraction(nest) ? kContractionSpeedup : kMapSpeedup);
}

uint64_t cost::boundCycles(Operation *op) {
  if (isa_and_present<math::MathDialect>(op->getDialect()))
    return kCallCycles;
  if (auto copy = dyn_cast<memref::CopyOp>(op))
    if (auto type = dyn_cast<MemRefType>(copy.getSource().getType()))
      return countUpTo(type.getShape());

  if (auto loop = dyn_cast<scf::ForallOp>(op))
    if (auto cycles = op->getAttrOfType<IntegerAttr>(attr::kTripCycles))
      return llvm::SaturatingMultiply(countUpTo(loop.getStaticUpperBound()),
                                      cycles.getValue().getLimitedValue());

  return countCycles(op, countTrips(op));
}

uint64_t cost::estimateCycles(NestOp nest) {
  return countCycles(nest, countPoints(nest.getExtents()));
}

bool cost::isWorthInterrupting(Operation *op) {
  uint64_t elements = 0;
  for (Type type : op->getResultTypes())
    if (auto tensor = dyn_cast<TensorType>(type);
        tensor && tensor.hasStaticShape())
      elements += tensor.getNumElements();
  return holds<LoopLikeOpInterface>(op) &&
         boundCycles(op) >=
             std::max(kCyclesToCopy, kCyclesPerCopied * elements);
}
