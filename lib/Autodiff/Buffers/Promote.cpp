//===- Promote.cpp - Turning buffers into tensors -------------------------===//
//
// The accesses are rewritten first, in program order, while the memrefs still
// say what they refer to. Then the memrefs that nothing needs are erased.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Buffers/Contents.h"
#include "Autodiff/Buffers/Steps.h"
#include "Autodiff/Core/Preparation.h"
#include "Autodiff/Core/Rewrites.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

using namespace mlir;
using namespace topos;
using Kind = Storage::Kind;

#define DEBUG_TYPE "topos-autodiff"
ALWAYS_ENABLED_STATISTIC(numPromoted, "Buffers turned into tensors");

namespace {
class Promoter {
public:
  /// Promotes each storage that has no obstacle, unless it comes from outside
  /// and is not `wanted`.
  Promoter(Block &block, Aliases &aliases,
           function_ref<bool(const Storage &)> isWanted);

  SmallVector<OuterBuffer> readOuterBuffers(Operation *first);
  /// Rewrites `first` and the ops that follow it.
  void visitFrom(Operation *first);
  SmallVector<Value> writeBack(MutableArrayRef<OuterBuffer> outer);
  void eraseMemRefs();

private:
  void visit(Operation *op);
  void visitStructured(Operation *op);
  void fillResult(Value buffer, Value tensor, ArrayRef<OuterBuffer> outer);

  Block &block;
  Aliases &aliases;
  ImplicitLocOpBuilder b;
  Contents contents;
  /// The storages from outside each op that it writes.
  DenseMap<Operation *, SetVector<Storage *>> written;
};
} // namespace

Promoter::Promoter(Block &block, Aliases &aliases,
                   function_ref<bool(const Storage &)> isWanted)
    : block(block), aliases(aliases),
      b(block.getParentOp()->getLoc(), block.getParentOp()->getContext()),
      contents(b, aliases) {
  for (Storage &storage : aliases.getStorages()) {
    Aliases::Family &family = aliases.getFamily(storage);
    family.staysInMemory |=
        family.obstacle || (storage.kind == Kind::Outer && !isWanted(storage));
  }
  for (Storage &storage : aliases.getStorages()) {
    Aliases::Family &family = aliases.getFamily(storage);
    LDBG() << storage.buffer.getLoc() << ": " << storage.buffer.getType()
           << (family.staysInMemory ? " stays in memory: " : " is promoted")
           << (family.obstacle        ? family.obstacle->reason
               : family.staysInMemory ? "no derivative needs it"
                                      : "");
    if (family.staysInMemory)
      continue;
    ++numPromoted;
    Region *home = storage.kind == Kind::Outer
                       ? block.getParent()
                       : storage.buffer.getParentRegion();
    for (const Storage::Access &access : storage.accesses)
      for (Operation *op = access.op;
           access.writes && op->getParentRegion() != home;) {
        op = op->getParentOp();
        if (!written[op].insert(&storage))
          break;
      }
  }
}

//===----------------------------------------------------------------------===//
// Entry and exit
//===----------------------------------------------------------------------===//

SmallVector<OuterBuffer> Promoter::readOuterBuffers(Operation *first) {
  b.setInsertionPoint(first);
  SmallVector<OuterBuffer> outer;
  for (Storage &storage : aliases.getStorages()) {
    if (storage.kind != Kind::Outer)
      continue;
    OuterBuffer &buffer = outer.emplace_back();
    buffer.buffer = storage.buffer;
    if (Operation *getGlobal = storage.buffer.getDefiningOp())
      buffer.buffer = b.clone(*getGlobal)->getResult(0);
    buffer.isWritten =
        storage.isWritten() || aliases.getFamily(storage).obstacle.has_value();
    aliases.replace(storage.buffer, buffer.buffer);
    if (!aliases.isPromoted(buffer.buffer))
      continue;
    buffer.initial = readBuffer(b, buffer.buffer.getLoc(), buffer.buffer,
                                /*snapshot=*/buffer.isWritten);
    contents.define(buffer.buffer, buffer.initial);
  }
  checkDisjoint(b, outer);
  return outer;
}

