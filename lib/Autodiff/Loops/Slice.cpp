//===- Slice.cpp - The part of a loop that some values need ---------------===//

#include "Autodiff/Loops/Slice.h"

#include "Autodiff/Loops/Carries.h"

using namespace mlir;
using namespace topos;

Slice::Slice(Operation *loop, SmallVector<Value> roots) {
  while (!roots.empty()) {
    Value value = roots.pop_back_val();
    if (!value || value.getParentBlock()->getParentOp() != loop)
      continue;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      if (arguments.insert(argument).second)
        roots.push_back(getHandedValue(argument));
    } else if (ops.insert(value.getDefiningOp()).second) {
      value.getDefiningOp()->walk([&](Operation *nested) {
        llvm::append_range(roots, nested->getOperands());
      });
    }
  }
}

SmallVector<Value> Slice::select(ValueRange keys, ValueRange values) const {
  SmallVector<Value> selected;
  for (auto [key, value] : llvm::zip_equal(keys, values))
    if (arguments.contains(key))
      selected.push_back(value);
  return selected;
}

IRMapping Slice::copy(OpBuilder &builder, Block &block, ValueRange keys,
                      ValueRange selected, IRMapping mapping) const {
  mapping.map(select(keys, keys), selected);
  for (Operation &op : block)
    if (ops.contains(&op))
      builder.clone(op, mapping);
  return mapping;
}

SmallVector<Value> Slice::copyTrip(OpBuilder &builder, scf::ForOp loop,
                                   Value variable, ValueRange carried) const {
  ValueRange keys = loop.getRegionIterArgs();
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), variable);
  return lookUp(copy(builder, *loop.getBody(), keys, carried, mapping),
                select(keys, loop.getYieldedValues()));
}

SmallVector<Value> topos::lookUp(const IRMapping &mapping, ValueRange values) {
  return llvm::map_to_vector(
      values, [&](Value value) { return mapping.lookupOrDefault(value); });
}
