//===- Evaluator.cpp - Emits a nest's scalar code on vectors --------------===//

#include "Codegen/Emit/Evaluator.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Guards.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

Value KernelFrame::viewScratch(Type element, int64_t count, int64_t offset) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(scratch.getParentBlock());
  return memref::ViewOp::create(
      builder, MemRefType::get(count, getStorageType(element)), scratch,
      arith::ConstantIndexOp::create(builder, offset), ValueRange());
}

Value KernelFrame::allocateScratch(Type element, int64_t count) {
  Value view = viewScratch(element, count, scratchBytes);
  scratchBytes += static_cast<int64_t>(
      llvm::alignTo(count * getStorageBytes(element), kBufferAlignment));
  return view;
}

Size KernelFrame::translate(const Size &size) const {
  return size.isStatic() ? size : size.substitute([&](Value symbol) {
    return Size({1, {values.lookup(symbol)}});
  });
}

Access KernelFrame::getAccess(AccessOpInterface op) const {
  Access access = op.getAccess();
  for (Size &stride : access.strides)
    stride = translate(stride);
  access.start = translate(access.start);
  return access;
}

SmallVector<Span, 0> KernelFrame::getSpans(NestOp nest) const {
  return llvm::map_to_vector<0>(nest.getExtents(), [&](const Size &extent) {
    return Span::whole(translate(extent));
  });
}

void KernelFrame::forEachTask(const Size &count,
                              function_ref<void(const Index &)> body) {
  if (!task)
    return forEachTile(builder, Span::whole(count), 1,
                       [&](const Index &number, int64_t) { body(number); });

  body(task);
}

void KernelFrame::distribute(NestOp nest,
                             function_ref<void(MutableArrayRef<Span>)> body) {
  Grid pieces(nest.getExtents(), nest.getTasksAttr());
  SmallVector<Span, 0> whole = getSpans(nest);
  if (RangeOp range = findRange(nest)) {
    whole[range.getLoop()].from = values.lookup(range.getFrom());
    whole[range.getLoop()].to = values.lookup(range.getTo());
  }
  forEachTask(countPieces(builder, pieces, whole), [&](const Index &number) {
    SmallVector<Span, 0> spans = whole;
    selectPiece(builder, pieces, number, spans);
    body(spans);
  });
}

static Value toStorage(ImplicitLocOpBuilder &builder, Value value) {
  if (!getElementTypeOrSelf(value).isInteger(1))
    return value;
  auto vector = dyn_cast<VectorType>(value.getType());
  Type byte = builder.getI8Type();
  return arith::ExtUIOp::create(builder, vector ? vector.clone(byte) : byte,
                                value);
}

static Value fromStorage(ImplicitLocOpBuilder &builder, Value stored,
                         Type element) {
  if (!element.isInteger(1))
    return stored;
  return arith::CmpIOp::create(
      builder, arith::CmpIPredicate::ne, stored,
      arith::ConstantOp::create(builder,
                                builder.getZeroAttr(stored.getType())));
}

Evaluator::Evaluator(KernelFrame &frame, NestOp nest, const Variance &variance,
                     Point point, unsigned loop, Lanes lanes)
    : frame(frame), nest(nest), variance(variance), point(std::move(point)),
      loop(loop), lanes(lanes) {}

bool Evaluator::varies(Value value) const {
  return lanes.width > 1 && (variance.of(value) & loopBit(loop));
}

Size Evaluator::getStride(const Access &access) const {
  return lanes.width > 1 ? access.strides[loop] : 0;
}

SmallVector<Value> Evaluator::getInputs(Operation *op) {
  assert((!isa<CarryOp, ReduceOp>(op)) && "the emitter binds these");
  if (auto reload = dyn_cast<ReloadOp>(op))
    return nest.getStore(reload.getIndex())
        .getOffsetMutable()
        .getAsOperandRange();
  if (Value product = skipsGuards ? getGuardedProduct(op) : Value())
    return {product};
  return op->getOperands();
}

Value Evaluator::evaluate(Value value) {
  // A body may be too deep to recurse over.
  SmallVector<Value> pending = {value};
  while (!pending.empty()) {
    Value next = pending.back();
    if (known.contains(next)) {
      pending.pop_back();
    } else if (next.getParentBlock() != nest.getBody()) {
      known[next] = frame.values.lookup(next);
    } else {
      size_t before = pending.size();
      SmallVector<Value> inputs = getInputs(next.getDefiningOp());
      for (Value input : llvm::reverse(inputs))
        if (!known.contains(input))
          pending.push_back(input);
      if (pending.size() == before)
        emit(next.getDefiningOp());
    }
  }
  return known.lookup(value);
}

Value Evaluator::evaluateLanes(Value value) {
  return broadcast(frame.builder, evaluate(value), lanes.width);
}

