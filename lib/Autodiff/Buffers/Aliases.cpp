//===- Aliases.cpp - Which memory each memref refers to -------------------===//

#include "Autodiff/Buffers/Aliases.h"

#include "Autodiff/Buffers/Buffers.h"
#include "Support/Addresses.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace topos;
using Kind = Storage::Kind;

static bool isBuffer(Value value) {
  return isa<BaseMemRefType>(value.getType());
}

Value topos::getViewSource(Value view) {
  auto result = dyn_cast<OpResult>(view);
  if (!result || !isBuffer(view))
    return nullptr;
  Operation *op = result.getOwner();
  if (!isa<memref::AssumeAlignmentOp, memref::CastOp, memref::CollapseShapeOp,
           memref::DistinctObjectsOp, memref::ExpandShapeOp,
           memref::ExtractStridedMetadataOp, memref::MemorySpaceCastOp,
           memref::ReinterpretCastOp, memref::SubViewOp, memref::TransposeOp>(
          op))
    return nullptr;
  return op->getOperand(result.getResultNumber());
}

Value topos::stripViews(Value view) {
  while (Value source = getViewSource(view))
    view = source;
  return view;
}

Operation *topos::getOwner(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

bool Storage::isRead() const {
  return llvm::any_of(accesses, std::mem_fn(&Access::reads));
}

bool Storage::isWritten() const {
  return llvm::any_of(accesses, std::mem_fn(&Access::writes));
}

InFlightDiagnostic Obstacle::report() const {
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "cannot differentiate '" << op->getName()
                             << "': " << reason;
  for (auto [loc, text] : notes)
    error.attachNote(loc) << text;
  return error;
}

//===----------------------------------------------------------------------===//
// What each op does with a buffer
//===----------------------------------------------------------------------===//

/// How `use` touches the contents of its buffer, if promotion can rewrite it.
static std::optional<Storage::Access> getAccess(OpOperand &use) {
  Operation *op = use.getOwner();
  Storage::Access read{op, true, false}, write{op, false, true};
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedMemRefType>))
    return std::nullopt;
  if (isa<bufferization::ToTensorOp, memref::LoadOp>(op))
    return read;
  if (isa<bufferization::MaterializeInDestinationOp, memref::CopyOp,
          memref::StoreOp>(op)) {
    if (use.getOperandNumber() == 1)
      return write;
    return isa<memref::CopyOp>(op) ? std::optional(read) : std::nullopt;
  }
  if (isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(op))
    return Storage::Access{op, true, true};
  if (isa<linalg::LinalgOp, linalg::SoftmaxOp>(op))
    return Storage::Access{
        op, true, cast<DestinationStyleOpInterface>(op).isDpsInit(&use)};
  if (isa<VectorType>(getElementTypeOrSelf(use.get())))
    return std::nullopt;
  if (isa<vector::GatherOp, vector::LoadOp, vector::MaskedLoadOp,
          vector::TransferReadOp>(op))
    return read;
  if (isa<vector::MaskedStoreOp, vector::ScatterOp, vector::StoreOp,
          vector::TransferWriteOp>(op))
    return write;
  return std::nullopt;
}

static StringRef explainEscape(Operation *op) {
  if (isa<CallOpInterface>(op))
    return "it is given a buffer that derivatives pass through; give the "
           "callee a body, or tensors and a 'topos.custom_vjp' rule";
  if (isa<memref::ExtractAlignedPointerAsIndexOp>(op))
    return "it takes the address of a buffer that derivatives pass through; "
           "differentiate before the pass that adds it, such as "
           "--buffer-deallocation-pipeline";
  if (isa<memref::StoreOp>(op))
    return "it stores a buffer that derivatives pass through in another, which "
           "is followed only for a variable that is assigned once";
  return "it uses a buffer that derivatives pass through, in a way that Topos "
         "cannot follow";
}

/// Whether a tensor from outside `op` may stand for a buffer that it reads.
static bool runsInPlace(Operation *op) {
  return isa<linalg::LinalgOp, scf::ForallOp, scf::ParallelOp, scf::ReduceOp,
             tensor::GenerateOp, tensor::PadOp>(op);
}

static Kind getKind(Value buffer, Block &block) {
  if (auto argument = dyn_cast<BlockArgument>(buffer);
      argument && argument.getOwner() == &block)
    return Kind::Outer;
  if (!block.getParent()->isAncestor(buffer.getParentRegion()))
    return Kind::Unknown;
  Operation *op = buffer.getDefiningOp();
  if (isa_and_present<memref::GetGlobalOp>(op))
    return Kind::Outer;
  if (isa_and_present<bufferization::ToBufferOp, memref::AllocaOp,
                      memref::AllocOp, ub::PoisonOp>(op))
    return Kind::Local;
  if (isa_and_present<arith::SelectOp>(op) || isStructured(getOwner(buffer)))
    return Kind::Merged;
  return Kind::Unknown;
}

