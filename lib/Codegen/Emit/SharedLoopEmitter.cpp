//===- SharedLoopEmitter.cpp - The trips of a loop as tasks ---------------===//

#include "Codegen/Buffers/SharedLoop.h"
#include "Codegen/Emit/Evaluator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

static Value unflatten(ImplicitLocOpBuilder &b, Value flat, MemRefType type,
                       ValueRange extents = {}) {
  SmallVector<OpFoldResult> sizes = getMixedValues(type.getShape(), extents, b);
  SmallVector<OpFoldResult> strides(sizes.size());
  Size stride = 1;
  for (auto [size, entry] : llvm::reverse(llvm::zip_equal(sizes, strides))) {
    entry = stride.isStatic() ? OpFoldResult(b.getIndexAttr(stride.getStatic()))
                              : stride.materialize(b, b.getLoc());
    stride *= Size::of(size);
  }
  return memref::ReinterpretCastOp::create(b, type, flat, b.getIndexAttr(0),
                                           sizes, strides);
}

void kernel::emitSharedLoop(KernelFrame &frame, const SharedLoop &shared,
                            const SharedSizes &sizes) {
  ImplicitLocOpBuilder &b = frame.builder;
  scf::ForallOp loop = shared.loop;
  auto lookUp = [&](ValueRange values) {
    return llvm::map_to_vector(values,
                               [&](Value x) { return frame.values.lookup(x); });
  };
  for (Value operand : shared.operands)
    if (auto type = dyn_cast<MemRefType>(operand.getType()))
      frame.values.map(operand,
                       unflatten(b, frame.values.lookup(operand), type,
                                 lookUp(sizes.extents.lookup(operand))));
  for (Operation *op : shared.prologue)
    b.clone(*op, frame.values);

  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto emitTrip = [&](OpBuilder &, Location, Value trip, ValueRange) {
    SmallVector<OpFoldResult> ends = getMixedValues(
        loop.getStaticUpperBound(), lookUp(loop.getDynamicUpperBound()), b);
    for (auto [counter, bound] :
         llvm::reverse(llvm::zip_equal(loop.getBody()->getArguments(), ends))) {
      Value end = getValueOrCreateConstantIndexOp(b, b.getLoc(), bound);
      frame.values.map(counter, arith::RemUIOp::create(b, trip, end));
      trip = arith::DivUIOp::create(b, trip, end);
    }
    const Value *offset = sizes.offsets.begin();
    for (Operation &op : loop.getBody()->without_terminator()) {
      auto alloc = dyn_cast<memref::AllocOp>(op);
      if (!alloc) {
        b.clone(op, frame.values);
        continue;
      }
      MemRefType type = alloc.getType();
      Value buffer =
          sizes.scratch
              ? memref::ViewOp::create(b, type, frame.scratch,
                                       frame.values.lookup(*offset++),
                                       lookUp(alloc.getDynamicSizes()))
              : unflatten(b,
                          frame.allocateScratch(type.getElementType(),
                                                type.getNumElements()),
                          type);
      frame.values.map(alloc.getResult(), buffer);
    }
    scf::YieldOp::create(b);
  };
  auto findFirstTrip = [&](const Index &task) -> Value {
    if (shared.isStatic())
      return (task * shared.trips).floorDiv(b, shared.tasks).materialize(b);
    Value first = arith::MulIOp::create(
        b, task.materialize(b), frame.values.lookup(sizes.tripsPerTask));
    return arith::MinUIOp::create(b, first, frame.values.lookup(sizes.trips));
  };
  Value begin = findFirstTrip(frame.task),
        end = findFirstTrip(Index(frame.task) + 1);
  scf::ForOp::create(b, begin, end, index(1), ValueRange(), emitTrip);
}
