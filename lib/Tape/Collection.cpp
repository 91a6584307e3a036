//===- Collection.cpp - A tape forgets what nothing names -----------------===//

#include "Tape/TapeState.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

/// A tape's weight is in ops, and this many bytes of a tensor count as one.
static constexpr size_t kBytesPerOp = 4096;
/// A tape that is lighter than this is left whole.
static constexpr size_t kLeastWeight = 256;

bool TapeState::isNamed(Value value) const {
  return !nodes.lookup(value).expired() || pinned.contains(value) ||
         (isShared && !own.contains(value));
}

Value TapeState::pin(const TapeValue &value) {
  return *pinned.insert(cantFail(unwrap(value))).first;
}

void TapeState::unpin(const TapeValue &value) {
  if (!value)
    return;
  Value named = cantFail(unwrap(value));
  pinned.erase(named);
  if (auto symbol = symbolIndices.find(named); symbol != symbolIndices.end()) {
    symbols[symbol->second] = TapeValue();
    symbolIndices.erase(symbol);
  }
}

void TapeState::hold(DenseMap<Value, Tensor> &map, Value value, Tensor tensor) {
  heldBytes += tensor.getByteSize();
  map[value] = std::move(tensor);
}

void TapeState::forget(Value value) {
  for (DenseMap<Value, Tensor> *map : {&sources, &evaluated, &slots})
    map->erase(value);
  passedOver.erase(value);
  nodes.erase(value);
  own.erase(value);
}

size_t TapeState::weigh() const {
  return nodes.size() + own.size() +
         (heldBytes + constants.getResourceBytes()) / kBytesPerOp;
}

void TapeState::collectGarbage() {
  if (enclosingSite || weigh() < 2 * lastWeight + kLeastWeight)
    return;

  Block &block = recorder.getBlock();
  auto isGarbage = [&](Value value) {
    return value.use_empty() && !isNamed(value);
  };
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.getNumResults() == 0 || !llvm::all_of(op.getResults(), isGarbage))
      continue;
    for (Value result : op.getResults())
      forget(result);
    op.erase();
  }
  block.eraseArguments([&](BlockArgument argument) {
    bool isErased = isGarbage(argument);
    if (isErased)
      forget(argument);
    return isErased;
  });
  constants.releaseUnused(block);
  if (!isShared)
    recorder.eraseUnusedFunctions();

  heldBytes = 0;
  for (DenseMap<Value, Tensor> *map : {&sources, &evaluated, &slots})
    for (const Tensor &tensor : map->values())
      heldBytes += tensor.getByteSize();
  lastWeight = weigh();
}
