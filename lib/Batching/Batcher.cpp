//===- Batcher.cpp - Runs ops on a whole batch at once --------------------===//

#include "topos/Batching/Batcher.h"

#include "Batching/Rules.h"
#include "Dialect/IR/ShapeFormulas.h"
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
  if (isa<UnrankedTensorType>(type))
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
    isTaken &=
        !tensor.getEncoding() && !llvm::is_contained(tensor.getShape(), 0);
  return isTaken ? cast_if_present<RankedTensorType>(
                       VmapOp::getBatchType(type, size))
                 : nullptr;
}

/// Stands in for an extent, in code that is thrown away.
static Length refuseExtent(const Batcher &batcher) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  batcher.spoil();
  return {b, arith::ConstantIndexOp::create(b, 0).getResult()};
}

Length batching::translate(const Batcher &batcher, const Extent &original) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  Extent origin = original.trace();
  Value known = origin.shaped ? origin.shaped : dyn_cast<Value>(origin.size);
  if (!known)
    return {b, origin, b.getLoc()};
  if (!batcher.contains(known) || (origin.size && batcher.varies(known)))
    return refuseExtent(batcher);
  auto [value, varies] = batcher.lookup(known);
  return origin.size ? Length(b, value)
                     : Length(b, value, origin.axis + varies);
}

Length batching::getExtent(const Batcher &batcher, Value original,
                           int64_t axis) {
  auto selection = dyn_cast<SelectionType>(original.getType());
  int64_t entry = !selection  ? getTensorType(original).getDimSize(axis)
                  : axis == 0 ? selection.getCount()
                              : selection.getVocab();
  if (ShapedType::isStatic(entry))
    return entry;
  if (!selection)
    return translate(batcher, {nullptr, original, axis});
  std::optional<Extent> extent = findSelectionExtent(original, axis);
  return extent ? translate(batcher, *extent) : refuseExtent(batcher);
}

Lengths batching::getBatchShape(const Batcher &batcher, Value original) {
  Lengths shape = {getSize(batcher)};
  for (int64_t axis :
       llvm::seq(batcher.getBatchType(original.getType()).getRank() - 1))
    shape.push_back(getExtent(batcher, original, axis));
  return shape;
}

/// A tensor that can be an entry of a batch of the type of `value`.
static Value toEntry(const Batcher &batcher, Value value) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  if (auto selection = dyn_cast<SelectionType>(value.getType())) {
    Length vocab = selection.getVocab();
    if (ShapedType::isDynamic(selection.getVocab())) {
      std::optional<Extent> extent = findSelectionExtent(value, /*axis=*/1);
      vocab = extent ? Length(b, *extent, b.getLoc()) : refuseExtent(batcher);
    }
    Value all =
        wrap(batcher, value)
            .create<IotaOp>(vocab, getIndicesType(selection).getElementType());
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
static Value fromEntry(const Batcher &batcher, Value entry, Value original) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  Type type = original.getType();
  if (isa<SelectionType>(type))
    return wrap(batcher, entry)
        .apply<SelectionOp>(getExtent(batcher, original, /*axis=*/1));
  if (isa<TensorType>(type))
    return entry;
  Value scalar = tensor::ExtractOp::create(b, entry, ValueRange());
  return type.isIndex() ? arith::IndexCastOp::create(b, type, scalar) : scalar;
}

SmallVector<Batched> Batcher::lookupAll(ValueRange originals) const {
  return llvm::map_to_vector(originals, [&](Value x) { return lookup(x); });
}

void Batcher::set(Value original, Batched value) {
  if (value.varies) {
    // The rules may find more static extents than the original says, or fewer.
    RankedTensorType type = getBatchType(original.getType());
    if (value.value.getType() != type)
      value.value = tensor::CastOp::create(builder, type, value.value);
    noteBatch(value.value);
  }
  values[original] = value;
}

void Batcher::setAll(ValueRange originals, ArrayRef<Batched> given) {
  for (auto [original, value] : llvm::zip_equal(originals, given))
    set(original, value);
}

Value Batcher::toBatch(Batched value) const {
  return value.varies ? value.value
                      : wrap(*this, toEntry(*this, value.value))
                            .spread(0, batching::getSize(*this));
}

