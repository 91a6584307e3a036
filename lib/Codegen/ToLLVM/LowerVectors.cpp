//===- LowerVectors.cpp - A program's own vector ops, row by row ----------===//
//
// LLVM has vectors of one axis. A vector with more is an array of those, its
// rows, and after this pass is only taken apart and put together.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Vectors/Vectors.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/TypeUtilities.h"

#define DEBUG_TYPE "topos-lower-vectors"

ALWAYS_ENABLED_STATISTIC(numByRows, "Transfers that move whole rows");
ALWAYS_ENABLED_STATISTIC(numByLanes, "Transfers that move single lanes");

namespace topos {
#define GEN_PASS_DEF_LOWERVECTORSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::vectors;

/// Visits the points of `shape` in lexicographic order.
static void forEachPoint(ArrayRef<int64_t> shape,
                         function_ref<void(ArrayRef<int64_t>)> visit) {
  SmallVector<int64_t> strides = computeStrides(shape);
  for (int64_t number : llvm::seq(llvm::product_of(shape)))
    visit(delinearize(number, strides));
}

/// These take a position of no entries for the whole, and pass null on.
static Value getPart(VectorBuilder &b, Value whole, ArrayRef<int64_t> at) {
  return at.empty() || !whole ? whole : vector::ExtractOp::create(b, whole, at);
}
static Value setPart(VectorBuilder &b, Value part, Value whole,
                     ArrayRef<int64_t> at) {
  return at.empty() ? part : vector::InsertOp::create(b, part, whole, at);
}

/// Builds a vector of `type` from its parts along the first `depth` axes.
static Value assemble(VectorBuilder &b, VectorType type, size_t depth,
                      function_ref<Value(ArrayRef<int64_t>)> buildPart) {
  Value whole = ub::PoisonOp::create(b, type);
  forEachPoint(type.getShape().take_front(depth), [&](ArrayRef<int64_t> at) {
    whole = setPart(b, buildPart(at), whole, at);
  });
  return whole;
}

static VectorType getRowType(Type type) {
  return VectorType::get(getShape(type).back(), getElementTypeOrSelf(type));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// Whether a row of the plain transfer `op` lies in memory as in a register.
/// LLVM packs narrow lanes, and miscompiles a masked store of a single one.
static bool movesRows(VectorTransferOpInterface op) {
  auto buffer = cast<MemRefType>(op.getShapedType());
  Type element = buffer.getElementType();
  return getAxes(op.getPermutationMap()).back() == buffer.getRank() - 1 &&
         buffer.isLastDimUnitStride() &&
         op.getVectorType().getShape().back() > 1 &&
         (element.isIndex() ||
          llvm::is_contained({8U, 16U, 32U, 64U},
                             element.getIntOrFloatBitWidth()));
}

static SmallVector<Value> getIndices(VectorBuilder &b,
                                     VectorTransferOpInterface op,
                                     ArrayRef<int64_t> at) {
  SmallVector<Value> indices = op.getIndices();
  for (auto [distance, axis] : llvm::zip(at, getAxes(op.getPermutationMap())))
    if (distance != 0)
      indices[axis] = arith::AddIOp::create(
          b, indices[axis], arith::ConstantIndexOp::create(b, distance));
  return indices;
}

static Value load(VectorBuilder &b, vector::TransferReadOp op, bool isRow,
                  ValueRange indices, Value mask) {
  if (!isRow)
    return accessIf(b, mask, op.getPadding(), [&]() -> Value {
      return memref::LoadOp::create(b, op.getBase(), indices);
    });
  VectorType row = getRowType(op.getType());
  if (!mask)
    return vector::LoadOp::create(b, row, op.getBase(), indices);
  return vector::MaskedLoadOp::create(
      b, row, op.getBase(), indices, mask,
      vector::BroadcastOp::create(b, row, op.getPadding()));
}

static void store(VectorBuilder &b, Value part, Value buffer,
                  ValueRange indices, Value mask) {
  if (!isa<VectorType>(part.getType()))
    accessIf(b, mask, nullptr, [&] {
      memref::StoreOp::create(b, part, buffer, indices);
      return Value();
    });
  else if (mask)
    vector::MaskedStoreOp::create(b, buffer, indices, mask, part);
  else
    vector::StoreOp::create(b, part, buffer, indices);
}

template <typename Op>
static LogicalResult lowerTransfer(Op op, PatternRewriter &rewriter) {
  if (isUnsupported(op) || op.isMasked() ||
      !isa<MemRefType>(op.getShapedType()))
    return rewriter.notifyMatchFailure(op, "it is no transfer of a buffer's "
                                           "elements to a fixed vector");
  if (hidesAccesses(op)) {
    exposeAccesses(op, rewriter);
    return success();
  }
  VectorBuilder b(op.getLoc(), rewriter);
  VectorType type = op.getVectorType();
  bool byRows = movesRows(op);
  ++(byRows ? numByRows : numByLanes);
  size_t depth = type.getRank() - byRows;
  Value enabled = getEnabledLanes(b, op);
  if constexpr (std::is_same_v<Op, vector::TransferReadOp>) {
    rewriter.replaceOp(op, assemble(b, type, depth, [&](ArrayRef<int64_t> at) {
                         Value mask = getPart(b, enabled, at);
                         return load(b, op, byRows, getIndices(b, op, at),
                                     mask);
                       }));
  } else {
    forEachPoint(type.getShape().take_front(depth), [&](ArrayRef<int64_t> at) {
      Value part = getPart(b, op.getVector(), at);
      Value mask = getPart(b, enabled, at);
      store(b, part, op.getBase(), getIndices(b, op, at), mask);
    });
    rewriter.eraseOp(op);
  }
  return success();
}

/// A load or store of several rows is a transfer that stays in bounds.
template <typename Op>
static LogicalResult convertToTransfer(Op op, PatternRewriter &rewriter) {
  int64_t rank = op.getVectorType().getRank();
  if (rank == 1 || rank > op.getMemRefType().getRank() || isUnsupported(op))
    return rewriter.notifyMatchFailure(op, "it moves no rows, or only one");
  SmallVector<bool> inBounds(rank, true);
  auto map = AffineMap::getMinorIdentityMap(op.getMemRefType().getRank(), rank,
                                            op.getContext());
  if constexpr (std::is_same_v<Op, vector::LoadOp>)
    rewriter.replaceOpWithNewOp<vector::TransferReadOp>(
        op, op.getVectorType(), op.getBase(), op.getIndices(), std::nullopt,
        map, inBounds);
  else
    rewriter.replaceOpWithNewOp<vector::TransferWriteOp>(
        op, op.getValueToStore(), op.getBase(), op.getIndices(), map, inBounds);
  return success();
}

/// The shape of the lanes means nothing to a gather or a scatter.
template <typename Op>
static LogicalResult flattenLanes(Op op, PatternRewriter &rewriter) {
  if (op.getVectorType().getRank() == 1 || isUnsupported(op))
    return rewriter.notifyMatchFailure(op, "it has one row");
  VectorBuilder b(op.getLoc(), rewriter);
  IRMapping flat;
  for (Value operand : op->getOperands().take_back(3))
    flat.map(operand, b.flatten(operand));
  Operation *copy = b.clone(*op, flat);
  SmallVector<Value> results = copy->getResults();
  for (Value &result : results) {
    result.setType(copy->getOperands().back().getType());
    result = b.reshape(result, op.getVectorType());
  }
  rewriter.replaceOp(op, results);
  return success();
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

/// An operand, and the position of a lane in it.
using Origin = std::pair<Value, SmallVector<int64_t>>;

/// Builds a vector of the lanes that `getOrigin` names for each position. A row
/// that comes from one row is a shuffle.
static Value pickLanes(VectorBuilder &b, VectorType type,
                       function_ref<Origin(ArrayRef<int64_t>)> getOrigin) {
  if (type.getNumElements() == 1) {
    auto [source, at] = getOrigin(SmallVector<int64_t>(type.getRank()));
    return vector::BroadcastOp::create(
        b, type, vector::ExtractOp::create(b, source, at));
  }
  DenseMap<std::pair<Value, int64_t>, Value> extracted;
  auto buildRow = [&](ArrayRef<int64_t> outer) -> Value {
    SmallVector<Value> rows;
    SmallVector<int64_t> lanes, point(outer);
    for (point.push_back(0); point.back() < type.getShape().back();
         ++point.back()) {
      auto [source, at] = getOrigin(point);
      lanes.push_back(at.pop_back_val());
      SmallVector<int64_t> strides =
          computeStrides(getShape(source.getType()).drop_back());
      Value &row = extracted[{source, linearize(at, strides)}];
      rows.push_back(row = row ? row : getPart(b, source, at));
    }
    if (llvm::all_equal(rows))
      return vector::ShuffleOp::create(b, rows[0], rows[0], lanes);
    for (auto [row, lane] : llvm::zip_equal(rows, lanes))
      row = vector::ExtractOp::create(b, row, lane);
    return vector::FromElementsOp::create(b, getRowType(type), rows);
  };
  return assemble(b, type, type.getRank() - 1, buildRow);
}

/// Upstream's patterns are not used: that of a broadcast is wrong unless a
/// folder runs in between, and that of a deinterleave converts no type.
static LogicalResult
moveLanes(Operation *op, PatternRewriter &rewriter,
          function_ref<Origin(ArrayRef<int64_t>)> getOrigin) {
  if (isUnsupported(op))
    return rewriter.notifyMatchFailure(op, "it has a scalable vector");
  VectorBuilder b(op->getLoc(), rewriter);
  rewriter.replaceOp(
      op,
      pickLanes(b, cast<VectorType>(op->getResult(0).getType()), getOrigin));
  return success();
}

static LogicalResult lowerDeinterleave(vector::DeinterleaveOp op,
                                       PatternRewriter &rewriter) {
  if (isUnsupported(op))
    return rewriter.notifyMatchFailure(op, "it has a scalable vector");
  VectorBuilder b(op.getLoc(), rewriter);
  SmallVector<Value> halves;
  for (int64_t parity : {0, 1})
    halves.push_back(
        pickLanes(b, op.getResultVectorType(), [&](ArrayRef<int64_t> point) {
          SmallVector<int64_t> at(point);
          at.back() = 2 * at.back() + parity;
          return Origin(op.getSource(), at);
        }));
  rewriter.replaceOp(op, halves);
  return success();
}

static LogicalResult lowerBroadcast(vector::BroadcastOp op,
                                    PatternRewriter &rewriter) {
  if (!isa<VectorType>(op.getSourceType()))
    return rewriter.notifyMatchFailure(op, "LLVM repeats a scalar");
  ArrayRef<int64_t> shape = getShape(op.getSourceType());
  if (shape.empty()) {
    rewriter.replaceOpWithNewOp<vector::BroadcastOp>(
        op, op.getType(),
        vector::ExtractOp::create(rewriter, op.getLoc(), op.getSource()));
    return success();
  }
  return moveLanes(op, rewriter, [&](ArrayRef<int64_t> point) {
    SmallVector<int64_t> at(point.take_back(shape.size()));
    for (auto [index, extent] : llvm::zip_equal(at, shape))
      index %= extent;
    return Origin(op.getSource(), at);
  });
}

static LogicalResult lowerTranspose(vector::TransposeOp op,
                                    PatternRewriter &rewriter) {
  SmallVector<int64_t> inverse = invertPermutationVector(op.getPermutation());
  return moveLanes(op, rewriter, [&](ArrayRef<int64_t> point) {
    return Origin(op.getVector(), applyPermutation(point, inverse));
  });
}

static LogicalResult lowerShapeCast(vector::ShapeCastOp op,
                                    PatternRewriter &rewriter) {
  SmallVector<int64_t> from =
      computeStrides(op.getSourceVectorType().getShape());
  SmallVector<int64_t> to = computeStrides(op.getType().getShape());
  return moveLanes(op, rewriter, [&](ArrayRef<int64_t> point) {
    return Origin(op.getSource(), delinearize(linearize(point, to), from));
  });
}

static LogicalResult lowerSlice(vector::ExtractStridedSliceOp op,
                                PatternRewriter &rewriter) {
  auto offsets = extractFromIntegerArrayAttr<int64_t>(op.getOffsets());
  return moveLanes(op, rewriter, [&](ArrayRef<int64_t> point) {
    SmallVector<int64_t> at(point);
    for (auto [index, offset] : llvm::zip(at, offsets))
      index += offset;
    return Origin(op.getSource(), at);
  });
}

static LogicalResult lowerInsertion(vector::InsertStridedSliceOp op,
                                    PatternRewriter &rewriter) {
  auto offsets = extractFromIntegerArrayAttr<int64_t>(op.getOffsets());
  ArrayRef<int64_t> shape = op.getSourceVectorType().getShape();
  SmallVector<int64_t> sizes(offsets.size() - shape.size(), 1);
  llvm::append_range(sizes, shape);
  return moveLanes(op, rewriter, [&](ArrayRef<int64_t> point) {
    SmallVector<int64_t> at;
    for (auto [index, offset, size] : llvm::zip_equal(point, offsets, sizes)) {
      if (index < offset || index >= offset + size)
        return Origin(op.getDest(), point);
      at.push_back(index - offset);
    }
    return Origin(op.getValueToStore(), ArrayRef(at).take_back(shape.size()));
  });
}

/// Whether `position` starts with `row`.
static Value isAt(VectorBuilder &b, ArrayRef<OpFoldResult> position,
                  ArrayRef<int64_t> row) {
  Value isSame;
  for (auto [given, own] : llvm::zip(position, row)) {
    Value index = getValueOrCreateConstantIndexOp(b, b.getLoc(), given);
    isSame = b.intersect(
        isSame, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, index,
                                      arith::ConstantIndexOp::create(b, own)));
  }
  return isSame;
}

/// LLVM picks a row only by a constant, so this tries each.
template <typename Op>
static LogicalResult selectRow(Op op, PatternRewriter &rewriter) {
  constexpr bool kInserts = std::is_same_v<Op, vector::InsertOp>;
  Value whole = op->getOperand(kInserts);
  ArrayRef<int64_t> shape = getShape(whole.getType());
  ArrayRef<int64_t> outer = op.getStaticPosition();
  outer = outer.take_front(std::max<size_t>(shape.size(), 1) - 1);
  if (ShapedType::isStaticShape(outer) || isUnsupported(op))
    return rewriter.notifyMatchFailure(op, "its row is known");

  VectorBuilder b(op.getLoc(), rewriter);
  SmallVector<OpFoldResult> position = op.getMixedPosition();
  Value chosen;
  forEachPoint(shape.take_front(outer.size()), [&](ArrayRef<int64_t> row) {
    SmallVector<OpFoldResult> at = getAsIndexOpFoldResult(b.getContext(), row);
    llvm::append_range(at, llvm::drop_begin(position, row.size()));
    Value candidate;
    if constexpr (kInserts)
      candidate = vector::InsertOp::create(b, op.getValueToStore(), whole, at);
    else
      candidate = vector::ExtractOp::create(b, whole, at);
    chosen = chosen ? arith::SelectOp::create(b, isAt(b, position, row),
                                              candidate, chosen)
                    : candidate;
  });
  rewriter.replaceOp(op, chosen);
  return success();
}

namespace {
/// Runs an elementwise op on each row, or on the one lane of a vector of rank
/// 0.
struct RunByRows : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    auto type = op->getNumResults() == 0
                    ? nullptr
                    : dyn_cast<VectorType>(op->getResult(0).getType());
    if (!type || type.getRank() == 1 || isUnsupported(op))
      return failure();
    VectorBuilder b(op->getLoc(), rewriter);
    SmallVector<Value> results =
        llvm::map_to_vector(op->getResultTypes(), [&](Type result) -> Value {
          return ub::PoisonOp::create(b, result);
        });
    // Some of these ops take no scalars.
    auto getType = [&](Value whole) {
      return type.getRank() == 0
                 ? VectorType::get(1, getElementTypeOrSelf(whole))
                 : getRowType(whole.getType());
    };
    ArrayRef<int64_t> rows = type.getShape().drop_back(type.getRank() != 0);
    forEachPoint(rows, [&](ArrayRef<int64_t> at) {
      IRMapping parts;
      for (Value operand : op->getOperands())
        if (isa<VectorType>(operand.getType()))
          parts.map(operand,
                    b.reshape(getPart(b, operand, at), getType(operand)));
      for (auto [row, whole] :
           llvm::zip_equal(b.clone(*op, parts)->getResults(), results)) {
        row.setType(getType(whole));
        whole = b.reshape(setPart(b, row, whole, at), whole.getType());
      }
    });
    rewriter.replaceOp(op, results);
    return success();
  }
};
} // namespace

