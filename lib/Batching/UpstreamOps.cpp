//===- UpstreamOps.cpp - Batching rules of arith, math, linalg and tensor -===//

#include "Batching/Rules.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace topos;
using namespace topos::batching;

/// Gives the op a further parallel loop, ahead of its own.
static LogicalResult batchStructured(linalg::LinalgOp op, Batcher &batcher) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  if (llvm::any_of(captured, [&](Value x) { return batcher.varies(x); }) ||
      llvm::any_of(op.getDpsInputs(), [&](Value x) {
        return x.getType().isIndex() && batcher.varies(x);
      }))
    return failure();

  ImplicitLocOpBuilder &b = batcher.getBuilder();
  SmallVector<Value> inputs, outputs;
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands()) {
    bool isOutput = op.isDpsInit(&operand);
    bool varies = isOutput || batcher.varies(operand.get());
    (isOutput ? outputs : inputs)
        .push_back(varies ? batcher.getBatch(operand.get())
                          : batcher.lookup(operand.get()).value);
    AffineMap map = op.getMatchingIndexingMap(&operand).shiftDims(1);
    maps.push_back(varies ? map.insertResult(b.getAffineDimExpr(0), 0) : map);
  }
  SmallVector<utils::IteratorType> loops = op.getIteratorTypesArray();
  loops.insert(loops.begin(), utils::IteratorType::parallel);
  auto generic = linalg::GenericOp::create(b, ValueRange(outputs).getTypes(),
                                           inputs, outputs, maps, loops);

  IRMapping mapping;
  for (Value value : captured)
    mapping.map(value, batcher.lookup(value).value);
  op->getRegion(0).cloneInto(&generic.getRegion(), mapping);
  generic.walk([&](linalg::IndexOp index) {
    if (index->getParentOfType<linalg::LinalgOp>() == generic)
      index.setDim(index.getDim() + 1);
  });
  for (auto [result, batch] :
       llvm::zip_equal(op->getResults(), generic.getResults()))
    batcher.setBatch(result, batch);
  return success();
}

LogicalResult batching::batchByTraits(Operation *op, Batcher &batcher) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return batchStructured(structured, batcher);
  if (!OpTrait::hasElementwiseMappableTraits(op) || op->getNumRegions() != 0 ||
      op->getNumResults() == 0)
    return failure();

  Value first = op->getOperand(0), result = op->getResult(0);
  RankedTensorType type = batcher.getBatchType(result.getType());
  // A batch of indices holds i64 already.
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op) &&
      type.getRank() == 1 && !isa<TensorType>(result.getType())) {
    if (isa<arith::IndexCastUIOp>(op) || first.getType().isInteger(1) ||
        result.getType().isInteger(1))
      return failure();
    batcher.setBatch(
        result,
        wrap(batcher, batcher.getBatch(first)).convert(type.getElementType()));
    return success();
  }
  // An operand may be one scalar for a whole tensor.
  Operation *copy = batcher.cloneOnBatches(op);
  OpBuilder::InsertionGuard guard(batcher.getBuilder());
  batcher.getBuilder().setInsertionPoint(copy);
  for (OpOperand &operand : copy->getOpOperands())
    operand.set(wrap(batcher, operand.get())
                    .spreadBehind(wrap(batcher, copy->getResult(0))));
  return success();
}

static Lengths getCollapsedShape(Operation *op, Expr batch) {
  Lengths source = batch.getShape(), shape = {source.front()};
  for (ArrayRef<int64_t> group :
       cast<tensor::CollapseShapeOp>(op).getReassociationIndices())
    shape.push_back(
        getVolume(ArrayRef(source).slice(group.front() + 1, group.size())));
  return shape;
}

/// For an op that keeps its first operand's elements, in their order.
static LogicalResult batchReshape(Operation *op, Batcher &batcher) {
  Value source = op->getOperand(0), result = op->getResult(0);
  if (isa<tensor::FromElementsOp>(op) && op->getNumOperands() != 1)
    return failure();
  if (getElementTypeOrSelf(result).isIndex())
    return failure();
  Expr batch = wrap(batcher, batcher.getBatch(source));
  Lengths shape = isa<tensor::CollapseShapeOp>(op)
                      ? getCollapsedShape(op, batch)
                      : getBatchShape(batcher, result);
  batcher.setBatch(result, isa<tensor::CastOp>(op) && batch.getShape() != shape
                               ? batch.apply<ExpectOp>(shape)
                               : batch.reshape(shape));
  return success();
}

static LogicalResult batchDim(tensor::DimOp op, Batcher &batcher) {
  auto type = cast<ShapedType>(op.getSource().getType());
  int64_t axis = op.getConstantIndex().value_or(-1);
  if (axis < 0 || axis >= type.getRank())
    return failure();
  ImplicitLocOpBuilder &b = batcher.getBuilder();
  batcher.set(
      op,
      {getExtent(batcher, op.getSource(), axis).materialize(b, b.getLoc())});
  return success();
}

static LogicalResult batchExtract(tensor::ExtractOp op, Batcher &batcher) {
  return op.getIndices().empty() ? batchReshape(op, batcher) : failure();
}

/// The place of the same slice in each entry, if it is the same.
static FailureOr<SmallVector<Range>> getPlace(OffsetSizeAndStrideOpInterface op,
                                              Batcher &batcher) {
  Builder b(op);
  SmallVector<Range> place = {{b.getIndexAttr(0),
                               getSize(batcher).getMixed(b.getContext()),
                               b.getIndexAttr(1)}};
  for (auto [offset, size, stride] : llvm::zip_equal(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
    Range &range = place.emplace_back(Range{offset, size, stride});
    for (OpFoldResult *part : {&range.offset, &range.size, &range.stride}) {
      auto value = dyn_cast<Value>(*part);
      if (value && batcher.varies(value))
        return failure();
      if (value)
        *part = batcher.lookup(value).value;
    }
  }
  return place;
}

static LogicalResult batchExtractSlice(tensor::ExtractSliceOp op,
                                       Batcher &batcher) {
  FailureOr<SmallVector<Range>> place = getPlace(op, batcher);
  if (failed(place))
    return failure();
  Value slice = tensor::ExtractSliceOp::create(
      batcher.getBuilder(), batcher.getBatch(op.getSource()), *place);
  batcher.setBatch(op,
                   wrap(batcher, slice).reshape(getBatchShape(batcher, op)));
  return success();
}

static LogicalResult batchInsertSlice(tensor::InsertSliceOp op,
                                      Batcher &batcher) {
  FailureOr<SmallVector<Range>> place = getPlace(op, batcher);
  if (failed(place) || !op.getSizes().empty())
    return failure();
  Lengths shape = {getSize(batcher)};
  llvm::append_range(shape, op.getStaticSizes());
  Value slice = wrap(batcher, batcher.getBatch(op.getSource())).reshape(shape);
  batcher.setBatch(op, tensor::InsertSliceOp::create(
                           batcher.getBuilder(), slice,
                           batcher.getBatch(op.getDest()), *place));
  return success();
}

void batching::attachTensorRules(MLIRContext &context) {
  attach<batchReshape, tensor::CastOp, tensor::CollapseShapeOp,
         tensor::ExpandShapeOp, tensor::FromElementsOp>(context);
  attach<batchDim, tensor::DimOp>(context);
  attach<batchExtract, tensor::ExtractOp>(context);
  attach<batchExtractSlice, tensor::ExtractSliceOp>(context);
  attach<batchInsertSlice, tensor::InsertSliceOp>(context);
}
