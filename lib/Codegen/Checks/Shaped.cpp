//===- Shaped.cpp - The checks of indices, slices and shapes --------------===//
//
// Where the tensor and memref dialects have an op in common, so has this file.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Checks/CheckBuilder.h"
#include "Codegen/IR/KernelOps.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

static ShapedType getType(Value shaped) {
  return cast<ShapedType>(shaped.getType());
}

static Number getRank(CheckBuilder &b, Value shaped) {
  if (getType(shaped).hasRank())
    return b.number(getType(shaped).getRank());
  if (isa<TensorType>(shaped.getType()))
    return tensor::RankOp::create(b, shaped).getResult();
  return memref::RankOp::create(b, shaped).getResult();
}

/// Checks the extent that the operands give `axis` against the declared one.
static void checkDeclared(CheckBuilder &b, Number extent, Value result,
                          int64_t axis) {
  if (!getType(result).isDynamicDim(axis))
    b.requireExtent(extent, b.number(getType(result).getDimSize(axis)), axis);
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

static void checkSlice(CheckBuilder &b, OffsetSizeAndStrideOpInterface op,
                       Value whole) {
  SmallVector<Number> sizes = op.getMixedSizes();
  for (Number size : sizes)
    b.requireSize(size);
  b.unlessEmpty(sizes, [&] {
    for (auto [axis, first, size, stride] :
         llvm::enumerate(op.getMixedOffsets(), sizes, op.getMixedStrides())) {
      if (isZeroInteger(first) && isOneInteger(stride) &&
          Extent::of(size) == Extent::of(whole, static_cast<int64_t>(axis)))
        continue;
      b.requireIndex(first, whole, static_cast<int64_t>(axis));
      // `first` is not negative, so a sum that wraps around is.
      Number span = b.multiply(b.subtract(size, b.number(1)), stride);
      if (!isZeroInteger(span))
        b.requireIndex(b.add(first, span), whole, static_cast<int64_t>(axis));
    }
  });
}

template <typename Op>
static void checkInsertion(CheckBuilder &b, Op op) {
  checkSlice(b, op, op.getDest());
  // Only axes of the literal size 1 may be missing from the source.
  ValueRange given = op.getSizes();
  for (auto [axis, extent] : llvm::enumerate(op.getSourceType().getShape())) {
    if (ShapedType::isStatic(extent) || given.empty())
      continue;
    b.requireExtent(b.getExtent(op.getSource(), axis), given.front(), axis);
    given = given.drop_front();
  }

  SmallVector<Number> sizes = op.getMixedSizes();
  b.unlessEmpty(sizes, [&] {
    for (auto [size, stride] : llvm::zip_equal(sizes, op.getMixedStrides()))
      b.unlessEmpty(b.subtract(size, b.number(1)), [&, stride = stride] {
        b.require(Predicate::ne, stride, b.number(0),
                  "stride {} would write an element twice");
      });
  });
}

static void checkGather(CheckBuilder &b, tensor::GatherOp op) {
  SmallVector<Number> batch = b.getExtents(op.getIndices());
  Number columns = batch.pop_back_val();
  b.requireExtent(columns,
                  b.number(static_cast<int64_t>(op.getGatherDims().size())),
                  static_cast<int64_t>(batch.size()));
  b.forEachPoint(batch, [&](ValueRange point) {
    for (auto [column, axis] : llvm::enumerate(op.getGatherDims())) {
      SmallVector<Value> entry(point);
      entry.push_back(b.materialize(b.number(static_cast<int64_t>(column))));
      b.requireIndex(
          b.toIndex(tensor::ExtractOp::create(b, op.getIndices(), entry)),
          op.getSource(), axis);
    }
  });
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

static void checkCast(CheckBuilder &b, Value source, Value result) {
  if (!getType(result).hasRank())
    return;
  b.require(Predicate::eq, getRank(b, source), getRank(b, result),
            "rank {} does not fit the result");
  for (int64_t axis : llvm::seq(getType(result).getRank()))
    checkDeclared(b, b.getExtent(source, axis), result, axis);
}

template <typename Op>
static void checkExpansion(CheckBuilder &b, Op op) {
  SmallVector<Number> sizes = op.getMixedOutputShape();
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    b.requireSize(size);
    checkDeclared(b, size, op.getResult(), axis);
  }
  for (auto [axis, group] : llvm::enumerate(op.getReassociationIndices()))
    b.requireExtent(
        b.multiply(ArrayRef(sizes).slice(group.front(), group.size())),
        b.getExtent(op.getSrc(), axis), axis);
}

/// The source may never be stored, and so may have any extents.
static void checkCollapse(CheckBuilder &b, tensor::CollapseShapeOp op) {
  SmallVector<Number> extents = b.getExtents(op.getSrc());
  for (auto [axis, group] : llvm::enumerate(op.getReassociationIndices()))
    if (group.size() > 1)
      b.require(
          Predicate::slt,
          b.multiply(ArrayRef(extents).slice(group.front(), group.size())),
          b.number(INT64_MAX),
          "the extent of axis " + Twine(axis) + " overflows");
}

/// `Read` is the op that reads an element of the shape.
template <typename Read, typename Op>
static void checkReshape(CheckBuilder &b, Op op) {
  if (!getType(op).hasRank() || !getType(op.getSource()).hasRank())
    return;
  SmallVector<Number> sizes;
  for (int64_t axis : llvm::seq(getType(op).getRank())) {
    sizes.push_back(b.toIndex(
        Read::create(b, op.getShape(), b.materialize(b.number(axis)))));
    b.requireSize(sizes.back());
    checkDeclared(b, sizes.back(), op, axis);
  }
  b.require(Predicate::eq, b.multiply(sizes),
            b.multiply(b.getExtents(op.getSource())),
            "gives {} elements, which the source does not have");
}

/// The sum of sizes, which is checked not to overflow.
static Number addSizes(CheckBuilder &b, ArrayRef<Number> sizes) {
  Number total = b.number(0);
  for (Number size : sizes) {
    total = b.add(total, size);
    b.require(Predicate::sge, total, b.number(0), "size overflows to {}");
  }
  return total;
}

static void checkPad(CheckBuilder &b, tensor::PadOp op) {
  for (auto [axis, low, high] :
       llvm::enumerate(op.getMixedLowPad(), op.getMixedHighPad())) {
    for (Number amount : {low, high})
      b.require(Predicate::sge, amount, b.number(0), "pad {} is negative");
    checkDeclared(b,
                  addSizes(b, {low, b.getExtent(op.getSource(), axis), high}),
                  op, axis);
  }
}

static void checkConcat(CheckBuilder &b, tensor::ConcatOp op) {
  for (int64_t axis : llvm::seq(op.getRank())) {
    SmallVector<Number> extents = llvm::map_to_vector(
        op.getInputs(), [&](Value part) { return b.getExtent(part, axis); });
    if (axis == static_cast<int64_t>(op.getDim()))
      extents = {addSizes(b, extents)};
    for (Number extent : llvm::drop_begin(extents))
      b.requireExtent(extent, extents.front(), axis);
    checkDeclared(b, extents.front(), op, axis);
  }
}

static void checkSizes(CheckBuilder &b, ValueRange sizes) {
  for (Value size : sizes)
    b.requireSize(size);
}

static void checkElementwise(CheckBuilder &b, Operation *op) {
  Value last = op->getOperands().back();
  for (Value operand : op->getOperands().drop_back())
    b.requireSameShape(operand, last);
  for (Value result : op->getResults())
    if (isa<TensorType>(last.getType()) && isa<TensorType>(result.getType()))
      checkCast(b, last, result);
}

/// A result that is written over an argument has to fit there.
static void checkInPlace(CheckBuilder &b, func::ReturnOp op) {
  func::FuncOp function = op.getParentOp();
  for (auto [index, result] : llvm::enumerate(op.getOperands()))
    if (auto argument = function.getResultAttrOfType<IntegerAttr>(
            index, topos::attr::kInPlace))
      b.requireSameShape(result, function.getArgument(argument.getInt()));
}

void kernel::checkShaped(CheckBuilder &b, Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case([&](tensor::ExtractOp op) {
        b.requireIndices(op.getIndices(), op.getTensor());
      })
      .Case([&](tensor::InsertOp op) {
        b.requireIndices(op.getIndices(), op.getDest());
      })
      .Case([&](tensor::GatherOp op) { checkGather(b, op); })
      .Case<tensor::ExtractSliceOp, memref::SubViewOp>(
          [&](auto op) { checkSlice(b, op, op.getSource()); })
      .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
          [&](auto op) { checkInsertion(b, op); })
      .Case<tensor::DimOp, memref::DimOp>([&](auto op) {
        b.require(Predicate::ult, op.getIndex(), getRank(b, op.getSource()),
                  "axis {} is outside the rank");
      })
      .Case<tensor::BitcastOp, tensor::CastOp, memref::CastOp>(
          [&](auto op) { checkCast(b, op.getSource(), op); })
      .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>(
          [&](auto op) { checkExpansion(b, op); })
      .Case([&](tensor::CollapseShapeOp op) { checkCollapse(b, op); })
      .Case(
          [&](tensor::ReshapeOp op) { checkReshape<tensor::ExtractOp>(b, op); })
      .Case([&](memref::ReshapeOp op) { checkReshape<memref::LoadOp>(b, op); })
      .Case([&](tensor::PadOp op) { checkPad(b, op); })
      .Case([&](tensor::ConcatOp op) { checkConcat(b, op); })
      .Case<bufferization::AllocTensorOp, memref::AllocOp, memref::AllocaOp,
            tensor::EmptyOp, tensor::SplatOp>(
          [&](auto op) { checkSizes(b, op.getDynamicSizes()); })
      .Case(
          [&](tensor::GenerateOp op) { checkSizes(b, op.getDynamicExtents()); })
      .Case<bufferization::MaterializeInDestinationOp, memref::CopyOp>(
          [&](auto) {
            b.requireSameShape(op->getOperand(0), op->getOperand(1));
          })
      .Case([&](func::ReturnOp op) { checkInPlace(b, op); })
      .Default([&](Operation *) {
        if (OpTrait::hasElementwiseMappableTraits(op) &&
            op->getNumOperands() != 0)
          checkElementwise(b, op);
      });
}
