//===- SharedLoopEmitter.cpp - The trips of a loop as tasks ---------------===//

#include "Codegen/Buffers/SharedLoop.h"
#include "Codegen/Emit/Evaluator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

static Value unflatten(ImplicitLocOpBuilder &b, Value flat, MemRefType type) {
  return memref::ReinterpretCastOp::create(b, type, flat, /*offset=*/0,
                                           type.getShape(),
                                           computeStrides(type.getShape()));
}

void kernel::emitSharedLoop(KernelFrame &frame, const SharedLoop &shared) {
  ImplicitLocOpBuilder &b = frame.builder;
  scf::ForallOp loop = shared.loop;
  for (Value operand : shared.operands)
    if (auto type = dyn_cast<MemRefType>(operand.getType()))
      frame.values.map(operand,
                       unflatten(b, frame.values.lookup(operand), type));
  for (Operation *op : shared.prologue)
    b.clone(*op, frame.values);

  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto emitTrip = [&](OpBuilder &, Location, Value trip, ValueRange) {
    for (auto [counter, end] : llvm::reverse(llvm::zip_equal(
             loop.getBody()->getArguments(), loop.getStaticUpperBound()))) {
      frame.values.map(counter, arith::RemUIOp::create(b, trip, index(end)));
      trip = arith::DivUIOp::create(b, trip, index(end));
    }
    for (Operation &op : loop.getBody()->without_terminator()) {
      auto alloc = dyn_cast<memref::AllocOp>(op);
      if (!alloc) {
        b.clone(op, frame.values);
        continue;
      }
      MemRefType type = alloc.getType();
      frame.values.map(alloc.getResult(),
                       unflatten(b,
                                 frame.allocateScratch(type.getElementType(),
                                                       type.getNumElements()),
                                 type));
    }
    scf::YieldOp::create(b);
  };
  auto findFirstTrip = [&](const Index &task) {
    return (task * shared.trips).floorDiv(b, shared.tasks).materialize(b);
  };
  Value begin = findFirstTrip(frame.task),
        end = findFirstTrip(Index(frame.task) + 1);
  scf::ForOp::create(b, begin, end, index(1), ValueRange(), emitTrip);
}