//===----------------------------------------------------------------------===//
// Aliases
//===----------------------------------------------------------------------===//

Aliases::Aliases(Block &block) : block(block) {
  for (Value argument : llvm::make_filter_range(block.getArguments(), isBuffer))
    resolve(argument);
  unsigned count = 0;
  for (Operation &root : block)
    root.walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions()) {
        spans[op].begin = count++;
        visit(op);
      }
      if (stage.isAfterAllRegions())
        spans[op].end = count++;
    });

  for (const Slot &slot : slots)
    for (OpOperand *source : slot.sources)
      for (Value target : slot.targets)
        resolve(source->get()).successors.push_back(&resolve(target));
  shareWhereNeeded();
  for (Operation *op :
       materialization ? lentForWriting : ArrayRef<Operation *>())
    keep(resolve(op->getOperand(0)),
         {op,
          "a result may be materialized in its tensor, which would change "
          "the buffer; name the buffer as the destination instead",
          {{materialization->getLoc(), "this op may write to it"}}});
  for (Storage &storage : storages)
    if (auto get = storage.buffer.getDefiningOp<memref::GetGlobalOp>())
      if (Operation *call = findCallThatMayUse(get))
        keep(storage, {call,
                       "it is not inlined, and may use a global buffer that "
                       "derivatives pass through",
                       {{get.getLoc(), "the global is used here"}}});
  joinFamilies();
}

Operation *Aliases::findCallThatMayUse(memref::GetGlobalOp get) const {
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
      get, get.getNameAttr());
  if (global.getConstant())
    return nullptr;
  for (CallOpInterface call : calls) {
    auto callee =
        dyn_cast_if_present<FunctionOpInterface>(call.resolveCallable());
    if (!callee || !callee.isExternal() || !global.isPrivate())
      return call;
  }
  return nullptr;
}

Storage &Aliases::addStorage(Kind kind, Value buffer) {
  unsigned number = storages.size();
  families.emplace_back();
  familyOf.grow(number + 1);
  Storage &storage =
      storages.emplace_back(Storage{kind, buffer, number, {}, {}, false, {}});
  if (kind == Kind::Unknown)
    keep(storage,
         {getOwner(buffer), "the buffer that it gives may be any other", {}});
  return storage;
}

Storage &Aliases::resolve(Value view) {
  if (Storage *known = storageOf.lookup(view))
    return *known;
  Storage *storage = nullptr;
  Kind kind = getKind(view, block);
  if (Value source = getViewSource(view);
      source && spans.contains(view.getDefiningOp())) {
    storage = &resolve(source);
  } else if (auto get = view.getDefiningOp<memref::GetGlobalOp>();
             get && kind == Kind::Outer) {
    Storage *&global = globals[get.getNameAttr()];
    storage = global = global ? global : &addStorage(kind, view);
  } else {
    storage = &addStorage(kind, view);
  }
  storageOf[view] = storage;

  auto type = dyn_cast<MemRefType>(view.getType());
  if (!getContentsType(view.getType()) || !type.isStrided())
    keep(*storage, {getOwner(view),
                    "no tensor can stand for its buffer, which must be ranked "
                    "and strided; --normalize-memrefs removes other layouts",
                    {}});
  return *storage;
}

void Aliases::replace(Value from, Value to) {
  Storage *storage = getStorage(from);
  if (!storage)
    return;
  // The other names of a global stay.
  if (storage->kind != Kind::Outer)
    storageOf.erase(from);
  storageOf[to] = storage;
  storage->buffer = to;
}

void Aliases::keep(const Storage &storage, Obstacle obstacle) {
  Family &family = families[storage.number];
  if (!family.obstacle)
    family.obstacle = std::move(obstacle);
}

void Aliases::visit(Operation *op) {
  for (const Slot &slot : getSlots(op)) {
    if (!isBuffer(slot.targets.front()))
      continue;
    transfers.insert_range(slot.sources);
    for (Value target : slot.targets)
      resolve(target);
    slots.push_back(slot);
  }
  for (OpOperand &use : op->getOpOperands())
    if (isBuffer(use.get()))
      visitUse(use);

  for (Value result : llvm::make_filter_range(op->getResults(), isBuffer)) {
    Storage &storage = resolve(result);
    // Such a view counts from the start of the allocation.
    if (isa<memref::ReinterpretCastOp>(op) ||
        (isa<memref::ExtractStridedMetadataOp>(op) &&
         llvm::any_of(result.getUses(), getAccess)))
      if (auto whole = dyn_cast<MemRefType>(storage.buffer.getType());
          !whole || !whole.getLayout().isIdentity() ||
          storage.kind == Kind::Merged)
        keep(storage, {op,
                       "it addresses the memory under a view whose own place "
                       "in that memory is not known",
                       {{storage.buffer.getLoc(), "this is that view"}}});
  }

  if (auto lend = dyn_cast<bufferization::ToTensorOp>(op);
      lend && lend.getWritable())
    lentForWriting.push_back(op);
  if (isa<bufferization::MaterializeInDestinationOp>(op) &&
      op->getNumResults() != 0)
    materialization = op;
  if (auto call = dyn_cast<CallOpInterface>(op))
    calls.push_back(call);
}

