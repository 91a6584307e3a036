//===- Rows.cpp - Lowers ops that select rows -----------------------------===//

#include "Conversion/Lowering.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

/// Added one by one in f32, this many terms are off by less than 3 in 10,000.
static constexpr int64_t kMostPlainTerms = 1 << 13;

ValueRange lowering::forEachRow(
    LinalgBuilder &b, Value indices, ValueRange carries,
    function_ref<SmallVector<Value>(Value, Value, ValueRange)> body) {
  Value zero = b.index(0);
  Value count = b.index(getTensorType(indices).getDimSize(0));
  Value one = b.index(1);
  auto buildBody = [&](OpBuilder &, Location, Value row, ValueRange held) {
    Value index = b.toIndex(tensor::ExtractOp::create(b, indices, row));
    scf::YieldOp::create(b, body(row, index, held));
  };
  return scf::ForOp::create(b, zero, count, one, carries, buildBody)
      .getResults();
}

static Value checkIndices(LinalgBuilder &b, SelectionOp op, Value indices,
                          RankedTensorType type) {
  int64_t vocab = op.getVocab();
  forEachRow(b, indices, {}, [&](Value, Value index, ValueRange) {
    b.checkBelow(op, index, vocab,
                 "index {} is outside [0, " + Twine(vocab) + ")");
    return SmallVector<Value>();
  });
  if (indices.getType() == type)
    return indices;
  return b.map(type, {indices}, [&](ValueRange x) {
    return convertScalar(b, x[0], x[0].getType(), type.getElementType());
  });
}

/// Reads each row's index in a generic that builds `type`.
static LinalgBuilder::Access byRow(LinalgBuilder &b, Value indices,
                                   RankedTensorType type) {
  return {indices, AffineMap::get(type.getRank(), /*symbolCount=*/0,
                                  b.getAffineDimExpr(0))};
}

static Value oneHot(LinalgBuilder &b, Value indices, RankedTensorType type) {
  return b.map(type, byRow(b, indices, type), [&](ValueRange x) {
    Value column = arith::IndexCastOp::create(b, x[0].getType(),
                                              linalg::IndexOp::create(b, 1));
    Value isHot =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x[0], column);
    Value one = b.constant(type.getElementType(), 1);
    return arith::SelectOp::create(b, isHot, one,
                                   b.constant(type.getElementType(), 0));
  });
}

Value lowering::gather(LinalgBuilder &b, Value table, Value indices,
                       RankedTensorType type) {
  return b.map(type, byRow(b, indices, type), [&](ValueRange x) {
    SmallVector<Value> position{b.toIndex(x[0])};
    for (int64_t axis = 1; axis < type.getRank(); ++axis)
      position.push_back(linalg::IndexOp::create(b, axis));
    return tensor::ExtractOp::create(b, table, position);
  });
}

Value lowering::scatter(LinalgBuilder &b, Value rows, Value indices,
                        RankedTensorType type) {
  Type element = type.getElementType();
  bool isLong = b.widensLongScatters && element.isFloat() &&
                getTensorType(indices).getDimSize(0) > kMostPlainTerms;
  Type sumType = isLong ? b.getF64Type() : getComputeType(element);
  Value zeros = b.fill(type.getShape(), b.constant(sumType, 0));
  auto addRow = [&](Value row, Value index, ValueRange table) {
    Value term = b.extractWindow(rows, /*axis=*/0, row, /*length=*/1);
    Value held = b.extractWindow(table[0], /*axis=*/0, index, /*length=*/1);
    Value total = b.update({term}, held, {}, [&](ValueRange x) {
      return b.add(x[1], b.castFloat(x[0], sumType));
    });
    return SmallVector<Value>{
        b.insertWindow(total, table[0], /*axis=*/0, index)};
  };
  Value sums = forEachRow(b, indices, zeros, addRow)[0];
  return b.round(b.round(sums, getComputeType(element)), element);
}

Value lowering::lowerRows(LinalgBuilder &b, Operation *op,
                          ValueRange operands) {
  RankedTensorType type = getLoweredResultType(op);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](SelectionOp op) {
        return checkIndices(b, op, operands[0], type);
      })
      .Case([&](OneHotOp) { return oneHot(b, operands[0], type); })
      .Case([&](GatherOp) { return gather(b, operands[0], operands[1], type); })
      .Case(
          [&](ScatterOp) { return scatter(b, operands[0], operands[1], type); })
      .Default(Value());
}
