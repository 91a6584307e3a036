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
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Iteration.h"
#include "topos/Autodiff/Models.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/ADT/TypeSwitch.h"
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
  bool isPromoted(Value value) {
    Storage *storage = aliases.getStorage(value);
    return storage && !aliases.getFamily(*storage).staysInMemory;
  }

  void visit(Operation *op);
  void visitStructured(Operation *op);
  void visitLinalg(DestinationStyleOpInterface op);
  void visitDefinition(Operation *op);
  void visitAccess(Operation *op);
  void visitVectorAccess(Operation *op);
  void replace(Operation *op, ValueRange values = {}) {
    op->replaceAllUsesWith(values);
    op->erase();
  }

  /// The entries of any buffer, promoted or not.
  Value read(Value buffer) {
    return isPromoted(buffer)
               ? contents.read(buffer)
               : readBuffer(b, b.getLoc(), buffer, /*snapshot=*/true);
  }
  void write(Value buffer, Value tensor) {
    if (isPromoted(buffer))
      return contents.write(buffer, tensor);
    Type type = getContentsType(buffer.getType());
    writeBuffer(b, b.getLoc(), castAll(b, b.getLoc(), {tensor}, type).front(),
                buffer);
  }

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
    if (!isPromoted(storage.buffer))
      continue;
    aliases.replace(storage.buffer, buffer.buffer);
    buffer.initial = readBuffer(b, buffer.buffer.getLoc(), buffer.buffer,
                                /*snapshot=*/buffer.isWritten);
    contents.define(buffer.buffer, buffer.initial);
  }
  checkDisjoint(b, outer);
  return outer;
}

SmallVector<Value> Promoter::writeBack(MutableArrayRef<OuterBuffer> outer) {
  Operation *terminator = block.getTerminator();
  b.setInsertionPoint(terminator);
  b.setLoc(terminator->getLoc());
  SmallVector<Value> results = terminator->getOperands();
  for (Value &result : results) {
    if (!isPromoted(result))
      continue;
    Value buffer = std::exchange(result, contents.read(result));
    if (aliases.getStorage(buffer)->kind != Kind::Outer)
      writeBuffer(b, b.getLoc(), result, buffer);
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
    return isPromoted(value) &&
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
  block.walk([](memref::GetGlobalOp op) {
    if (op.use_empty())
      op.erase();
  });
}

//===----------------------------------------------------------------------===//
// Ops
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
  auto isPromotedValue = [&](Value value) { return isPromoted(value); };
  if (llvm::any_of(op->getResults(), isPromotedValue))
    return visitDefinition(op);
  if (llvm::none_of(op->getOperands(), isPromotedValue))
    return;
  if (isa<linalg::LinalgOp, linalg::SoftmaxOp>(op))
    visitLinalg(cast<DestinationStyleOpInterface>(op));
  else if (isa<vector::VectorDialect>(op->getDialect()))
    visitVectorAccess(op);
  else
    visitAccess(op);
}

/// Gives `op` a slot for each storage that it writes, and one for the contents
/// of each buffer that it hands on.
void Promoter::visitStructured(Operation *op) {
  SmallVector<Storage *> carried = written.lookup(op).takeVector();
  written.erase(op);
  auto getBuffers = [&](ValueRange values) {
    return llvm::filter_to_vector(values,
                                  [&](Value v) { return isPromoted(v); });
  };
  SmallVector<Value> before = llvm::map_to_vector(
      carried, [&](Storage *storage) { return contents[storage]; });
  auto getTypes = [&](ValueRange targets) {
    auto types = llvm::to_vector(ValueRange(before).getTypes());
    for (Value buffer : getBuffers(targets))
      types.push_back(getContentsType(buffer.getType()));
    return types;
  };
  auto pass = [&](Operation *sender) {
    b.setInsertionPoint(sender);
    SmallVector<Value> values = sender->getOperands();
    for (Storage *storage : carried)
      values.push_back(contents[storage]);
    for (Value buffer : getBuffers(sender->getOperands()))
      values.push_back(contents.read(buffer));
    return values;
  };
  auto receive = [&](ValueRange targets, ValueRange values) {
    for (auto [storage, value] : llvm::zip_first(carried, values))
      contents[storage] = value;
    for (auto [buffer, value] :
         llvm::zip(getBuffers(targets), values.drop_front(carried.size())))
      contents.define(buffer, value);
  };

  Location loc = op->getLoc();
  bool isLoop = isa<LoopLikeOpInterface>(op);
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
  replace(op, results.take_front(count));
  b.setInsertionPointAfter(rebuilt);
  b.setLoc(loc);
  receive(results.take_front(count), results.drop_front(count));
}

