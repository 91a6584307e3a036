//===- Indices.cpp - Records dynamic extents as index values --------------===//

#include "Recorder/Checks.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::recording;
using llvm::Error;
using llvm::Expected;

Value Recorder::addIndexArgument(Location location) {
  return getBlock().addArgument(IndexType::get(getContext()), location);
}

Value Recorder::recordIndex(int64_t number, Location location) {
  OpBuilder builder = getBuilder();
  return arith::ConstantIndexOp::create(builder, location, number);
}

Expected<Value> Recorder::recordExtent(Value value, int64_t axis,
                                       Location location) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || axis < 0 || axis >= type.getRank())
    return llvm::createStringError(
        llvm::formatv("{0} has no axis {1}", value.getType(), axis));
  OpBuilder builder = getBuilder();
  return tensor::DimOp::create(builder, location, value, axis).getResult();
}

Expected<Value> Recorder::recordTensorOf(Value index, Location location) {
  if (Error error = checkIndices(index, 1))
    return error;
  ImplicitLocOpBuilder builder(location, getBuilder());
  Type i64 = builder.getI64Type();
  Value number = arith::IndexCastOp::create(builder, i64, index);
  return tensor::FromElementsOp::create(builder, RankedTensorType::get({}, i64),
                                        number)
      .getResult();
}

Error Recorder::recordAtMost(Value lhs, Value rhs, StringRef message,
                             Location location) {
  if (Error error = checkIndices({lhs, rhs}, 2))
    return error;
  ImplicitLocOpBuilder builder(location, getBuilder());
  Value holds =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::sle, lhs, rhs);
  cf::AssertOp::create(builder, holds, message);
  return Error::success();
}

Expected<Value> Recorder::recordExpect(Value value, ArrayRef<int64_t> shape,
                                       ValueRange sizes, Location location) {
  OpBuilder builder = getBuilder();
  Expected<ExpectOp> op =
      tryCreate<ExpectOp>(builder, location, value, shape, sizes);
  if (!op)
    return op.takeError();
  // The op keeps the static extents of `value` that `shape` leaves open.
  Type wanted = op->getType().clone(shape);
  if (wanted == op->getType())
    return op->getResult();
  return tensor::CastOp::create(builder, location, wanted, *op).getResult();
}
