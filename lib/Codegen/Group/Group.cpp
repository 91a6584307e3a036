//===- Group.cpp - Wraps nests in kernels ---------------------------------===//

#include "topos/Codegen/Passes.h"

#include "Kernel/Nest.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

namespace topos {
#define GEN_PASS_DEF_GROUPPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// Whether `use` names the tensor that its op's nest writes.
static bool isDestination(OpOperand &use) {
  return isa<StoreOp>(use.getOwner()) && isa<TensorType>(use.get().getType());
}

static void createLaunch(NestOp nest) {
  OpBuilder builder(nest);
  Location loc = nest.getLoc();

  // One-shot bufferization takes quadratic time on a shared tensor.empty.
  SmallVector<Value> outputs;
  for (StoreOp store : nest.getStores()) {
    auto empty = store.getTensor().getDefiningOp<tensor::EmptyOp>();
    outputs.push_back(empty ? Value(builder.clone(*empty)->getResult(0))
                            : store.getTensor());
  }
  SetVector<Value> inputs;
  SmallVector<OpOperand *> reads;
  visitUsedValuesDefinedAbove(nest.getRegion(), [&](OpOperand *use) {
    if (isDestination(*use))
      return;
    inputs.insert(use->get());
    reads.push_back(use);
  });

  auto launch = LaunchOp::create(builder, loc, nest.getResultTypes(),
                                 inputs.getArrayRef(), outputs);
  Block *body = builder.createBlock(&launch.getRegion());
  body->addArgument(builder.getIndexType(), loc);
  IRMapping arguments;
  for (Value input : inputs)
    arguments.map(input, body->addArgument(input.getType(), loc));
  for (OpOperand *use : reads)
    use->set(arguments.lookup(use->get()));
  for (StoreOp store : nest.getStores()) {
    Value output = body->addArgument(store.getType(), loc);
    store.getTensorMutable().assign(output);
  }

  nest->replaceAllUsesWith(launch);
  nest->moveBefore(body, body->end());
  YieldOp::create(builder, loc, nest.getResults());
}

namespace {
struct GroupPass : topos::impl::GroupPassBase<GroupPass> {
  void runOnOperation() override {
    for (NestOp nest : collectNests(getOperation()))
      createLaunch(nest);
    removeDeadResults(getOperation());
  }
};
} // namespace