void Promoter::visitLinalg(DestinationStyleOpInterface op) {
  SmallVector<Value> outputs = op.getDpsInits();
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return isa<MemRefType>(operand.getType()) ? read(operand) : operand;
      });
  Operation *onTensors = rebuild(
      op, operands, ValueRange(operands).take_back(outputs.size()).getTypes());
  for (auto [output, result] :
       llvm::zip_equal(outputs, onTensors->getResults()))
    write(output, result);
  op->erase();
}

/// Begins a storage. A view has nothing to do until it is accessed.
void Promoter::visitDefinition(Operation *op) {
  Value buffer = op->getResult(0);
  Indices index(b, b.getLoc());
  TypeSwitch<Operation *>(op)
      .Case<memref::AllocOp, memref::AllocaOp>(
          [&](auto op) { contents.defineEmpty(buffer, op.getDynamicSizes()); })
      .Case([&](ub::PoisonOp) {
        size_t count = cast<MemRefType>(buffer.getType()).getNumDynamicDims();
        contents.defineEmpty(buffer,
                             SmallVector<Value>(count, index.constant(0)));
      })
      .Case([&](bufferization::ToBufferOp op) {
        contents.define(buffer, op.getTensor());
      })
      .Case([&](bufferization::CloneOp op) {
        contents.define(buffer, read(op.getInput()));
      })
      .Case([&](memref::ReallocOp op) {
        Value old = read(op.getSource());
        contents.defineEmpty(buffer, op->getOperands().drop_front());
        OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
        OpFoldResult kept = getAsOpFoldResult(
            index.min(contents.getExtents(buffer).front(),
                      createExtents(b, b.getLoc(), old).front(),
                      /*isUnsigned=*/true));
        Value part = tensor::ExtractSliceOp::create(b, old, zero, kept, one);
        contents.write(buffer,
                       tensor::InsertSliceOp::create(
                           b, part, contents.read(buffer), zero, kept, one));
      })
      .Case([&](arith::SelectOp op) {
        // A select of tensors would need the two to have the same extents.
        auto yield = [&](Value side) {
          return [tensor = contents.read(side)](OpBuilder &inner, Location at) {
            scf::YieldOp::create(inner, at, tensor);
          };
        };
        auto whenTrue = yield(op.getTrueValue());
        auto whenFalse = yield(op.getFalseValue());
        contents.define(
            buffer, scf::IfOp::create(b, op.getCondition(), whenTrue, whenFalse)
                        .getResult(0));
      });
}