/// Gives a buffer that is returned its contents. A merged one may be the
/// caller's, which must not be written unless the function did so.
void Promoter::fillResult(Value buffer, Value tensor,
                          ArrayRef<OuterBuffer> outer) {
  const Storage &storage = *aliases.getStorage(buffer);
  if (storage.kind != Kind::Merged && !storage.isWritten())
    return;
  auto getAddress = [&](Value memref) -> Value {
    return memref::ExtractAlignedPointerAsIndexOp::create(b, memref);
  };
  OpBuilder::InsertionGuard guard(b);
  for (const OuterBuffer &other : outer) {
    if (&aliases.getFamily(*aliases.getStorage(other.buffer)) !=
        &aliases.getFamily(storage))
      continue;
    Value address = getAddress(buffer);
    Value differs = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, address,
                                          getAddress(other.buffer));
    b.setInsertionPointToStart(
        scf::IfOp::create(b, differs, /*withElseRegion=*/false).thenBlock());
  }
  writeBuffer(b, b.getLoc(), tensor, buffer);
}

SmallVector<Value> Promoter::writeBack(MutableArrayRef<OuterBuffer> outer) {
  Operation *terminator = block.getTerminator();
  b.setInsertionPoint(terminator);
  b.setLoc(terminator->getLoc());
  SmallVector<Value> results = terminator->getOperands();
  for (Value &result : results) {
    if (!aliases.isPromoted(result))
      continue;
    Value buffer = std::exchange(result, contents.read(result));
    if (aliases.getStorage(buffer)->kind != Kind::Outer)
      fillResult(buffer, result, outer);
  }
  for (OuterBuffer &buffer : outer) {
    if (!buffer.initial || !buffer.isWritten)
      continue;
    buffer.final = contents.read(buffer.buffer);
    writeBuffer(b, b.getLoc(), buffer.final, buffer.buffer);
  }
  return results;
}

void Promoter::eraseMemRefs() {
  auto isDead = [&](Value value) {
    return aliases.isPromoted(value) &&
           !aliases.getFamily(*aliases.getStorage(value)).needsAddress;
  };
  SmallVector<Operation *> dead, structured;
  block.walk([&](Operation *op) {
    auto isUnneeded = [&](Value v) { return v.use_empty() || isDead(v); };
    if (isStructured(op))
      structured.push_back(op);
    else if (isa<memref::DeallocOp>(op) && isDead(op->getOperand(0)))
      dead.push_back(op);
    else if (llvm::any_of(op->getResults(), isDead) &&
             llvm::all_of(op->getResults(), isUnneeded) &&
             !isa<memref::GetGlobalOp>(op))
      dead.push_back(op);
  });
  DenseSet<Value> targets;
  for (Operation *op : structured)
    for (const Slot &slot : getSlots(op))
      if (isDead(slot.targets.front()))
        targets.insert(slot.targets.front());
  for (Operation *op : dead)
    op->dropAllReferences();
  for (Operation *op : structured)
    eraseSlots(op, [&](const Slot &slot) {
      return targets.contains(slot.targets.front());
    });
  for (Operation *op : dead)
    op->erase();
  block.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->use_empty() && (isa<memref::GetGlobalOp>(op) ||
                            llvm::any_of(op->getResults(), getViewSource)))
      op->erase();
  });
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void Promoter::visitFrom(Operation *first) {
  while (Operation *op = first) {
    first = op->getNextNode();
    visit(op);
  }
}

void Promoter::visit(Operation *op) {
  if (isStructured(op))
    return visitStructured(op);
  for (Region &region : op->getRegions())
    for (Block &nested : region)
      visitFrom(nested.empty() ? nullptr : &nested.front());

  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  promoteOp(op, b, aliases, contents);
}

