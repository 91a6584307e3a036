//===- Tabulation.cpp - Tensor ops computed entry by entry ----------------===//

#include "Autodiff/Rules/Upstream/Helpers.h"

#include "Autodiff/Core/Rewrites.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Iteration.h"
#include "topos/Autodiff/Models.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::tensor;
using namespace topos;

/// Fills a tensor like `empty` with what `body` makes of each point.
static Value tabulate(OpBuilder &builder, Location loc, Value empty,
                      function_ref<Value(ValueRange)> body) {
  IterationSpace space(empty);
  Iteration iteration(builder, loc, space);
  Value entry = body(
      iteration.getIndices(builder.getMultiDimIdentityMap(space.getRank())));
  return iteration.finishWriting(entry, empty);
}

/// Copies the region of a `generate` or a `pad`, and returns what it yields.
static Value copyRegion(OpBuilder &builder, Operation *op, ValueRange point) {
  return copyBlock(builder, op->getRegion(0).front(), point).front();
}

void topos::tabulateGenerate(GenerateOp op, RewriterBase &rewriter) {
  Location loc = op.getLoc();
  Value empty =
      EmptyOp::create(rewriter, loc, op.getType(), op.getDynamicExtents());
  rewriter.replaceOp(op, tabulate(rewriter, loc, empty, [&](ValueRange point) {
                       return copyRegion(rewriter, op, point);
                     }));
}

/// Builds the padding at `point`. Within the source, whose extents are `inner`,
/// the region must not run: it might read outside a tensor there.
static Value createPadding(OpBuilder &builder, PadOp op, ValueRange point,
                           ArrayRef<OpFoldResult> inner) {
  if (op.getBody()->without_terminator().empty())
    return copyRegion(builder, op, point);
  Location loc = op.getLoc();
  Indices index(builder, loc);
  Value isOutside =
      arith::ConstantOp::create(builder, loc, builder.getBoolAttr(false));
  for (auto [at, low, extent] : llvm::zip_equal(point, getLowPad(op), inner)) {
    // An index before the source wraps around to one beyond it.
    Value offset = index.sub(at, low);
    isOutside = arith::OrIOp::create(
        builder, loc, isOutside,
        arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::uge, offset,
                              index.get(extent)));
  }
  auto pad = [&](OpBuilder &nested, Location) {
    scf::YieldOp::create(nested, loc, copyRegion(nested, op, point));
  };
  auto skip = [&](OpBuilder &nested, Location) {
    Value zero = arith::ConstantOp::create(
        nested, loc, nested.getZeroAttr(op.getType().getElementType()));
    scf::YieldOp::create(nested, loc, zero);
  };
  return scf::IfOp::create(builder, loc, isOutside, pad, skip).getResult(0);
}

SmallVector<OpFoldResult>
topos::getSliceOffsets(OpBuilder &builder, Location loc, Value whole,
                       ArrayRef<OpFoldResult> offsets) {
  SmallVector<OpFoldResult> valid(offsets);
  for (auto [offset, extent] :
       llvm::zip_equal(valid, cast<ShapedType>(whole.getType()).getShape()))
    if (getConstantIntValue(offset) == extent)
      offset = getValueOrCreateConstantIndexOp(builder, loc, offset);
  return valid;
}

void topos::tabulatePad(PadOp op, RewriterBase &rewriter) {
  Location loc = op.getLoc();
  Indices index(rewriter, loc);
  SmallVector<OpFoldResult> low = getLowPad(op), high = getHighPad(op),
                            inner =
                                createExtents(rewriter, loc, op.getSource());
  SmallVector<Value> extents;
  for (int64_t axis : llvm::seq(op.getType().getRank()))
    if (op.getType().isDynamicDim(axis))
      extents.push_back(
          index.add(index.add(low[axis], inner[axis]), high[axis]));
  Value empty = EmptyOp::create(rewriter, loc, op.getType(), extents);
  Value padding = tabulate(rewriter, loc, empty, [&](ValueRange point) {
    return createPadding(rewriter, op, point, inner);
  });
  SmallVector<OpFoldResult> strides(low.size(), rewriter.getIndexAttr(1));
  rewriter.replaceOpWithNewOp<InsertSliceOp>(
      op, op.getSource(), padding, getSliceOffsets(rewriter, loc, padding, low),
      inner, strides);
}

void topos::tabulateGather(GatherOp op, RewriterBase &rewriter) {
  Location loc = op.getLoc();
  ArrayRef<int64_t> gathered = op.getGatherDims();
  int64_t batchRank = op.getIndicesType().getRank() - 1;
  int64_t sourceRank = op.getSourceType().getRank();
  bool keepsAxes = op.getResultType().getRank() == batchRank + sourceRank;

  SmallVector<OpFoldResult> extents =
      createExtents(rewriter, loc, op.getIndices());
  extents.pop_back();
  IterationSpace source(op.getSource());
  for (int64_t axis : llvm::seq(sourceRank)) {
    if (!llvm::is_contained(gathered, axis))
      extents.push_back(source.createExtent(rewriter, loc, axis));
    else if (keepsAxes)
      extents.push_back(rewriter.getIndexAttr(1));
  }
  Value empty = EmptyOp::create(rewriter, loc, extents,
                                op.getResultType().getElementType());

  Value result = tabulate(rewriter, loc, empty, [&](ValueRange point) -> Value {
    SmallVector<Value> indices;
    auto own = point.begin() + batchRank;
    int64_t coordinate = 0;
    for (int64_t axis : llvm::seq(sourceRank)) {
      if (!llvm::is_contained(gathered, axis)) {
        indices.push_back(*own++);
        continue;
      }
      own += keepsAxes ? 1 : 0;
      SmallVector<Value> where(point.take_front(batchRank));
      where.push_back(
          arith::ConstantIndexOp::create(rewriter, loc, coordinate++));
      indices.push_back(getValueOrCreateCastToIndexLike(
          rewriter, loc, rewriter.getIndexType(),
          ExtractOp::create(rewriter, loc, op.getIndices(), where)));
    }
    return ExtractOp::create(rewriter, loc, op.getSource(), indices);
  });
  rewriter.replaceOp(op,
                     castAll(rewriter, loc, {result}, op->getResultTypes()));
}

void topos::tabulateSlice(ExtractSliceOp op, RewriterBase &rewriter) {
  Location loc = op.getLoc();
  Indices index(rewriter, loc);
  ArrayRef<int64_t> shape = op.getType().getShape();
  Value empty = EmptyOp::create(rewriter, loc, op.getType(), op.getSizes());
  Value result = tabulate(rewriter, loc, empty, [&](ValueRange point) -> Value {
    SmallVector<Value> indices;
    size_t axis = 0;
    for (auto [offset, size, stride] : llvm::zip_equal(
             op.getMixedOffsets(), op.getStaticSizes(), op.getMixedStrides())) {
      // Which of several unit axes was dropped makes no difference.
      bool isKept = axis < shape.size() && shape[axis] == size;
      indices.push_back(
          isKept ? index.add(index.mul(point[axis++], stride), offset)
                 : index.get(offset));
    }
    return ExtractOp::create(rewriter, loc, op.getSource(), indices);
  });
  rewriter.replaceOp(op, result);
}
