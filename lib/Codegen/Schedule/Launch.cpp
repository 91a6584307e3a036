//===- Launch.cpp - Isolates nests in a kernel ----------------------------===//

#include "Codegen/Schedule/Blocking.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Nest.h"
#include "Codegen/PassDetail.h"

#include "mlir/Transforms/RegionUtils.h"

#define DEBUG_TYPE "topos-group"

ALWAYS_ENABLED_STATISTIC(numKernels, "Nests wrapped in a launch");

namespace topos {
#define GEN_PASS_DEF_GROUPPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

LaunchOp topos::kernel::createLaunch(ArrayRef<NestOp> nests, ValueRange outputs,
                                     const Size &blocks, Value blockNumber) {
  OpBuilder builder(nests.back());
  Location loc = NestOp(nests.front()).getLoc();
  SmallPtrSet<Operation *, 8> members(nests.begin(), nests.end());
  auto isInside = [&](Value value) {
    return members.contains(value.getDefiningOp());
  };

  // An output's buffer enters where its first version is stored.
  SmallVector<OpOperand *> firstStores;
  SmallVector<Value> destinations;
  for (Value version : outputs) {
    StoreOp store;
    for (; isInside(version); version = store.getTensor())
      store = getStore(version);
    firstStores.push_back(&store.getTensorMutable());
    // One-shot bufferization takes quadratic time on a shared tensor.empty.
    auto empty = version.getDefiningOp<tensor::EmptyOp>();
    bool isShared = empty && !isa<LaunchOp>(empty->getParentOp());
    destinations.push_back(isShared ? builder.clone(*empty)->getResult(0)
                                    : version);
  }

  SetVector<Value> inputs;
  bool isScaled = !blocks.isStatic();
  if (isScaled)
    inputs.insert(blocks.materialize(builder, loc));
  SmallVector<OpOperand *> reads, scratchStores;
  for (NestOp nest : nests) {
    for (OpOperand &symbol : nest.getSymbolsMutable()) {
      inputs.insert(symbol.get());
      reads.push_back(&symbol);
    }
    visitUsedValuesDefinedAbove(nest.getRegion(), [&](OpOperand *use) {
      Value value = use->get();
      if (value == blockNumber || isInside(value) ||
          llvm::is_contained(firstStores, use))
        return;
      if (isa<StoreOp>(use->getOwner()) && isa<TensorType>(value.getType()))
        return scratchStores.push_back(use);
      inputs.insert(value);
      reads.push_back(use);
    });
  }

  auto launch = LaunchOp::create(builder, loc, outputs.getTypes(),
                                 inputs.getArrayRef(), destinations,
                                 isScaled ? 1 : blocks.getStatic(), isScaled);
  Block *body = builder.createBlock(&launch.getRegion());
  body->addArgument(builder.getIndexType(), loc);
  if (blockNumber)
    blockNumber.replaceAllUsesWith(body->getArgument(0));
  IRMapping arguments;
  for (Value input : inputs)
    arguments.map(input, body->addArgument(input.getType(), loc));
  for (OpOperand *use : reads)
    use->set(arguments.lookup(use->get()));
  for (OpOperand *use : firstStores)
    use->set(body->addArgument(use->get().getType(), loc));
  for (OpOperand *use : scratchStores) {
    Sizes shape = findShape(use->get()).value();
    for (Size &extent : shape)
      extent = extent.substitute(
          [&](Value symbol) { return Size({1, {launch.capture(symbol)}}); });
    use->set(
        createEmpty(builder, use->get().getLoc(), use->get().getType(), shape));
  }

  for (NestOp nest : nests)
    nest->moveBefore(body, body->end());
  for (auto [output, result] : llvm::zip_equal(outputs, launch.getResults()))
    output.replaceUsesWithIf(result, [&](OpOperand &use) {
      return !launch->isAncestor(use.getOwner());
    });
  YieldOp::create(builder, loc, outputs);
  return launch;
}

/// Replaces `launch` with a loop over its blocks. Its nests stay as they are,
/// and so do their bits, but each can now have tasks of its own.
static void runBlocksInTurn(LaunchOp launch) {
  IRRewriter rewriter(launch);
  auto bound = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(rewriter, launch.getLoc(), value);
  };
  Value zero = bound(0), one = bound(1);
  auto loop =
      scf::ForOp::create(rewriter, launch.getLoc(), zero,
                         bound(static_cast<int64_t>(launch.getBlocks())), one,
                         launch.getOutputs());
  SmallVector<Value> arguments(loop.getBody()->getArguments());
  arguments.insert(arguments.begin() + 1, launch.getInputs().begin(),
                   launch.getInputs().end());
  Operation *yield = launch.getBody()->getTerminator();
  rewriter.mergeBlocks(launch.getBody(), loop.getBody(), arguments);
  rewriter.setInsertionPoint(yield);
  rewriter.replaceOpWithNewOp<scf::YieldOp>(yield, yield->getOperands());
  rewriter.replaceOp(launch, loop);
}

namespace {
struct GroupPass : topos::impl::GroupPassBase<GroupPass> {
  using GroupPassBase::GroupPassBase;

  void runOnOperation() override {
    FailureOr<topos::Target> target =
        topos::getTarget(getOperation(), cpu, triple, cores);
    if (failed(target))
      return signalPassFailure();
    WalkResult result = getOperation().walk([&](LaunchOp launch) -> WalkResult {
      if (launch.getNumResults() == 0)
        return launch.emitOpError("is on buffers already; go on from there "
                                  "with --topos-emit-kernels");
      if (cost::hasTooFewBlocks(*target, launch)) {
        LOG_AT(launch) << "its blocks would leave cores idle, so run in turn";
        runBlocksInTurn(launch);
      }
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    for (NestOp nest : collectNests(getOperation())) {
      createLaunch(nest, nest.getResults());
      ++numKernels;
    }
    removeDeadResults(getOperation());
  }
};
} // namespace
