//===- Shaped.cpp - Queries and copies of tensors and memrefs -------------===//
//
// These take each op to be within bounds, so its checks have to come first.
//
//===----------------------------------------------------------------------===//

#include "Simplify/Patterns.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;

/// Asks the first value that knows, so that no tensor lives on for its extent.
template <typename Op>
static LogicalResult traceExtent(Op op, PatternRewriter &rewriter) {
  Extent extent = Extent::of(op.getResult());
  if (extent.shaped == op.getSource() ||
      extent.size == OpFoldResult(op.getResult()))
    return rewriter.notifyMatchFailure(op, "no earlier value has the extent");
  rewriter.replaceOp(op, getValueOrCreateConstantIndexOp(
                             rewriter, op.getLoc(),
                             extent.materialize(rewriter, op.getLoc())));
  return success();
}

static Value findElement(tensor::FromElementsOp op, ValueRange indices) {
  SmallVector<uint64_t> position;
  for (Value index : indices)
    position.push_back(getConstantIntValue(index).value_or(-1));
  if (!ElementsAttr::isValidIndex(op.getType(), position))
    return nullptr;
  return op
      .getElements()[ElementsAttr::getFlattenedIndex(op.getType(), position)];
}

static LogicalResult forwardElement(tensor::ExtractOp op,
                                    PatternRewriter &rewriter) {
  Operation *source = op.getTensor().getDefiningOp();
  if (!source)
    return rewriter.notifyMatchFailure(op, "its tensor is a block argument");
  Value element = TypeSwitch<Operation *, Value>(source)
                      .Case([&](tensor::FromElementsOp list) {
                        return findElement(list, op.getIndices());
                      })
                      .Case([&](tensor::InsertOp insert) {
                        return llvm::equal(insert.getIndices(), op.getIndices())
                                   ? insert.getScalar()
                                   : Value();
                      })
                      .Case<tensor::SplatOp, linalg::FillOp>(
                          [&](auto) { return source->getOperand(0); })
                      .Default(Value());
  if (!element || element.getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "the element is not known");
  rewriter.replaceOp(op, element);
  return success();
}

/// Whether `op` addresses all of `type`, in order.
static bool isWhole(OffsetSizeAndStrideOpInterface op, ShapedType type) {
  return type.hasStaticShape() && op.getStaticSizes() == type.getShape() &&
         llvm::all_of(op.getMixedOffsets(), isZeroInteger) &&
         op.hasUnitStride();
}

template <typename Op>
static LogicalResult forwardWholeSlice(Op op, PatternRewriter &rewriter) {
  if (op.getSourceType() != op.getType() || !isWhole(op, op.getType()))
    return rewriter.notifyMatchFailure(op, "it takes only a part");
  rewriter.replaceOp(op, op.getSource());
  return success();
}

/// The verifier refuses such a slice at the very end of an axis, where the
/// decompositions of concat and pad put it.
static LogicalResult skipEmptyInsertion(tensor::InsertSliceOp op,
                                        PatternRewriter &rewriter) {
  if (llvm::none_of(op.getMixedSizes(), isZeroInteger))
    return rewriter.notifyMatchFailure(op, "it may insert something");
  rewriter.replaceOp(op, op.getDest());
  return success();
}

static bool isSameSlice(OffsetSizeAndStrideOpInterface a,
                        OffsetSizeAndStrideOpInterface b) {
  return a.isSameAs(b, isEqualConstantIntOrValue);
}

static LogicalResult forwardInsertedSlice(tensor::ExtractSliceOp op,
                                          PatternRewriter &rewriter) {
  auto insert = op.getSource().getDefiningOp<tensor::InsertSliceOp>();
  if (!insert || insert.getSourceType() != op.getType() ||
      !isSameSlice(op, insert))
    return rewriter.notifyMatchFailure(op, "no such slice was inserted");
  rewriter.replaceOp(op, insert.getSource());
  return success();
}

/// An op that only moves the elements of a splat constant gives another.
template <typename Op>
static LogicalResult resizeSplat(Op op, PatternRewriter &rewriter) {
  SplatElementsAttr splat;
  if (!op.getType().hasStaticShape() ||
      !matchPattern(op->getOperand(0), m_Constant(&splat)) ||
      splat.getElementType() != op.getType().getElementType())
    return rewriter.notifyMatchFailure(op, "it is not of a static splat");
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(
      op, splat.resizeSplat(op.getType()));
  return success();
}

static LogicalResult gatherConstants(tensor::FromElementsOp op,
                                     PatternRewriter &rewriter) {
  SmallVector<Attribute> values;
  for (Value element : op.getElements())
    if (!matchPattern(element, m_Constant(&values.emplace_back())) ||
        !isa<IntegerAttr, FloatAttr>(values.back()))
      return rewriter.notifyMatchFailure(op, "an element is not constant");
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(
      op, DenseElementsAttr::get(op.getType(), values));
  return success();
}

/// Bufferization copies a slice that was updated in place onto itself.
static LogicalResult eraseSelfCopy(memref::CopyOp op,
                                   PatternRewriter &rewriter) {
  auto source = op.getSource().getDefiningOp<memref::SubViewOp>();
  auto target = op.getTarget().getDefiningOp<memref::SubViewOp>();
  if (op.getSource() != op.getTarget() &&
      !(source && target && source.getSource() == target.getSource() &&
        source.getType() == target.getType() && isSameSlice(source, target)))
    return rewriter.notifyMatchFailure(op, "its operands may differ");
  rewriter.eraseOp(op);
  return success();
}

/// Lets `op` see the layout of a buffer that a cast has made more general.
template <typename Op>
static LogicalResult absorbBufferCasts(Op op, PatternRewriter &rewriter) {
  for (OpOperand &operand : op->getOpOperands()) {
    auto cast = operand.get().getDefiningOp<memref::CastOp>();
    if (cast && memref::CastOp::canFoldIntoConsumerOp(cast)) {
      rewriter.modifyOpInPlace(op, [&] { operand.set(cast.getSource()); });
      return success();
    }
  }
  return rewriter.notifyMatchFailure(op, "it has no cast to absorb");
}

/// A slice at a negative offset is empty, or has failed its check. The lowering
/// of a subview would make that offset a literal, which does not verify.
template <typename Op>
static LogicalResult dropNegativeOffset(Op op, PatternRewriter &rewriter) {
  for (OpOperand &offset : op.getOffsetsMutable()) {
    if (getConstantIntValue(offset.get()).value_or(0) >= 0)
      continue;
    Value zero = arith::ConstantIndexOp::create(rewriter, op.getLoc(), 0);
    rewriter.modifyOpInPlace(op, [&] { offset.set(zero); });
    return success();
  }
  return rewriter.notifyMatchFailure(op, "no offset is a negative constant");
}

void simplify::populateShapedPatterns(RewritePatternSet &patterns) {
  using namespace tensor;
  add<traceExtent<DimOp>, traceExtent<memref::DimOp>, forwardElement,
      forwardWholeSlice<ExtractSliceOp>, forwardWholeSlice<InsertSliceOp>,
      skipEmptyInsertion, dropNegativeOffset<memref::SubViewOp>,
      forwardInsertedSlice, resizeSplat<CollapseShapeOp>,
      resizeSplat<ExpandShapeOp>, resizeSplat<ExtractSliceOp>, gatherConstants,
      eraseSelfCopy, absorbBufferCasts<memref::CopyOp>>(patterns);
}
