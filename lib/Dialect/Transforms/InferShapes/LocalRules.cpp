//===- LocalRules.cpp - Refines one op by its operands --------------------===//

#include "Dialect/Transforms/InferShapes/Refinement.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <optional>

using namespace mlir;
using namespace topos;
using namespace topos::refinement;

/// Upstream verifiers catch most shapes that turn out not to fit.
static LogicalResult reverify(Operation *op) {
  return success(succeeded(op->getName().verifyInvariants(op)) &&
                 succeeded(op->getName().verifyRegionInvariants(op)));
}

/// Moves the constant sizes of a topos op into its attributes. An extent of 0
/// stays dynamic, since no static one may be 0.
static void absorbToposSizes(Operation *op) {
  OperandRange sizes = getSizeOperands(op);
  if (sizes.empty())
    return;
  unsigned next = sizes.getBeginOperandIndex();
  auto absorb = [&](int64_t entry, int64_t least) {
    if (ShapedType::isStatic(entry))
      return entry;
    int64_t size = getConstantIntValue(op->getOperand(next)).value_or(-1);
    if (size < least) {
      ++next;
      return entry;
    }
    op->eraseOperand(next);
    return size;
  };
  Builder b(op);
  for (StringRef name :
       {"start", "count", "extent", "full_extent", "len", "shape", "vocab"}) {
    Attribute given = op->getInherentAttr(name).value_or(nullptr);
    if (auto entry = dyn_cast_if_present<IntegerAttr>(given))
      op->setAttr(name,
                  b.getI64IntegerAttr(absorb(entry.getInt(), name != "start")));
    else if (auto shape = dyn_cast_if_present<DenseI64ArrayAttr>(given))
      op->setAttr(name, b.getDenseI64ArrayAttr(llvm::map_to_vector(
                            shape.asArrayRef(),
                            [&](int64_t entry) { return absorb(entry, 1); })));
  }
}

static LogicalResult refineToposOp(InferTypeOpInterface op) {
  absorbCasts(op->getOpOperands());
  absorbToposSizes(op);
  SmallVector<Type, 1> types(op->getResultTypes());
  if (failed(op.refineReturnTypes(
          op->getContext(), op->getLoc(), op->getOperands(),
          op->getRawDictionaryAttrs(), op->getPropertiesStorage(), {}, types)))
    return failure();
  for (auto [result, type] : llvm::zip_equal(op->getResults(), types))
    refine(result, type);
  return success();
}

/// Folds the integer arithmetic that extents are computed with.
static void foldInteger(Operation *op) {
  // The message of a check shows an operand of its comparison.
  if (llvm::any_of(op->getUsers(), llvm::IsaPred<cf::AssertOp>))
    return;
  if (TypedAttr value = evaluateConstant(op))
    IRRewriter(op).replaceOpWithNewOp<arith::ConstantOp>(op, value);
}

/// Replaces each `?` of `shape` whose value in `sizes` is a constant, and drops
/// that value from `sizes`. Returns the new shape.
static SmallVector<int64_t> absorbSizes(ArrayRef<int64_t> shape,
                                        MutableOperandRange sizes) {
  SmallVector<int64_t> refined(shape);
  unsigned position = 0;
  for (int64_t &extent : refined) {
    if (ShapedType::isStatic(extent))
      continue;
    std::optional<int64_t> size = getConstantIntValue(sizes[position].get());
    if (size && *size >= 0) {
      extent = *size;
      sizes.erase(position);
    } else {
      ++position;
    }
  }
  return refined;
}

/// For an op that is given a size for each `?` of its result.
static LogicalResult refineSized(Operation *op, MutableOperandRange sizes) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  refine(op->getResult(0), type.clone(absorbSizes(type.getShape(), sizes)));
  return success();
}