void Aliases::visitUse(OpOperand &use) {
  Operation *op = use.getOwner();
  Storage &storage = resolve(use.get());
  Family &family = families[storage.number];
  std::optional<Storage::Access> access = getAccess(use);
  if (transfers.contains(&use)) {
    access = {op, true, false};
  } else if (op == block.getTerminator()) {
    access = {op, true, false};
    family.needsAddress = true;
  } else if (isa<memref::DeallocOp>(op) && storage.kind == Kind::Outer) {
    keep(storage, {op, "it frees a buffer that belongs to the caller", {}});
  } else if (isa<memref::ExtractAlignedPointerAsIndexOp>(op) &&
             isOnlyCompared(op->getResult(0))) {
    family.needsAddress = true;
  } else if (isa<bufferization::DeallocOp>(op)) {
    family.needsAddress = true;
  } else if (isa<memref::ExtractStridedMetadataOp>(op)) {
    family.needsAddress |= llvm::any_of(op->getResults().drop_front(),
                                        [](Value v) { return !v.use_empty(); });
  } else if (!access &&
             !isa<memref::DeallocOp, memref::DimOp, memref::PrefetchOp,
                  memref::RankOp>(op) &&
             llvm::none_of(op->getResults(), getViewSource)) {
    return keep(storage, {op, explainEscape(op), {}});
  }
  if (access)
    storage.accesses.push_back(*access);
  checkRegionsAround(op, storage, access && access->writes);
}

void Aliases::checkRegionsAround(Operation *user, const Storage &storage,
                                 bool writes) {
  Region *home = storage.kind == Kind::Outer || storage.kind == Kind::Unknown
                     ? block.getParent()
                     : Value(storage.buffer).getParentRegion();
  for (Operation *inner = user; inner->getBlock() != &block;
       inner = inner->getParentOp()) {
    Operation *parent = inner->getParentOp();
    bool writesOutside = writes && !inner->getParentRegion()->isAncestor(home);
    if (parent->hasAttr(attr::kDetached) && writesOutside)
      keep(storage, {parent,
                     "it is detached, and writes to a buffer that derivatives "
                     "pass through; detach the values that it stores instead",
                     {{user->getLoc(), "the buffer is written here"}}});
    if (!isStructured(parent) && (!runsInPlace(parent) || writesOutside))
      keep(storage, {parent,
                     "its region uses a buffer that derivatives pass through",
                     {{user->getLoc(), "the buffer is used here"}}});
  }
}

//===----------------------------------------------------------------------===//
// Merged buffers
//===----------------------------------------------------------------------===//

/// Returns an op that may touch `storage` after `transfer` has handed it on.
Operation *Aliases::findAccessAfter(const Storage &storage, OpOperand &transfer,
                                    bool onlyWrites) const {
  Operation *op = transfer.getOwner();
  Operation *home = Value(storage.buffer).getParentBlock()->getParentOp();
  auto isOutside = [&](Operation *other) {
    return storage.kind == Kind::Outer || !other->isAncestor(home);
  };
  unsigned time = spans.at(op).begin;
  // The other branches do not run.
  if (op->hasTrait<OpTrait::IsTerminator>() &&
      !isa<LoopLikeOpInterface>(op->getParentOp()))
    time = spans.at(op->getParentOp()).end;
  // The next trip of a loop comes later.
  for (Operation *outer = op->getParentOp(); spans.contains(outer);
       outer = outer->getParentOp())
    if (isa<LoopLikeOpInterface>(outer) && isOutside(outer))
      time = spans.at(outer).begin;

  for (const Storage::Access &access : storage.accesses)
    if (spans.at(access.op).begin > time && (access.writes || !onlyWrites))
      return access.op;
  return nullptr;
}

/// The merged storages that `source` may become, by way of those that it
/// `passes`.
static SetVector<Storage *>
getSuccessors(const Storage &source,
              function_ref<bool(const Storage *)> passes = nullptr) {
  SetVector<Storage *> found(llvm::from_range, source.successors);
  for (size_t done = 0; done < found.size(); ++done)
    if (!passes || passes(found[done]))
      found.insert_range(found[done]->successors);
  return found;
}

