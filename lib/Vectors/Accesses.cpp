//===- Accesses.cpp - Which elements a vector op reads and writes ---------===//

#include "Vectors/Vectors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::vectors;

static Value getExtent(VectorBuilder &b, Value shaped, int64_t axis) {
  auto type = cast<ShapedType>(shaped.getType());
  if (!type.isDynamicDim(axis))
    return arith::ConstantIndexOp::create(b, type.getDimSize(axis));
  if (isa<TensorType>(type))
    return tensor::DimOp::create(b, shaped, axis);
  return memref::DimOp::create(b, shaped, axis);
}

Value vectors::getPosition(VectorBuilder &b, Value shaped, ValueRange indices) {
  Value position = indices.front();
  for (auto [axis, index] : llvm::drop_begin(llvm::enumerate(indices))) {
    Value extent = getExtent(b, shaped, static_cast<int64_t>(axis));
    position = arith::AddIOp::create(
        b, arith::MulIOp::create(b, position, extent), index);
  }
  return position;
}

Value vectors::accessIf(VectorBuilder &b, Value condition, Value otherwise,
                        function_ref<Value()> access) {
  if (!condition)
    return access();
  SmallVector<Type, 1> types;
  if (otherwise)
    types.push_back(otherwise.getType());
  auto branch =
      scf::IfOp::create(b, types, condition, /*withElseRegion=*/!!otherwise);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  Value result = access();
  if (!otherwise)
    return nullptr;
  scf::YieldOp::create(b, result);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  return branch.getResult(0);
}

//===----------------------------------------------------------------------===//
// Transfers
//===----------------------------------------------------------------------===//

Value vectors::getEnabledLanes(VectorBuilder &b, VectorTransferOpInterface op) {
  ArrayRef<int64_t> shape = op.getVectorType().getShape();
  Value enabled = op.getMask();
  for (auto [own, axis] : llvm::enumerate(getAxes(op.getPermutationMap()))) {
    if (op.isDimInBounds(own))
      continue;
    auto row = VectorType::get(shape[own], b.getIndexType());
    Value start = vector::BroadcastOp::create(b, row, op.getIndices()[axis]);
    Value at = arith::AddIOp::create(b, start, vector::StepOp::create(b, row));
    Value end =
        vector::BroadcastOp::create(b, row, getExtent(b, op.getBase(), axis));
    Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, at, end);
    enabled =
        b.intersect(enabled, b.spread(fits, static_cast<int64_t>(own), shape));
  }
  return enabled;
}

static bool isPlain(VectorTransferOpInterface op) {
  return op.getTransferRank() != 0 && !op.hasBroadcastDim() &&
         llvm::is_sorted(getAxes(op.getPermutationMap()));
}

/// For a transfer that has no axis but for those that it broadcasts along.
static Value transferElement(VectorBuilder &b, VectorTransferOpInterface op) {
  Value base = op.getBase(), condition;
  if (op.getMask())
    condition = b.reshape(op.getMask(), b.getI1Type());
  bool isTensor = isa<TensorType>(base.getType());
  if (auto read = dyn_cast<vector::TransferReadOp>(*op))
    return accessIf(b, condition, read.getPadding(), [&]() -> Value {
      if (isTensor)
        return tensor::ExtractOp::create(b, base, op.getIndices());
      return memref::LoadOp::create(b, base, op.getIndices());
    });
  Value element = b.reshape(op.getVector(), getElementTypeOrSelf(base));
  return accessIf(b, condition, isTensor ? base : Value(), [&]() -> Value {
    if (isTensor)
      return tensor::InsertOp::create(b, element, base, op.getIndices());
    memref::StoreOp::create(b, element, base, op.getIndices());
    return nullptr;
  });
}

/// A mask follows the order of the tensor or buffer already.
static void makePlain(VectorTransferOpInterface op, RewriterBase &rewriter) {
  VectorBuilder b(op.getLoc(), rewriter);
  AffineMap map = op.getPermutationMap();
  VectorType type = op.getVectorType();
  Axes own, shape;
  SmallVector<AffineExpr> indices;
  SmallVector<bool> inBounds;
  for (unsigned axis : llvm::seq(map.getNumDims())) {
    AffineExpr index = b.getAffineDimExpr(axis);
    if (std::optional<unsigned> position = map.getResultPosition(index)) {
      own.push_back(*position);
      shape.push_back(type.getDimSize(*position));
      indices.push_back(index);
      inBounds.push_back(op.isDimInBounds(*position));
    }
  }
  auto sorted = AffineMap::get(map.getNumDims(), 0, indices, b.getContext());

  auto read = dyn_cast<vector::TransferReadOp>(*op);
  Value result;
  if (own.empty())
    result = transferElement(b, op);
  else if (read)
    result = vector::TransferReadOp::create(
        b, VectorType::get(shape, type.getElementType()), op.getBase(),
        op.getIndices(), sorted, read.getPadding(), op.getMask(),
        b.getBoolArrayAttr(inBounds));
  else
    result = vector::TransferWriteOp::create(
                 b, b.unsort(op.getVector(), own), op.getBase(),
                 op.getIndices(), AffineMapAttr::get(sorted), op.getMask(),
                 b.getBoolArrayAttr(inBounds))
                 .getResult();
  if (read)
    result = b.spread(result, own, type.getShape());
  rewriter.replaceOp(op, result ? ValueRange(result) : ValueRange());
}