Address Evaluator::locate(MemoryOpInterface op) {
  Access access = frame.getAccess(op);
  Value offset = op.getOffset();
  Address address{frame.values.lookup(op.getTensor()),
                  kernel::evaluate(access, point).materialize(frame.builder),
                  getStride(access)};
  if (auto store = dyn_cast<StoreOp>(*op); store && lanes.width > 1)
    address.blends = cost::isBlended(store, loop);
  if (!offset)
    return address;
  Value distance = evaluate(offset);
  if (isa<VectorType>(distance.getType()))
    address.offsets = distance;
  else
    address.base = arith::AddIOp::create(frame.builder, distance, address.base);
  return address;
}

Value Evaluator::read(Value result, const Address &address) {
  bool isUniform = address.stride == 0 && !address.offsets;
  return fromStorage(
      frame.builder,
      loadLanes(frame.builder, address, isUniform ? Lanes() : lanes),
      result.getType());
}

void Evaluator::emit(Operation *op) {
  ImplicitLocOpBuilder &builder = frame.builder;
  Value result = op->getResult(0);
  if (auto load = dyn_cast<LoadOp>(op))
    return bind(result, read(result, locate(load)));
  if (auto reload = dyn_cast<ReloadOp>(op)) {
    StoreOp store = nest.getStore(reload.getIndex());
    return bind(result, read(result, locate(store)));
  }
  if (auto index = dyn_cast<IndexOp>(op)) {
    Access access = frame.getAccess(index);
    Value first = kernel::evaluate(access, point).materialize(builder);
    if (Size stride = getStride(access); stride != 0)
      first = arith::AddIOp::create(
          builder, broadcast(builder, first, lanes.width),
          createRamp(builder, builder.getIndexType(), lanes.width, stride));
    return bind(result, first);
  }

  if (Value product = skipsGuards ? getGuardedProduct(op) : Value())
    return bind(result, known.lookup(product));

  Lanes shape = varies(result) ? lanes : Lanes();
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand,
                 broadcast(builder, known.lookup(operand), shape.width));
  Operation *clone = builder.clone(*op, operands);
  for (auto [scalar, emitted] :
       llvm::zip_equal(op->getResults(), clone->getResults())) {
    emitted.setType(shape.getType(scalar.getType()));
    bind(scalar, emitted);
  }
}

void Evaluator::emitStores(bool inner) {
  SmallVector<std::pair<Value, Address>> writes;
  for (StoreOp store : nest.getStores())
    if (variance.isInner(store) == inner && !store.getTransposed())
      writes.emplace_back(
          toStorage(frame.builder, evaluateLanes(store.getValue())),
          locate(store));
  for (const auto &[value, address] : writes)
    storeLanes(frame.builder, value, address, lanes);
}

void Evaluator::write(StoreOp store, Value vector) {
  Value stored = toStorage(frame.builder, vector);
  storeLanes(frame.builder, stored, locate(store), lanes);
}

void Evaluator::prefetch(MemoryOpInterface op) {
  Address address = locate(op);
  memref::PrefetchOp::create(frame.builder, address.buffer, address.base,
                             /*isWrite=*/isa<StoreOp>(op), /*localityHint=*/2,
                             /*isDataCache=*/true);
}

Index kernel::clampStep(ImplicitLocOpBuilder &builder, int64_t step,
                        Count count) {
  if (!count.rest || step == 0)
    return step;
  return {arith::MinSIOp::create(builder, Index(step).materialize(builder),
                                 (Index(count.rest) - 1).materialize(builder))};
}

Values kernel::evaluateTransposed(KernelFrame &frame, NestOp nest,
                                  const Variance &variance, Value value,
                                  const Point &point, unsigned along,
                                  Lanes lanes, unsigned across,
                                  Count acrossCount) {
  Values rows;
  for (int64_t step : llvm::seq(acrossCount.most)) {
    Point row = point;
    row[across] = row[across] + clampStep(frame.builder, step, acrossCount);
    rows.push_back(Evaluator(frame, nest, variance, row, along, lanes)
                       .evaluateLanes(value));
  }
  Value filler = rows.back();
  rows.resize(lanes.width, filler);
  rows = transpose(frame.builder, rows);
  rows.truncate(lanes.count);
  return rows;
}

VectorArray::VectorArray(KernelFrame &frame, Type element, int64_t width,
                         int64_t count)
    : builder(&frame.builder), element(element),
      buffer(frame.allocateScratch(element, width * count)), width(width) {}

Address VectorArray::locate(const Index &number, int64_t stride) const {
  return {buffer, (number * width).materialize(*builder), stride};
}

Value VectorArray::load(const Index &number) const {
  return fromStorage(
      *builder, loadLanes(*builder, locate(number), {width, width}), element);
}

void VectorArray::store(Value vector, const Index &number) const {
  storeLanes(*builder, toStorage(*builder, vector), locate(number),
             {width, width});
}
