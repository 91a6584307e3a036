//===- Fuse.cpp - Keeps intermediates in registers ------------------------===//

#include "topos/Codegen/Passes.h"

#include "Codegen/Kernel/Inline.h"
#include "Codegen/Kernel/Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace topos {
#define GEN_PASS_DEF_FUSEPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// A cheap producer may be evaluated this many times per element.
constexpr double kMaxRecomputation = 4;
constexpr int64_t kCheapInstructions = 6;

/// Whether recomputing `nest` costs about as much as reading its result: a few
/// instructions, on at most one tensor of the result's size.
static bool isCheap(NestOp nest) {
  int64_t instructions = 0, fullLoads = 0;
  for (Operation &op : *nest.getBody()) {
    instructions += estimateInstructions(&op);
    if (auto load = dyn_cast<LoadOp>(op))
      fullLoads += load.getAccess().getLoops() == getParallelLoops(nest);
  }
  return instructions <= kCheapInstructions && fullLoads <= 1;
}

/// How often `load` would evaluate what replaced it.
static double countEvaluations(LoadOp load) {
  NestOp reader = getNest(load);
  bool inner = reader.getOrdered() != 0 && Variance(reader).isInner(load);
  return static_cast<double>(countPoints(
      reader.getExtents(), inner ? ~LoopSet{} : getParallelLoops(reader)));
}

/// Moves `producer` into all of its readers, if it need then not be stored and
/// little or nothing is computed twice.
static void inlineIntoReaders(NestOp producer) {
  if (!isPointwise(producer))
    return;
  Value result = producer.getResult(0);
  if (!llvm::all_of(result.getUsers(), [&](Operation *user) {
        return isa<LoadOp>(user) &&
               getNest(user)->getBlock() == producer->getBlock();
      }))
    return;

  SmallVector<LoadOp> loads = getDistinctLoads(result);
  double evaluations = 0;
  for (LoadOp load : loads) {
    if (getBodySize(getNest(load)) + getBodySize(producer) > kMaxBodySize)
      return;
    evaluations += countEvaluations(load);
  }
  double allowed = static_cast<double>(countPoints(producer.getExtents())) *
                   (isCheap(producer) ? kMaxRecomputation : 1);
  auto isInlinable = [&](LoadOp load) { return canInline(producer, load); };
  if (evaluations > allowed || !llvm::all_of(loads, isInlinable))
    return;

  // Inlining one load splits loops, which may stand in the way of the next.
  for (LoadOp load : loads)
    if (isInlinable(load))
      inlineProducer(producer, load);
  if (result.use_empty())
    eraseNest(producer);
}

namespace {
struct FusePass : topos::impl::FusePassBase<FusePass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect>();
  }

  void runOnOperation() override {
    // Readers first: each small producer is then cloned once into a growing
    // reader, rather than each growing producer into its reader.
    SmallVector<NestOp> nests = collectNests(getOperation());
    for (NestOp nest : llvm::reverse(nests))
      inlineIntoReaders(nest);
    for (NestOp nest : collectNests(getOperation()))
      simplify(nest);
  }
};
} // namespace