void Promoter::visitAccess(Operation *op) {
  auto modify = [&](auto op, auto getNext) {
    Value old = contents.load(op.getMemref(), op.getIndices());
    contents.store(op.getMemref(), op.getIndices(), getNext(old));
    replace(op, old);
  };
  TypeSwitch<Operation *>(op)
      .Case([&](memref::LoadOp op) {
        replace(op, contents.load(op.getMemref(), op.getIndices()));
      })
      .Case([&](memref::StoreOp op) {
        contents.store(op.getMemref(), op.getIndices(), op.getValue());
        replace(op);
      })
      .Case([&](memref::AtomicRMWOp op) {
        modify(op, [&](Value old) {
          return op.getKind() == arith::AtomicRMWKind::assign
                     ? op.getValue()
                     : arith::getReductionOp(op.getKind(), b, b.getLoc(), old,
                                             op.getValue());
        });
      })
      .Case([&](memref::GenericAtomicRMWOp op) {
        modify(op, [&](Value old) {
          return copyBlock(b, op.getAtomicBody().front(), old).front();
        });
      })
      .Case([&](memref::CopyOp op) {
        write(op.getTarget(), read(op.getSource()));
        replace(op);
      })
      .Case([&](bufferization::MaterializeInDestinationOp op) {
        write(op.getDest(), op.getSource());
        replace(op);
      })
      .Case([&](bufferization::ToTensorOp op) {
        replace(op, castAll(b, b.getLoc(), {read(op.getBuffer())},
                            op->getResultTypes()));
      })
      .Case([&](memref::DimOp op) {
        Contents::Extents extents = contents.getExtents(op.getSource());
        uint64_t axis = op.getConstantIndex().value_or(-1);
        replace(op, axis < extents.size()
                        ? Indices(b, b.getLoc()).get(extents[axis])
                        : tensor::DimOp::create(b, read(op.getSource()),
                                                op.getIndex()));
      })
      .Case([&](memref::RankOp op) {
        auto type = cast<MemRefType>(op.getMemref().getType());
        replace(op, Indices(b, b.getLoc()).constant(type.getRank()));
      })
      .Case([&](memref::PrefetchOp op) { replace(op); });
}

void Promoter::visitVectorAccess(Operation *op) {
  OpOperand &base = *llvm::find_if(op->getOpOperands(), [](OpOperand &use) {
    return isa<MemRefType>(use.get().getType());
  });
  Value buffer = base.get(), tensor = contents.read(buffer);
  auto shaped = cast<ShapedType>(tensor.getType());
  auto getMap = [&](VectorType type) {
    return AffineMapAttr::get(
        vector::getTransferMinorIdentityMap(shaped, type));
  };
  // Lanes that a mask turns off may lie outside.
  auto getBounds = [&](VectorType type, Value mask) {
    return b.getBoolArrayAttr(SmallVector<bool>(type.getRank(), !mask));
  };
  auto load = [&](auto op, Value mask) -> Value {
    VectorType type = op.getVectorType();
    Value padding =
        arith::ConstantOp::create(b, b.getZeroAttr(type.getElementType()));
    return vector::TransferReadOp::create(b, type, tensor, op.getIndices(),
                                          getMap(type), padding, mask,
                                          getBounds(type, mask));
  };
  auto store = [&](auto op, Value mask) {
    VectorType type = op.getVectorType();
    contents.write(buffer, vector::TransferWriteOp::create(
                               b, op.getValueToStore(), tensor, op.getIndices(),
                               getMap(type), mask, getBounds(type, mask))
                               .getResult());
    replace(op);
  };
  TypeSwitch<Operation *>(op)
      .Case([&](vector::LoadOp op) { replace(op, load(op, nullptr)); })
      .Case([&](vector::MaskedLoadOp op) {
        replace(op,
                arith::SelectOp::create(b, op.getMask(), load(op, op.getMask()),
                                        op.getPassThru())
                    .getResult());
      })
      .Case([&](vector::StoreOp op) { store(op, nullptr); })
      .Case([&](vector::MaskedStoreOp op) { store(op, op.getMask()); })
      .Case<vector::ScatterOp, vector::TransferWriteOp>([&](Operation *) {
        base.set(tensor);
        contents.write(buffer,
                       rebuild(op, op->getOperands(), shaped)->getResult(0));
        replace(op);
      })
      .Default([&](Operation *) { base.set(tensor); });
}

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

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

  // Writing back a whole buffer is worth it only if a float may return from it.
  Promoter promoter(body, aliases, [&](const Storage &storage) {
    return required.contains(&storage) || !storage.isWritten() ||
           (storage.isRead() && isFloatingBuffer(storage.buffer.getType()));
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