/// A copy is as good as the buffer itself if the old name is never used again,
/// or if nothing is written under either name. Otherwise this says why not.
std::optional<Obstacle> Aliases::findConflict(OpOperand &transfer) const {
  Operation *op = transfer.getOwner();
  Operation *merge =
      op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op;
  const Storage &source = *getStorage(transfer.get());
  Operation *laterUse = findAccessAfter(source, transfer, /*onlyWrites=*/false);
  if (!isa<arith::SelectOp>(op) &&
      llvm::any_of(op->getOpOperands(), [&](OpOperand &other) {
        return &other != &transfer && getStorage(other.get()) == &source;
      }))
    laterUse = op;
  if (!laterUse && source.kind != Kind::Outer)
    return std::nullopt;

  Operation *write = findAccessAfter(source, transfer, /*onlyWrites=*/true);
  for (const Storage *name : getSuccessors(source))
    for (const Storage::Access &access : name->accesses)
      write = !write && access.writes ? access.op : write;
  if (!write)
    return std::nullopt;

  Obstacle obstacle{merge,
                    "the buffer that it gives may alias another, and one of "
                    "the two is written; choose between whole buffers that "
                    "exist beforehand, or between their contents",
                    {{source.buffer.getLoc(), "it may be this buffer"},
                     {write->getLoc(), "this op writes to one of the two"}}};
  if (laterUse && laterUse != write)
    obstacle.notes.emplace_back(laterUse->getLoc(),
                                "the first is still used here");
  return obstacle;
}

/// Whether `source` is one and the same buffer wherever `merged` can be used.
bool Aliases::outlives(const Storage &source, const Storage &merged) const {
  if (source.kind == Kind::Outer || source.kind == Kind::Unknown)
    return source.kind == Kind::Outer;
  Operation *merge = getOwner(merged.buffer);
  Value buffer = source.buffer;
  Operation *definition = buffer.getDefiningOp();
  return buffer.getParentRegion()->isAncestor(merge->getParentRegion()) &&
         (!definition || spans.at(definition).end < spans.at(merge).begin);
}

/// Makes the successors of `source` refer to it, if they can.
bool Aliases::share(Storage &source) {
  auto passes = [](const Storage *storage) { return !storage->isShared; };
  SetVector<Storage *> names = getSuccessors(source, passes);
  auto handsOnAView = [&](OpOperand *transfer) {
    Value view = transfer->get();
    while (auto cast = view.getDefiningOp<memref::CastOp>())
      view = cast.getSource();
    Storage *from = getStorage(transfer->get());
    return getViewSource(view) &&
           (from == &source || (names.contains(from) && passes(from)));
  };
  if (llvm::any_of(transfers, handsOnAView) ||
      !llvm::all_of(names,
                    [&](Storage *name) { return outlives(source, *name); }))
    return false;

  families[source.number].hasShared = true;
  for (Storage *name : names)
    name->referents.push_back(&source);
  SetVector<Operation *> writers;
  for (const Storage *name : getSuccessors(source))
    for (const Storage::Access &access : name->accesses)
      if (access.writes)
        writers.insert(access.op);
  for (Operation *writer : writers) {
    source.accesses.push_back({writer, true, true});
    checkRegionsAround(writer, source, /*writes=*/true);
  }
  return true;
}

void Aliases::shareWhereNeeded() {
  llvm::MapVector<Storage *, Obstacle> conflicts;
  for (OpOperand *transfer : transfers)
    if (std::optional<Obstacle> conflict = findConflict(*transfer))
      conflicts.try_emplace(getStorage(transfer->get()), *conflict);
  for (Storage *source : llvm::make_first_range(conflicts))
    source->isShared = true;
  for (auto &[source, conflict] : conflicts)
    if (!share(*source))
      keep(*source, conflict);
}

bool Aliases::mayShareStorage(Value a, Value b) const {
  auto expand = [&](Value view) {
    SetVector<Storage *> found;
    found.insert(getStorage(view));
    for (size_t done = 0; done < found.size(); ++done)
      found.insert_range(found[done]->referents);
    return found;
  };
  SetVector<Storage *> first = expand(a);
  return llvm::any_of(expand(b),
                      [&](Storage *other) { return first.contains(other); });
}

void Aliases::joinFamilies() {
  for (Storage &storage : storages)
    for (Storage *successor : storage.successors)
      familyOf.join(storage.number, successor->number);
  for (Storage &storage : storages) {
    Family &own = families[storage.number], &joint = getFamily(storage);
    joint.needsAddress |= own.needsAddress;
    joint.hasShared |= own.hasShared;
    if (!joint.obstacle)
      joint.obstacle = own.obstacle;
  }
}