//===----------------------------------------------------------------------===//
// Gathers and scatters
//===----------------------------------------------------------------------===//

/// Folds `visit` over the enabled lanes of `op`, with each one's indices. A
/// distance runs on from row to row, as upstream's vectorizer expects.
template <typename Op>
static Value
forEachLane(VectorBuilder &b, Op op, Value initial,
            function_ref<Value(Value held, Value lane, ValueRange at)> visit) {
  Value mask = b.flatten(op.getMask()), distances = b.flatten(op.getIndices());
  Value start = getPosition(b, op.getBase(), op.getOffsets());

  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value count =
      arith::ConstantIndexOp::create(b, op.getVectorType().getNumElements());
  auto loop = scf::ForOp::create(b, zero, count, one, initial);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value lane = loop.getInductionVar(), held = loop.getRegionIterArg(0);
  auto access = [&] {
    Value distance = getValueOrCreateCastToIndexLike(
        b, b.getLoc(), b.getIndexType(),
        vector::ExtractOp::create(b, distances, lane));
    SmallVector<Value> at = {arith::AddIOp::create(b, start, distance)};
    for (int64_t axis = op.getBaseType().getRank() - 1; axis > 0; --axis) {
      Value extent = getExtent(b, op.getBase(), axis);
      at.insert(at.begin() + 1, arith::RemUIOp::create(b, at[0], extent));
      at[0] = arith::DivUIOp::create(b, at[0], extent);
    }
    return visit(held, lane, at);
  };
  scf::YieldOp::create(
      b, accessIf(b, vector::ExtractOp::create(b, mask, lane), held, access));
  return loop.getResult(0);
}

static void gatherByLanes(vector::GatherOp op, RewriterBase &rewriter) {
  VectorBuilder b(op.getLoc(), rewriter);
  Value lanes =
      forEachLane(b, op, b.flatten(op.getPassThru()),
                  [&](Value held, Value lane, ValueRange at) -> Value {
                    Value element =
                        tensor::ExtractOp::create(b, op.getBase(), at);
                    return vector::InsertOp::create(b, element, held, lane);
                  });
  rewriter.replaceOp(op, b.reshape(lanes, op.getType()));
}

static void scatterByLanes(vector::ScatterOp op, RewriterBase &rewriter) {
  VectorBuilder b(op.getLoc(), rewriter);
  Value lanes = b.flatten(op.getValueToStore());
  auto store = [&](Value held, Value lane, ValueRange at) -> Value {
    Value element = vector::ExtractOp::create(b, lanes, lane);
    return tensor::InsertOp::create(b, element, held, at);
  };
  rewriter.replaceOp(op, forEachLane(b, op, op.getBase(), store));
}

//===----------------------------------------------------------------------===//
// Any op
//===----------------------------------------------------------------------===//

static void unmask(vector::MaskOp op, RewriterBase &rewriter) {
  VectorBuilder b(op.getLoc(), rewriter);
  if (Operation *masked = op.getMaskableOp()) {
    rewriter.moveOpBefore(masked, op);
    rewriter.setInsertionPoint(masked);
    b.setInsertionPoint(masked);
    TypeSwitch<Operation *>(masked)
        .Case<vector::GatherOp, vector::TransferReadOp,
              vector::TransferWriteOp>([&](auto access) {
          Value mask = b.intersect(access.getMask(), op.getMask());
          rewriter.modifyOpInPlace(
              access, [&] { access.getMaskMutable().assign(mask); });
          if (hidesAccesses(access))
            exposeAccesses(access, rewriter);
        })
        .Default(
            [&](auto) { spellOutCombination(masked, rewriter, op.getMask()); });
    b.setInsertionPoint(op);
  }
  SmallVector<Value> results = op.getMaskBlock()->back().getOperands();
  if (op.hasPassthru())
    results[0] =
        arith::SelectOp::create(b, op.getMask(), results[0], op.getPassthru());
  rewriter.replaceOp(op, results);
}

bool vectors::isUnsupported(Operation *op) {
  auto isOdd = [](Type type) {
    auto vector = dyn_cast<VectorType>(type);
    return vector ? vector.isScalable()
                  : isa<VectorType>(getElementTypeOrSelf(type));
  };
  return llvm::any_of(op->getOperandTypes(), isOdd) ||
         llvm::any_of(op->getResultTypes(), isOdd);
}

bool vectors::hidesAccesses(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
             .Case([](vector::MaskOp op) {
               Operation *masked = op.getMaskableOp();
               return !masked || combinesLanes(masked) ||
                      isa<vector::GatherOp, VectorTransferOpInterface>(masked);
             })
             .Case([](VectorTransferOpInterface op) { return !isPlain(op); })
             .Case<vector::GatherOp, vector::ScatterOp>([](auto op) {
               return isa<TensorType>(op.getBaseType()) &&
                      !op.getOffsets().empty();
             })
             .Default(false) &&
         !isUnsupported(op);
}

void vectors::exposeAccesses(Operation *op, RewriterBase &rewriter) {
  TypeSwitch<Operation *>(op)
      .Case([&](vector::MaskOp op) { unmask(op, rewriter); })
      .Case([&](VectorTransferOpInterface op) { makePlain(op, rewriter); })
      .Case([&](vector::GatherOp op) { gatherByLanes(op, rewriter); })
      .Case([&](vector::ScatterOp op) { scatterByLanes(op, rewriter); });
}
