//===- BuildInPlace.cpp - Builds a tensor where it is then copied to ------===//
//
// Padding an image goes axis by axis, and each step would copy all of it.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Nest.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The maps that build `tensor` from nothing, last first, if only `copy` sees
/// any of their results, and they could run in its place.
static SmallVector<NestOp> findSteps(Value tensor, NestOp copy) {
  SmallVector<NestOp> steps;
  while (!tensor.getDefiningOp<tensor::EmptyOp>()) {
    auto step = tensor.getDefiningOp<NestOp>();
    if (!step || !step->hasOneUse() || step.getNumResults() != 1 ||
        step.getOrdered() != 0 || step.getStore(0).getOffset() ||
        step->getBlock() != copy->getBlock() ||
        !canMoveReads(step, copy, /*composition=*/nullptr))
      return {};
    steps.push_back(step);
    tensor = step.getStore(0).getTensor();
  }
  return steps;
}

/// Whether `step` stores the zeros that all of `destination` holds already.
static bool changesNothing(NestOp step, Value destination) {
  FloatAttr zero = getZeroFill(destination);
  return zero && zero == getZeroFill(step.getResult(0));
}

bool kernel::buildInPlace(NestOp copy) {
  StoreOp store = copy.getStore(0);
  auto load = store.getValue().getDefiningOp<LoadOp>();
  if (!isView(copy) || isComplete(store) || store.getOffset() || !load ||
      !readsAllOnce(load))
    return false;
  // One step is a pointwise producer, which fusion weighs.
  SmallVector<NestOp> steps = findSteps(load.getTensor(), copy);
  if (steps.size() < 2)
    return false;
  SmallVector<Composition, 0> places;
  for (NestOp step : steps) {
    std::optional<Composition> place =
        compose(step.getStore(0).getAccess(), step.getExtents(),
                load.getAccess(), copy.getExtents());
    if (!place)
      return false;
    places.push_back(std::move(*place));
  }

  Value destination = store.getTensor();
  for (auto [step, place] :
       llvm::zip_equal(llvm::reverse(steps), llvm::reverse(places))) {
    if (changesNothing(step, destination))
      continue;
    OpBuilder builder(copy);
    NestOp moved = startNest(builder, step.getLoc(), place.reader.extents, 0);
    IRMapping mapping;
    cloneBody(builder, step, place.reader, mapping);
    Value stored =
        createStore(builder, step.getLoc(),
                    mapping.lookupOrDefault(step.getStore(0).getValue()),
                    destination, place.writer.apply(store.getAccess()));
    destination = finishNest(moved, stored).getResult(0);
  }
  copy.getResult(0).replaceAllUsesWith(destination);
  copy.erase();
  for (NestOp step : steps)
    eraseNest(step);
  return true;
}