/// A shuffle of vectors of rank 0 is one of single lanes.
static LogicalResult addAxis(vector::ShuffleOp op, PatternRewriter &rewriter) {
  if (op.getV1VectorType().getRank() != 0)
    return rewriter.notifyMatchFailure(op, "it has an axis");
  VectorBuilder b(op.getLoc(), rewriter);
  Value first = b.flatten(op.getV1());
  rewriter.replaceOpWithNewOp<vector::ShuffleOp>(
      op, first, b.flatten(op.getV2()), op.getMask());
  return success();
}

/// The order of integers does not matter, and LLVM reduces a row of them well.
template <typename Op>
static LogicalResult spellOut(Op op, PatternRewriter &rewriter) {
  if (!combinesLanes(op) || isa<vector::MaskOp>(op->getParentOp()) ||
      (std::is_same_v<Op, vector::ReductionOp> &&
       op->getResult(0).getType().isIntOrIndex()))
    return rewriter.notifyMatchFailure(op, "it is left to LLVM");
  spellOutCombination(op, rewriter);
  return success();
}

static bool usesVectors(func::FuncOp function) {
  auto find = [](Operation *op) {
    return WalkResult(
        failure(llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>) ||
                isa_and_present<vector::VectorDialect>(op->getDialect())));
  };
  return function.walk(find).wasInterrupted();
}

