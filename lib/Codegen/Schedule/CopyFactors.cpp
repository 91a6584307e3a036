//===- CopyFactors.cpp - Transposes a large factor ahead ------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Copies.h"
#include "Codegen/IR/Schedules.h"

#define DEBUG_TYPE "topos-copy-factors"

ALWAYS_ENABLED_STATISTIC(numTransposed, "Operands transposed ahead of a nest");

namespace topos {
#define GEN_PASS_DEF_COPYFACTORSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

namespace {
/// Copies the factors that lie badly for a contraction, ahead of it.
class FactorCopier {
public:
  explicit FactorCopier(const Target &target) : target(target) {}

  /// Takes the columns to be the loop that `nest` stores along.
  void visit(NestOp nest) {
    Sizes strides = nest.getStore(0).getStrides();
    std::optional<ContractionSchedule> plan;
    if (const Size *unit = llvm::find(strides, 1); unit != strides.end())
      plan = ContractionSchedule::get(nest, Variance(nest),
                                      unit - strides.begin());
    if (!plan ||
        nest.getExtents()[plan->columnLoop].estimate() < cost::kMinVectorLoop)
      return;
    if (auto a = plan->a.getDefiningOp<LoadOp>(); isCopyable(a))
      transposeA(a, *plan);
    if (auto b = plan->b.getDefiningOp<LoadOp>(); isCopyable(b))
      transposeB(b, *plan);
  }

private:
  /// In a weight's gradient A lies along the rows. Each step in depth would
  /// fetch a cache line for a few elements, in every panel.
  void transposeA(LoadOp load, const ContractionSchedule &plan) {
    Sizes strides = load.getStrides();
    if (strides[plan.columnLoop] != 0 ||
        llvm::none_of(plan.rowLoops,
                      [&](unsigned loop) { return strides[loop] == 1; }))
      return;
    int64_t vectors = countReads(load) /
                      (target.vectorBytes / getStorageBytes(load.getType()));
    if (!cost::repaysTransposingA(target, countReadBytes(load), vectors))
      return DECLINE(load, "too few columns would read the transposed A");
    auto order = llvm::to_vector(llvm::concat<const unsigned>(
        plan.batchLoops, plan.rowLoops, plan.depthLoops));
    llvm::erase_if(order, [&](unsigned loop) { return strides[loop] == 0; });
    copy(load, order);
  }

  /// The filters of a convolution lie along its window, which is too short to
  /// be transposed while packing. Each task would gather them.
  void transposeB(LoadOp load, const ContractionSchedule &plan) {
    unsigned innermost = load.getAccess().getLoopsByStride().front();
    if (innermost == plan.columnLoop ||
        getNest(load).getExtents()[innermost].estimate() >=
            cost::kMinVectorLoop ||
        countReads(load) < cost::kRowsToPack ||
        cost::staysInCache(target, countReadBytes(load)))
      return;
    copy(load, orderWithLast(load.getAccess(), loopBit(plan.columnLoop)));
  }

  void copy(LoadOp load, ArrayRef<unsigned> order) {
    auto describe = [](NestOp nest) {
      StoreOp store = nest.getStore(0);
      return std::tuple(nest->getBlock(), nest.getExtents(), store.getAccess(),
                        store.getValue().getDefiningOp<LoadOp>().getAccess());
    };
    std::optional<Repetition> repetition = Repetition::find(load);
    OpBuilder builder(repetition ? repetition->repeater : getNest(load));
    Value source = load.getTensor();
    auto copy =
        readFromCopy(builder, load, source, order).getDefiningOp<NestOp>();
    // The queries, keys and values of attention all come from one input.
    NestOp &earlier = copies[source];
    if (earlier && describe(earlier) == describe(copy)) {
      load.getTensorMutable().assign(earlier.getResult(0));
      return eraseNest(copy);
    }
    earlier = copy;
    ++numTransposed;
  }

  const Target &target;
  DenseMap<Value, NestOp> copies;
};

struct CopyFactorsPass : topos::impl::CopyFactorsPassBase<CopyFactorsPass> {
  using CopyFactorsPassBase::CopyFactorsPassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    FactorCopier copier(*target);
    for (NestOp nest : collectNests(getOperation()))
      if (!nest.isScheduled() && nest.getOrdered() != 0 &&
          !isa<LaunchOp>(nest->getParentOp()))
        copier.visit(nest);
  }
};
} // namespace