/// Absorbs a slice's constant sizes, and returns the `type` of its window with
/// them. The window may lack axes of extent 1, but has every `?`.
template <typename Op>
static Type absorbSliceSizes(Op op, RankedTensorType type) {
  ArrayRef<int64_t> before = op.getStaticSizes();
  op.setStaticSizes(absorbSizes(before, op.getSizesMutable()));
  SmallVector<int64_t> shape(type.getShape());
  auto *open = shape.begin();
  for (auto [old, size] : llvm::zip_equal(before, op.getStaticSizes())) {
    if (ShapedType::isDynamic(old)) {
      open = std::find(open, shape.end(), ShapedType::kDynamic);
      *open++ = size;
    }
  }
  return type.clone(shape);
}

/// A slice of no element reaches nothing, but the verifier still wants its
/// literal offsets within the extents. So one that may be empty gets operands.
template <typename Op>
static LogicalResult reverifySlice(Op op) {
  if (llvm::is_contained(op.getStaticSizes(), 0) || !op.getSizes().empty()) {
    OpBuilder builder(op);
    SmallVector<Value> offsets = getValueOrCreateConstantIndexOp(
        builder, op.getLoc(), op.getMixedOffsets());
    op.getOffsetsMutable().assign(offsets);
    op.setStaticOffsets(
        SmallVector<int64_t>(offsets.size(), ShapedType::kDynamic));
  }
  return reverify(op);
}

static LogicalResult refineOp(tensor::ExtractSliceOp op) {
  absorbCasts(op.getSourceMutable());
  refine(op, absorbSliceSizes(op, op.getType()));
  return reverifySlice(op);
}

static LogicalResult refineOp(tensor::InsertSliceOp op) {
  absorbCasts(op.getDestMutable());
  refine(op, op.getDest().getType());
  if (failed(castOperand(op.getSourceMutable(),
                         absorbSliceSizes(op, op.getSourceType()))))
    return failure();
  return reverifySlice(op);
}

static LogicalResult refineOp(tensor::CastOp op) {
  absorbCasts(op.getSourceMutable());
  Type source = op.getSource().getType();
  if (source == op.getType()) {
    op.replaceAllUsesWith(op.getSource());
    op.erase();
    return success();
  }
  // A cast that only forgets is left for its users to absorb.
  return meetTypes(source, op.getType()) == source ? success()
                                                   : refineBy(op, source);
}

static LogicalResult refineOp(tensor::CollapseShapeOp op) {
  absorbCasts(op.getSrcMutable());
  refine(op, tensor::CollapseShapeOp::inferCollapsedType(
                 op.getSrcType(), op.getReassociationIndices()));
  return success();
}

static LogicalResult refineOp(tensor::ExpandShapeOp op) {
  op.setStaticOutputShape(
      absorbSizes(op.getStaticOutputShape(), op.getOutputShapeMutable()));
  if (failed(refineBy(op, op.getResultType().clone(op.getStaticOutputShape()))))
    return failure();
  return castOperand(op.getSrcMutable(),
                     tensor::CollapseShapeOp::inferCollapsedType(
                         op.getResultType(), op.getReassociationIndices()));
}

static LogicalResult refineOp(tensor::PadOp op) {
  absorbCasts(op.getSourceMutable());
  op.setStaticLow(absorbSizes(op.getStaticLow(), op.getLowMutable()));
  op.setStaticHigh(absorbSizes(op.getStaticHigh(), op.getHighMutable()));
  return refineBy(op, tensor::PadOp::inferResultType(op.getSourceType(),
                                                     op.getStaticLow(),
                                                     op.getStaticHigh()));
}

static LogicalResult refineOp(tensor::ConcatOp op) {
  absorbCasts(op->getOpOperands());
  if (failed(reverify(op)))
    return failure();
  return refineBy(
      op, tensor::ConcatOp::inferResultType(static_cast<int64_t>(op.getDim()),
                                            op.getOperandTypes()));
}