namespace {
struct LowerVectorsPass : topos::impl::LowerVectorsPassBase<LowerVectorsPass> {
  void runOnOperation() override {
    if (!usesVectors(getOperation()))
      return markAllAnalysesPreserved();
    using namespace vector;
    RewritePatternSet set(&getContext());
    set.add(lowerTransfer<TransferReadOp>).add(lowerTransfer<TransferWriteOp>);
    set.add(convertToTransfer<LoadOp>).add(convertToTransfer<StoreOp>);
    set.add(flattenLanes<GatherOp>).add(flattenLanes<ScatterOp>);
    set.add(lowerBroadcast).add(lowerTranspose).add(lowerShapeCast);
    set.add(lowerSlice)
        .add(lowerInsertion)
        .add(lowerDeinterleave, /*benefit=*/2);
    set.add(selectRow<ExtractOp>).add(selectRow<InsertOp>).add(addAxis);
    set.add(spellOut<ContractionOp>).add(spellOut<OuterProductOp>);
    set.add(spellOut<MultiDimReductionOp>).add(spellOut<ReductionOp>);
    set.add(spellOut<ScanOp>).add<RunByRows>(&getContext());
    populateVectorBitCastLoweringPatterns(set);
    populateVectorFromElementsUnrollPatterns(set);
    populateVectorInterleaveLoweringPatterns(set);
    populateVectorMaskMaterializationPatterns(
        set,
        /*force32BitVectorIndices=*/false);
    populateVectorMaskOpLoweringPatterns(set);
    populateVectorStepLoweringPatterns(set);
    populateVectorToElementsUnrollPatterns(set);
    applyOnly(getOperation(), std::move(set), DEBUG_TYPE);
  }
};
} // namespace
