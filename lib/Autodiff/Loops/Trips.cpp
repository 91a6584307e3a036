//===- Trips.cpp - The trips of a counted loop ----------------------------===//

#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace topos;

bool topos::fitsIndex(Type counter) {
  return counter.isIndex() || counter.getIntOrFloatBitWidth() <= 64;
}

Trips::Trips(OpBuilder &builder, Location loc, Value lower, Value upper,
             Value step, bool isUnsigned)
    : loc(loc), type(lower.getType()), isUnsigned(isUnsigned) {
  Indices index(builder, loc);
  this->lower = index.cast(lower, isUnsigned);
  // A step that is not positive is for the loop itself to report.
  this->step = index.max(index.cast(step, isUnsigned), builder.getIndexAttr(1),
                         isUnsigned);
  // The span always fits 64 bits, but only as an unsigned number.
  Value end = index.max(index.cast(upper, isUnsigned), this->lower, isUnsigned);
  count = index.ceilDiv(index.sub(end, this->lower), this->step);
}

Value Trips::toNumber(OpBuilder &builder, Value value) const {
  Indices index(builder, loc);
  return index.div(index.sub(index.cast(value, isUnsigned), lower), step);
}

Value Trips::toValue(OpBuilder &builder, Value number) const {
  Indices index(builder, loc);
  Value value = index.add(index.mul(number, step), lower);
  if (type.isIndex())
    return value;
  return arith::IndexCastOp::create(builder, loc, type, value);
}

scf::ForOp topos::createCountedLoop(OpBuilder &builder, Location loc,
                                    Value count, ValueRange inits) {
  Indices index(builder, loc);
  Value zero = index.constant(0), one = index.constant(1);
  auto loop = scf::ForOp::create(builder, loc, zero, count, one, inits);
  loop.getBody()->clear();
  return loop;
}
