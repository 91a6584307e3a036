//===- Inline.cpp - Computes an element where it is read ------------------===//

#include "Codegen/IR/Inline.h"

#include "Codegen/IR/Nest.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

bool kernel::isPointwise(NestOp nest) {
  return nest.getNumResults() == 1 && nest.getOrdered() == 0 &&
         isComplete(nest.getStore(0));
}

bool kernel::isGenerator(NestOp nest) {
  return isPointwise(nest) &&
         llvm::none_of(nest.getOps<LoadOp>(), [&](LoadOp load) {
           return load.getAccess().getLoops() == getParallelLoops(nest);
         });
}

/// The op that overwrites a tensor through `use`, if any does.
static Operation *getUpdater(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<LoadOp>(user))
    return nullptr;
  if (isa<StoreOp>(user))
    return user->getParentOp();
  if (auto destinationStyle = dyn_cast<DestinationStyleOpInterface>(user))
    return destinationStyle.isDpsInit(&use) ? user : nullptr;
  return isa<LoopLikeOpInterface>(user) ? user : nullptr;
}

/// Whether `load` is worth keeping ahead of a nest whose result replaces its
/// tensor. A scalar is not, nor what a map repeats: a copy of it costs less.
static bool repaysKeepingAhead(LoadOp load) {
  NestOp nest = getNest(load);
  Access access = load.getAccess();
  return isa<BlockArgument>(load.getTensor()) && access.getLoops() &&
         (nest.getOrdered() != 0 || access.isInjective(nest.getExtents()));
}

/// Whether the tensor of `load` is overwritten before `reader` has finished.
static bool isUpdatedBefore(LoadOp load, Operation *reader,
                            ArrayRef<Operation *> deferred = {}) {
  Value tensor = load.getTensor();
  NestOp source = getNest(load);
  Operation *place = source->getBlock()->findAncestorOpInBlock(*reader);
  bool mayBeReplaced = place && repaysKeepingAhead(load);
  // Every reader asks, so a full search would take quadratic time. Missing an
  // update costs one copy, which is little beside this many reads.
  constexpr size_t kMaxUses = 128;
  for (auto [count, use] : llvm::enumerate(tensor.getUses())) {
    if (count == kMaxUses)
      break;
    if (mayBeReplaced && isa<LoadOp>(use.getOwner()))
      if (NestOp nest = getNest(use.getOwner());
          nest != source &&
          llvm::is_contained(getReplacedTensors(nest), tensor) &&
          isBetween(nest, source, place) && !llvm::is_contained(deferred, nest))
        return true;
    Operation *updater = getUpdater(use);
    if (!updater || updater == reader)
      continue;
    Operation *top = tensor.getParentBlock()->findAncestorOpInBlock(*reader);
    Operation *other = tensor.getParentBlock()->findAncestorOpInBlock(*updater);
    if (!top || !other || top == other || other->isBeforeInBlock(top))
      return true;
  }
  return false;
}

SmallVector<Value> kernel::getReplacedTensors(NestOp nest) {
  SmallVector<Value> replaced;
  for (OpOperand &use : nest->getUses()) {
    if (!use.getOwner()->hasTrait<OpTrait::IsTerminator>())
      continue;
    unsigned index = use.getOperandNumber();
    Operation *parent = use.getOwner()->getParentOp();
    if (auto loop = dyn_cast<scf::ForOp>(parent))
      replaced.push_back(loop.getRegionIterArg(index));
    else if (auto function = dyn_cast<func::FuncOp>(parent))
      if (auto argument = function.getResultAttrOfType<IntegerAttr>(
              index, topos::attr::kInPlace))
        replaced.push_back(function.getArgument(argument.getInt()));
  }
  return replaced;
}

SmallVector<Value> kernel::getUpdatedTensors(Operation *op) {
  SmallVector<Value> updated;
  if (auto nest = dyn_cast<NestOp>(op))
    updated = getReplacedTensors(nest);
  op->walk([&](Operation *user) {
    for (OpOperand &use : user->getOpOperands())
      if (Value tensor = use.get(); isa<TensorType>(tensor.getType()) &&
                                    !tensor.getDefiningOp<tensor::EmptyOp>() &&
                                    getUpdater(use))
        updated.push_back(tensor);
  });
  return updated;
}

