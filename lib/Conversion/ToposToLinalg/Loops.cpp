//===- Loops.cpp - Loops on scalars and vectors ---------------------------===//

#include "Conversion/ToposToLinalg/Loops.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

Values lowering::repeat(LinalgBuilder &b, Value begin, Value end,
                        ValueRange carried,
                        function_ref<Values(Value, ValueRange)> body) {
  auto buildBody = [&](OpBuilder &, Location, Value counter, ValueRange held) {
    scf::YieldOp::create(b, body(counter, held));
  };
  return scf::ForOp::create(b, begin, end, b.index(1), carried, buildBody)
      .getResults();
}

Values lowering::repeat(LinalgBuilder &b, int64_t count, ValueRange carried,
                        function_ref<Values(Value, ValueRange)> body) {
  Value zero = b.index(0);
  return repeat(b, zero, b.index(count), carried, body);
}

Value lowering::allocate(LinalgBuilder &b, ArrayRef<int64_t> shape,
                         Type element) {
  return bufferization::AllocTensorOp::create(
      b, RankedTensorType::get(shape, element), ValueRange());
}

Value lowering::readRow(LinalgBuilder &b, Value tensor, ValueRange position,
                        int64_t width) {
  Type element = getTensorType(tensor).getElementType();
  return vector::TransferReadOp::create(
      b, VectorType::get(width, element), tensor, position,
      b.constant(element, 0), /*inBounds=*/ArrayRef<bool>{true});
}

Value lowering::writeRow(LinalgBuilder &b, Value row, Value tensor,
                         ValueRange position) {
  return vector::TransferWriteOp::create(b, row, tensor, position,
                                         /*inBounds=*/ArrayRef<bool>{true})
      .getResult();
}

Value lowering::splat(LinalgBuilder &b, Value scalar, Value row) {
  return vector::BroadcastOp::create(
      b, cast<VectorType>(row.getType()).clone(scalar.getType()), scalar);
}

Values
lowering::buildInParts(LinalgBuilder &b, ArrayRef<RankedTensorType> types,
                       int64_t strips, int64_t cycles,
                       function_ref<Values(Value, Value, ValueRange)> body) {
  Values outputs =
      llvm::map_to_vector(types, [&](RankedTensorType type) -> Value {
        return tensor::EmptyOp::create(b, type.getShape(),
                                       type.getElementType());
      });
  auto loop = scf::ForallOp::create(
      b,
      getAsIndexOpFoldResult(b.getContext(),
                             {types.front().getDimSize(0), strips}),
      outputs,
      /*mapping=*/std::nullopt);
  loop->setDiscardableAttr(attr::kTripCycles, b.getI64IntegerAttr(cycles));

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value entry = loop.getInductionVar(0), strip = loop.getInductionVar(1);
  Values parts;
  for (Value whole : loop.getRegionIterArgs()) {
    SmallVector<Range> place = getWindow(whole, /*axis=*/0, entry);
    int64_t width = getTensorType(whole).getShape().back() / strips;
    if (strips > 1)
      place.back() = {
          arith::MulIOp::create(b, strip, b.index(width)).getResult(),
          b.getIndexAttr(width), b.getIndexAttr(1)};
    parts.push_back(tensor::ExtractSliceOp::create(b, whole, place));
  }
  Values results = body(entry, strip, parts);
  b.setInsertionPointToStart(loop.getTerminator().getBody());
  for (auto [result, part] : llvm::zip_equal(results, parts)) {
    auto slice = part.getDefiningOp<tensor::ExtractSliceOp>();
    tensor::ParallelInsertSliceOp::create(
        b, result, slice.getSource(), slice.getMixedOffsets(),
        slice.getMixedSizes(), slice.getMixedStrides());
  }
  return loop.getResults();
}

Value lowering::buildInStrips(
    LinalgBuilder &b, ValueRange operands, int64_t cycles,
    function_ref<Value(Value, StripReader, Value)> body) {
  RankedTensorType type = getTensorType(operands.front());
  Type element = type.getElementType();
  int64_t columns = type.getDimSize(2);
  int64_t width = std::min(columns, getStripWidth(element));
  int64_t strips = llvm::divideCeilSigned(columns, width);
  type = type.clone({type.getDimSize(0), type.getDimSize(1), strips * width});
  Values padded = operands;
  if (columns % width != 0)
    for (Value &operand : padded)
      operand = b.insertWindow(operand,
                               b.fill(type.getShape(), b.constant(element, 0)),
                               /*axis=*/2, b.getIndexAttr(0));

  auto buildPart = [&](Value entry, Value strip, ValueRange part) -> Values {
    Value first = arith::MulIOp::create(b, strip, b.index(width));
    auto read = [&](unsigned operand, Value row) {
      return readRow(b, padded[operand], {entry, row, first}, width);
    };
    return {body(entry, read, part[0])};
  };
  Value result = buildInParts(b, type, strips, cycles, buildPart)[0];
  return columns % width == 0
             ? result
             : b.extractWindow(result, /*axis=*/2, b.getIndexAttr(0), columns);
}