/// Gives `op` a slot for each storage that it writes, and others for the
/// contents of each buffer that it hands on.
void Promoter::visitStructured(Operation *op) {
  SmallVector<Storage *> carried = written.lookup(op).takeVector();
  written.erase(op);
  auto getBuffers = [&](ValueRange values) {
    return llvm::filter_to_vector(
        values, [&](Value v) { return aliases.isPromoted(v); });
  };
  Location loc = op->getLoc();
  b.setInsertionPoint(op);
  b.setLoc(loc);
  bool isLoop = isa<LoopLikeOpInterface>(op);
  SmallVector<Value> views =
      isLoop ? contents.holdAsViews(op) : SmallVector<Value>();

  SmallVector<Value> before = llvm::map_to_vector(
      carried, [&](Storage *storage) { return contents[storage]; });
  auto getTypes = [&](ValueRange targets) {
    auto types = llvm::to_vector(ValueRange(before).getTypes());
    for (Value buffer : getBuffers(targets))
      contents.getHandedTypes(buffer, types);
    return types;
  };
  auto pass = [&](Operation *sender) {
    b.setInsertionPoint(sender);
    SmallVector<Value> values = sender->getOperands();
    for (Storage *storage : carried)
      values.push_back(contents[storage]);
    for (Value buffer : getBuffers(sender->getOperands()))
      contents.handOn(buffer, values);
    return values;
  };
  auto receive = [&](ValueRange targets, ValueRange values) {
    for (auto [storage, value] : llvm::zip_first(carried, values))
      contents[storage] = value;
    values = values.drop_front(carried.size());
    for (Value buffer : getBuffers(targets))
      contents.receive(buffer, values);
  };

  SmallVector<Value> operands =
      isLoop ? pass(op) : SmallVector<Value>(op->getOperands());
  for (Region &region : op->getRegions()) {
    if (region.empty() && carried.empty())
      continue;
    if (region.empty())
      scf::IfOp::ensureTerminator(region, b, loc);
    Block &body = region.front();
    SmallVector<Value> arguments(body.getArguments()), incoming = before;
    if (isLoop)
      incoming = llvm::map_to_vector(getTypes(arguments), [&](Type type) {
        return Value(body.addArgument(type, loc));
      });
    b.setInsertionPointToStart(&body);
    receive(arguments, incoming);
    visitFrom(&body.front());
    body.getTerminator()->setOperands(pass(body.getTerminator()));
  }

  SmallVector<Type> types(op->getResultTypes());
  unsigned count = types.size();
  llvm::append_range(types, getTypes(op->getResults()));
  Operation *rebuilt = rebuild(op, operands, types);
  ValueRange results = rebuilt->getResults();
  for (auto [from, to] : llvm::zip_first(op->getResults(), results))
    aliases.replace(from, to);
  op->replaceAllUsesWith(results.take_front(count));
  op->erase();
  b.setInsertionPointAfter(rebuilt);
  b.setLoc(loc);
  receive(results.take_front(count), results.drop_front(count));
  for (Value view : views)
    contents.release(view,
                     llvm::is_contained(carried, aliases.getStorage(view)));
}

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

/// A buffer that is only written is best left alone, since promotion would
/// write all of it. But a checkpoint runs twice, and must not write memory.
static bool isWorthPromoting(const Storage &storage) {
  return !storage.isWritten() || storage.isRead() ||
         llvm::any_of(storage.accesses, [](const Storage::Access &access) {
           Operation *op = access.op;
           while (op && !op->hasAttr(attr::kCheckpoint))
             op = op->getParentOp();
           return op != nullptr;
         });
}

FailureOr<PromotedFunction>
topos::promoteBuffersOfFunction(Block &body,
                                ArrayRef<unsigned> requiredArguments,
                                ArrayRef<unsigned> requiredResults) {
  normalizeAccesses(body);
  Aliases aliases(body);
  SetVector<const Storage *> required;
  for (unsigned position : requiredArguments)
    required.insert(aliases.getStorage(body.getArgument(position)));
  for (unsigned position : requiredResults)
    required.insert(
        aliases.getStorage(body.getTerminator()->getOperand(position)));
  for (const Storage *storage : required)
    if (const std::optional<Obstacle> &obstacle =
            aliases.getFamily(*storage).obstacle)
      return obstacle->report();

  Promoter promoter(body, aliases, [&](const Storage &storage) {
    return required.contains(&storage) || isWorthPromoting(storage);
  });
  PromotedFunction promoted;
  Operation *first = &body.front();
  promoted.outer = promoter.readOuterBuffers(first);
  promoter.visitFrom(first);

  // Erasing a slot replaces the op that has it.
  TrackedValues results(body, promoter.writeBack(promoted.outer));
  auto written = llvm::make_filter_range(
      promoted.outer, [](const OuterBuffer &outer) { return !!outer.final; });
  TrackedValues finals(
      body, llvm::map_to_vector(
                written, [](const OuterBuffer &outer) { return outer.final; }));
  promoter.eraseMemRefs();
  promoted.results = results.get();
  for (auto [outer, final] : llvm::zip(written, finals.get()))
    outer.final = final;
  return promoted;
}

void topos::promoteLocalBuffers(Block &block) {
  normalizeAccesses(block);
  Aliases aliases(block);
  Promoter promoter(block, aliases, [](const Storage &) { return false; });
  promoter.visitFrom(&block.front());
  promoter.writeBack({});
  promoter.eraseMemRefs();
}

std::optional<InFlightDiagnostic> topos::explainUnpromoted(Block &block,
                                                           Operation *user) {
  Aliases aliases(block);
  for (Value value :
       llvm::concat<Value>(user->getOperands(), user->getResults()))
    if (Storage *storage = aliases.getStorage(value))
      if (const std::optional<Obstacle> &obstacle =
              aliases.getFamily(*storage).obstacle)
        return obstacle->report();
  return std::nullopt;
}