bool kernel::canRunAt(NestOp nest, Operation *place,
                      ArrayRef<Operation *> deferred) {
  return llvm::none_of(nest.getOps<LoadOp>(), [&](LoadOp load) {
    return isUpdatedBefore(load, place, deferred);
  });
}

bool kernel::canMoveReads(NestOp source, NestOp target,
                          const Composition *composition) {
  return llvm::all_of(source.getOps<LoadOp>(), [&](LoadOp load) {
    if (isUpdatedBefore(load, target))
      return false;
    // A nest that updates the tensor may read only what it replaces.
    return llvm::all_of(target.getStores(), [&](StoreOp store) {
      return store.getTensor() != load.getTensor() ||
             (composition && isSameValue(load.getOffset(), store.getOffset()) &&
              composition->writer.apply(load.getAccess()) ==
                  composition->reader.apply(store.getAccess()));
    });
  });
}

/// Whether a run-time offset into the result is the same offset into all that
/// `producer` reads.
static bool isShiftable(NestOp producer) {
  return producer.getNumLoops() <= 1 && producer.getOps<IndexOp>().empty() &&
         llvm::all_of(producer.getOps<LoadOp>(), [](LoadOp load) {
           return llvm::all_of(load.getStrides(), [](const Size &stride) {
             return stride == 0 || stride == 1;
           });
         });
}

static std::optional<Composition> composeWith(NestOp producer, LoadOp load) {
  Sizes extents = getNest(load).getExtents();
  if (!load.getOffset())
    return compose(load.getAccess(), extents, producer.getStore(0).getAccess(),
                   producer.getExtents());
  if (!isShiftable(producer))
    return std::nullopt;
  LoopMap writer(producer.getNumLoops(), extents);
  llvm::fill(writer.oldLoops, load.getAccess());
  return Composition{LoopMap::identity(extents), writer};
}

bool kernel::canInline(NestOp producer, LoadOp load) {
  std::optional<Composition> composition = composeWith(producer, load);
  if (!composition)
    return false;
  NestOp reader = getNest(load);
  return canMoveReads(producer, reader,
                      load.getOffset() ? nullptr : &*composition);
}

void kernel::inlineProducer(NestOp producer, LoadOp load) {
  std::optional<Composition> composition = composeWith(producer, load);
  assert(composition && "canInline() was not asked");
  NestOp reader = getNest(load);
  if (composition->reader.extents.size() != reader.getNumLoops())
    reindex(reader, composition->reader);

  OpBuilder builder(load);
  IRMapping mapping;
  cloneBody(builder, producer, composition->writer, mapping);
  if (Value shift = load.getOffset())
    for (LoadOp source : producer.getOps<LoadOp>())
      if (source.getAccess().getLoops() != 0)
        addOffset(
            cast<AccessOpInterface>(mapping.lookup(source.getOperation())),
            shift);
  auto store =
      cast<StoreOp>(mapping.lookup(producer.getStore(0).getOperation()));
  load.replaceAllUsesWith(store.getValue());
  store.erase();
  load.erase();
}

SmallVector<LoadOp> kernel::getDistinctLoads(Value tensor) {
  SmallVector<LoadOp> loads;
  llvm::DenseMap<std::tuple<Block *, Attribute, Value>, size_t> seen;
  for (Operation *user : llvm::to_vector(tensor.getUsers())) {
    auto load = dyn_cast<LoadOp>(user);
    if (!load)
      continue;
    auto [entry, isNew] = seen.try_emplace(
        {load->getBlock(), load.getCoefficients(), load.getOffset()},
        loads.size());
    if (isNew) {
      loads.push_back(load);
      continue;
    }
    LoadOp &first = loads[entry->second];
    if (load->isBeforeInBlock(first))
      std::swap(load, first);
    load.replaceAllUsesWith(first.getResult());
    load.erase();
  }
  return loads;
}