Operation *Batcher::cloneOnBatches(Operation *op) {
  OperandRange sizes = getSizeOperands(op);
  auto operands = llvm::map_to_vector(op->getOperands().drop_back(sizes.size()),
                                      [&](Value x) { return getBatch(x); });
  for (Value size : sizes)
    operands.push_back(
        translate(*this, {size}).materialize(builder, op->getLoc()));
  Operation *copy = builder.insert(op->clone());
  copy->setOperands(operands);
  for (auto [result, batch] :
       llvm::zip_equal(op->getResults(), copy->getResults())) {
    batch.setType(getBatchType(result.getType()));
    setBatch(result, batch);
  }
  return copy;
}

/// The results of `op` for the entry at `position`.
static SmallVector<Value> runEntry(const Batcher &batcher, Operation *op,
                                   Value position) {
  IRMapping mapping;
  for (Value used : getUsedValues(op)) {
    auto [value, varies] = batcher.lookup(used);
    if (varies)
      value = fromEntry(batcher, wrap(batcher, value).at(0, position), used);
    mapping.map(used, value);
  }
  return llvm::map_to_vector(
      batcher.getBuilder().clone(*op, mapping)->getResults(),
      [&](Value result) { return toEntry(batcher, result); });
}

/// A batch to fill for each result of `op`, shaped like those of the first
/// entry. If there is none, their dynamic extents are 0.
static SmallVector<Value> measureFirstEntry(const Batcher &batcher,
                                            Operation *op) {
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  Value zero = arith::ConstantIndexOp::create(b, 0);
  auto yieldSizes = [&](bool isEmpty) {
    return [&, isEmpty](OpBuilder &, Location) {
      SmallVector<Value> sizes;
      if (!isEmpty)
        for (Value entry : runEntry(batcher, op, zero))
          llvm::append_range(sizes, getDynamicSizes(getLengths(b, entry)));
      else
        for (Type type : op->getResultTypes())
          sizes.append(
              llvm::count(batcher.getBatchType(type).getShape().slice(1),
                          ShapedType::kDynamic),
              zero);
      scf::YieldOp::create(b, sizes);
    };
  };
  Value hasNone =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                            getSize(batcher).materialize(b, b.getLoc()), zero);
  ValueRange rest =
      scf::IfOp::create(b, hasNone, yieldSizes(true), yieldSizes(false))
          .getResults();
  return llvm::map_to_vector(op->getResultTypes(), [&](Type entry) -> Value {
    RankedTensorType type = batcher.getBatchType(entry);
    SmallVector<Value> sizes = getDynamicSizes(getSize(batcher));
    size_t count = type.getNumDynamicDims() - sizes.size();
    llvm::append_range(sizes, rest.take_front(count));
    rest = rest.drop_front(count);
    return tensor::EmptyOp::create(b, type, sizes);
  });
}

void Batcher::runInLoop(Operation *op, bool measures) {
  LDBG() << op->getLoc() << ": '" << op->getName()
         << "' runs once for each entry";
  ++numLooped;
  SmallVector<Value> empties =
      measures
          ? measureFirstEntry(*this, op)
          : llvm::map_to_vector(op->getResults(), [&](Value result) -> Value {
              return tensor::EmptyOp::create(
                  builder, getBatchType(result.getType()),
                  getDynamicSizes(getBatchShape(*this, result)));
            });
  auto buildBody = [&](OpBuilder &, Location, Value position,
                       ValueRange batches) {
    SmallVector<Value> next = runEntry(*this, op, position);
    for (auto [entry, batch] : llvm::zip_equal(next, batches))
      entry = wrap(*this, batch).withAt(0, position, wrap(*this, entry));
    scf::YieldOp::create(builder, next);
  };
  auto bounds = llvm::map_to_vector(
      Lengths{0, batching::getSize(*this), 1}, [&](const Length &bound) {
        return bound.materialize(builder, op->getLoc());
      });
  auto loop = scf::ForOp::create(builder, bounds[0], bounds[1], bounds[2],
                                 empties, buildBody);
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