/// Gives every operand the extents that any of them has for a loop. Some named
/// ops do not verify if one operand knows more than another.
static LogicalResult shareLoopExtents(linalg::LinalgOp op) {
  auto forEachAxis = [&](OpOperand &operand, auto visit) {
    for (auto [axis, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        visit(axis, loop.getPosition());
  };
  SmallVector<int64_t> loops(op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : op->getOpOperands())
    forEachAxis(operand, [&](size_t axis, unsigned loop) {
      if (ShapedType::isDynamic(loops[loop]))
        loops[loop] = op.getShape(&operand)[axis];
    });

  for (OpOperand &operand : op->getOpOperands()) {
    auto type = dyn_cast<RankedTensorType>(operand.get().getType());
    if (!type || type.hasStaticShape())
      continue;
    SmallVector<int64_t> shape(type.getShape());
    forEachAxis(operand, [&](size_t axis, unsigned loop) {
      if (ShapedType::isDynamic(shape[axis]))
        shape[axis] = loops[loop];
    });
    if (failed(castOperand(operand, type.clone(shape))))
      return failure();
  }
  return success();
}

static LogicalResult refineOp(linalg::LinalgOp op) {
  absorbCasts(op->getOpOperands());
  if (failed(shareLoopExtents(op)))
    return failure();
  for (OpResult result : op->getResults())
    refine(result, op.getTiedOpOperand(result)->get().getType());
  return reverify(op);
}

/// For an `arith` or `math` op, whose tensors all have one shape.
static LogicalResult refineElementwise(Operation *op) {
  absorbCasts(op->getOpOperands());
  auto shared = cast<TensorType>(op->getResult(0).getType());
  for (Type type : op->getOperandTypes()) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (Type met = tensor ? meetTypes(shared, shared.clone(tensor.getShape()))
                          : shared)
      shared = cast<TensorType>(met);
  }
  auto reshaped = [&](Type type) -> Type {
    auto tensor = dyn_cast<TensorType>(type);
    return tensor && shared.hasRank() ? tensor.clone(shared.getShape()) : type;
  };
  for (OpOperand &operand : op->getOpOperands())
    if (failed(castOperand(operand, reshaped(operand.get().getType()))))
      return failure();
  for (Value result : op->getResults())
    refine(result, reshaped(result.getType()));
  return success();
}

static LogicalResult refineOtherOp(Operation *op) {
  if (op->getNumResults() == 0)
    return success();
  Type type = op->getResult(0).getType();
  if (isa<TensorType>(type) && op->hasTrait<OpTrait::Elementwise>() &&
      op->hasTrait<OpTrait::Tensorizable>())
    return refineElementwise(op);
  if (isa<tensor::DimOp, tensor::RankOp, tensor::ExtractOp>(op))
    absorbCasts(op->getOpOperands());
  if (op->getNumResults() == 1 && op->getNumOperands() > 0 &&
      op->getNumRegions() == 0 && type.isIntOrIndex())
    foldInteger(op);
  return success();
}

LogicalResult refinement::refineLocally(Operation *op) {
  if (isa_and_present<ToposDialect>(op->getDialect()))
    return refineToposOp(cast<InferTypeOpInterface>(op));
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ConcatOp,
            tensor::ExpandShapeOp, tensor::ExtractSliceOp,
            tensor::InsertSliceOp, tensor::PadOp, linalg::LinalgOp>(
          [](auto op) { return refineOp(op); })
      .Case<tensor::EmptyOp, tensor::SplatOp>(
          [](auto op) { return refineSized(op, op.getDynamicSizesMutable()); })
      .Case([](tensor::GenerateOp op) {
        return refineSized(op, op.getDynamicExtentsMutable());
      })
      .Case<tensor::InsertOp, linalg::SoftmaxOp>([](auto op) {
        absorbCasts(op->getOpOperands());
        for (Value result : op->getResults())
          refine(result, op.getDpsInitsMutable()[0].get().getType());
        return reverify(op);
      })
      .Default(refineOtherOp);
}
