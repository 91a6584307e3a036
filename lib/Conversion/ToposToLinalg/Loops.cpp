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

Values lowering::repeat(LinalgBuilder &b, const Length &count,
                        ValueRange carried,
                        function_ref<Values(Value, ValueRange)> body) {
  Value zero = b.index(0);
  return repeat(b, zero, b.index(count), carried, body);
}

Value lowering::allocate(LinalgBuilder &b, ArrayRef<Length> shape,
                         Type element) {
  return bufferization::AllocTensorOp::create(
      b, RankedTensorType::get(getEntries(shape), element),
      getDynamicSizes(shape));
}

Value lowering::readRow(LinalgBuilder &b, Value tensor, ValueRange position,
                        int64_t width) {
  Type element = getTensorType(tensor).getElementType();
  bool fits = ShapedType::isStatic(getTensorType(tensor).getShape().back());
  return vector::TransferReadOp::create(
      b, VectorType::get(width, element), tensor, position,
      b.constant(element, 0), /*inBounds=*/ArrayRef(fits));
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
lowering::buildInParts(LinalgBuilder &b, ValueRange outputs,
                       std::optional<int64_t> width, int64_t cycles,
                       function_ref<Values(Value, Value, ValueRange)> body) {
  Lengths shape = b.getShape(outputs.front());
  Length strips = width ? shape.back() / *width : 1;
  auto loop = scf::ForallOp::create(
      b,
      {shape.front().getMixed(b.getContext()), strips.getMixed(b.getContext())},
      outputs, /*mapping=*/std::nullopt);
  loop->setDiscardableAttr(attr::kTripCycles, b.getI64IntegerAttr(cycles));

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value entry = loop.getInductionVar(0), strip = loop.getInductionVar(1);
  Values parts;
  for (auto [whole, output] :
       llvm::zip_equal(loop.getRegionIterArgs(), outputs)) {
    SmallVector<Range> place =
        getWindow(b, b.getShape(output), /*axis=*/0, entry);
    if (width && strips != 1)
      place.back() = {
          arith::MulIOp::create(b, strip, b.index(*width)).getResult(),
          b.getIndexAttr(*width), b.getIndexAttr(1)};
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
  Lengths shape = b.getShape(operands.front());
  Type element = getElementTypeOrSelf(operands.front());
  Length columns = shape[2];
  int64_t most = getStripWidth(element);
  int64_t width = std::min(columns.getStaticOr(most), most);
  shape[2] = (columns + (width - 1)) / width * width;
  bool isWhole = shape[2] == columns;
  Values padded = operands;
  if (!isWhole && columns.isStatic())
    for (Value &operand : padded)
      operand = b.insertWindow(operand, b.fill(shape, b.constant(element, 0)),
                               /*axis=*/2, b.getIndexAttr(0));

  auto buildPart = [&](Value entry, Value strip, ValueRange part) -> Values {
    Value first = arith::MulIOp::create(b, strip, b.index(width));
    auto read = [&](unsigned operand, Value row) {
      return readRow(b, padded[operand], {entry, row, first}, width);
    };
    return {body(entry, read, part[0])};
  };
  Value result =
      buildInParts(b, b.empty(shape, element), width, cycles, buildPart)[0];
  if (isWhole)
    return result;
  result = b.extractWindow(result, /*axis=*/2, b.getIndexAttr(0), columns);
  if (getTensorType(result).hasStaticShape())
    return result;
  // A dynamic window would stay a view, which only plain loops can copy.
  return b.map(b.getShape(result), element, {result},
               [](ValueRange x) { return x[0]; });
}
