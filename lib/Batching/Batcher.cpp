//===- Batcher.cpp - Runs ops on a whole batch at once --------------------===//

#include "topos/Batching/Batcher.h"

#include "Batching/Rules.h"
#include "Dialect/Transforms/Slices.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#define DEBUG_TYPE "topos-batching"

using namespace mlir;
using namespace topos;
using namespace topos::batching;

#include "topos/Batching/Interfaces.cpp.inc"

ALWAYS_ENABLED_STATISTIC(numLooped, "Ops that run once for each entry");

SetVector<Value> batching::getUsedValues(Operation *op) {
  SetVector<Value> used(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  return used;
}

RankedTensorType Batcher::getBatchType(Type type) const {
  if (!isStaticType(type))
    return {};
  if (auto selection = dyn_cast<SelectionType>(type))
    type = getIndicesType(selection);
  else if (type.isIndex())
    type = builder.getI64Type();
  // The rules are made of topos ops, so these are the types that those take.
  Type element = getElementTypeOrSelf(type);
  bool isTaken =
      isa<Float16Type, BFloat16Type, Float32Type, Float64Type, IndexType>(
          element) ||
      (element.isInteger() &&
       llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                          element.getIntOrFloatBitWidth()));
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    isTaken &= !tensor.getEncoding() && tensor.getNumElements() != 0;
  return isTaken ? cast_if_present<RankedTensorType>(
                       VmapOp::getBatchType(type, size))
                 : nullptr;
}

/// A tensor that can be an entry of a batch of the type of `value`.
static Value toEntry(ImplicitLocOpBuilder &b, Value value) {
  if (auto selection = dyn_cast<SelectionType>(value.getType())) {
    Value all = IotaOp::create(b, selection.getVocab(),
                               getIndicesType(selection).getElementType());
    return GatherOp::create(b, all, value);
  }
  if (value.getType().isIndex())
    value = arith::IndexCastOp::create(b, b.getI64Type(), value);
  if (isa<TensorType>(value.getType()))
    return value;
  return tensor::FromElementsOp::create(
      b, RankedTensorType::get({}, value.getType()), value);
}

/// The inverse of that.
static Value fromEntry(ImplicitLocOpBuilder &b, Value entry, Type type) {
  if (auto selection = dyn_cast<SelectionType>(type))
    return SelectionOp::create(b, entry, selection.getVocab());
  if (isa<TensorType>(type))
    return entry;
  Value scalar = tensor::ExtractOp::create(b, entry, ValueRange());
  return type.isIndex() ? arith::IndexCastOp::create(b, type, scalar) : scalar;
}

SmallVector<Batched> Batcher::lookupAll(ValueRange originals) const {
  return llvm::map_to_vector(originals, [&](Value x) { return lookup(x); });
}

void Batcher::setAll(ValueRange originals, ArrayRef<Batched> given) {
  for (auto [original, value] : llvm::zip_equal(originals, given))
    set(original, value);
}

Value Batcher::toBatch(Batched value) const {
  return value.varies
             ? value.value
             : wrap(*this, toEntry(builder, value.value)).spread(0, size);
}

Operation *Batcher::cloneOnBatches(Operation *op) {
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value x) { return getBatch(x); });
  Operation *copy = builder.insert(op->clone());
  copy->setOperands(operands);
  for (auto [result, batch] :
       llvm::zip_equal(op->getResults(), copy->getResults())) {
    batch.setType(getBatchType(result.getType()));
    setBatch(result, batch);
  }
  return copy;
}

void Batcher::runInLoop(Operation *op) {
  LDBG() << op->getLoc() << ": '" << op->getName()
         << "' runs once for each entry";
  ++numLooped;
  auto empties =
      llvm::map_to_vector(op->getResultTypes(), [&](Type type) -> Value {
        return tensor::EmptyOp::create(builder, getBatchType(type),
                                       ValueRange());
      });
  auto runEntry = [&](OpBuilder &, Location, Value position,
                      ValueRange batches) {
    IRMapping mapping;
    for (Value used : getUsedValues(op)) {
      auto [value, varies] = lookup(used);
      mapping.map(used, varies ? fromEntry(builder,
                                           wrap(*this, value).at(0, position),
                                           used.getType())
                               : value);
    }
    SmallVector<Value> next;
    for (auto [result, batch] :
         llvm::zip_equal(builder.clone(*op, mapping)->getResults(), batches))
      next.push_back(
          wrap(*this, batch)
              .withAt(0, position, wrap(*this, toEntry(builder, result))));
    scf::YieldOp::create(builder, next);
  };
  auto bounds = llvm::map_to_vector(
      ArrayRef<int64_t>{0, size, 1}, [&](int64_t bound) -> Value {
        return arith::ConstantIndexOp::create(builder, bound);
      });
  auto loop = scf::ForOp::create(builder, bounds[0], bounds[1], bounds[2],
                                 empties, runEntry);
  for (auto [result, batch] :
       llvm::zip_equal(op->getResults(), loop.getResults()))
    setBatch(result, batch);
}

void Batcher::run(Operation *op) {
  builder.setLoc(op->getLoc());
  SetVector<Value> used = getUsedValues(op);
  if (llvm::none_of(used, [&](Value value) { return varies(value); })) {
    IRMapping mapping;
    for (Value value : used)
      mapping.map(value, lookup(value).value);
    for (auto [result, copy] : llvm::zip_equal(
             op->getResults(), builder.clone(*op, mapping)->getResults()))
      set(result, {copy});
    return;
  }

  auto rule = dyn_cast<BatchableOpInterface>(op);
  if (failed(rule ? rule.batch(*this) : batchByTraits(op, *this)))
    return runInLoop(op);
  if (op->hasAttr(attr::kDetached))
    for (Value result : op->getResults())
      if (varies(result))
        setBatch(result, DetachOp::create(builder, getBatch(result)));
}

SmallVector<Batched> Batcher::run(Block &block, ArrayRef<Batched> arguments) {
  setAll(block.getArguments(), arguments);
  Location outer = builder.getLoc();
  for (Operation &op : block.without_terminator())
    run(&op);
  builder.setLoc(outer);
  return lookupAll(block.getTerminator()->getOperands());
}

void topos::registerBatchingRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, ToposDialect *) {
    attachToposRules(*context);
  });
  registry.addExtension(+[](MLIRContext *context, func::FuncDialect *) {
    attachFuncRules(*context);
  });
  registry.addExtension(+[](MLIRContext *context, scf::SCFDialect *) {
    attachControlFlowRules(*context);
  });
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    attachTensorRules(*context);
  });
}
