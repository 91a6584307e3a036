//===- Memory.cpp - The checks of loads, stores and raw views -------------===//

#include "Codegen/Checks/CheckBuilder.h"
#include "Codegen/IR/KernelOps.h"
#include "Vectors/Vectors.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

/// Checks an access to `value`, whose axes are the buffer's last if it is a
/// vector of the buffer's elements.
static void checkAccess(CheckBuilder &b, Value buffer, ValueRange indices,
                        Type value) {
  b.requireIndices(indices, buffer);
  auto vector = dyn_cast<VectorType>(value);
  if (!vector || vector == getElementTypeOrSelf(buffer))
    return;
  ArrayRef<int64_t> lanes = vector.getShape().take_back(indices.size());
  auto first = static_cast<int64_t>(indices.size() - lanes.size());
  for (auto [axis, count] : llvm::enumerate(lanes))
    b.requireIndex(b.add(indices[first + axis], b.number(count - 1)), buffer,
                   first + static_cast<int64_t>(axis));
}

template <typename Op>
static void checkAffineAccess(CheckBuilder &b, Op op, Type value) {
  SmallVector<Value> indices;
  for (unsigned axis : llvm::seq(op.getAffineMap().getNumResults()))
    indices.push_back(affine::AffineApplyOp::create(
        b, op.getAffineMap().getSubMap(axis), op.getMapOperands()));
  checkAccess(b, op.getMemRef(), indices, value);
}

/// Checks each lane that `mask` selects.
static void forEachLane(CheckBuilder &b, Value mask,
                        function_ref<void(Value)> check) {
  auto type = cast<VectorType>(mask.getType());
  b.forEachPoint(b.number(type.getNumElements()), [&](ValueRange lane) {
    b.when(vector::ExtractOp::create(b, mask, lane[0]),
           [&] { check(lane[0]); });
  });
}

/// A lane lies at `getDistance` of its number from `indices`, along the last
/// axis.
static void checkLanes(CheckBuilder &b, Value buffer, ValueRange indices,
                       Value mask, function_ref<Number(Value)> getDistance) {
  // Masks of another rank have no lowering.
  if (cast<VectorType>(mask.getType()).getRank() != 1 || indices.empty())
    return;
  forEachLane(b, mask, [&](Value lane) {
    SmallVector<Value> position(indices);
    position.back() = b.materialize(b.add(position.back(), getDistance(lane)));
    b.requireIndices(position, buffer);
  });
}

/// Checks an access to as many neighbours as `mask` selects lanes.
static void checkPacked(CheckBuilder &b, Value buffer, ValueRange indices,
                        Value mask) {
  auto type = cast<VectorType>(mask.getType());
  checkLanes(b, buffer, indices, mask, [&](Value) {
    Value count = vector::ReductionOp::create(
        b, vector::CombiningKind::ADD,
        arith::ExtUIOp::create(b, type.clone(b.getI32Type()), mask));
    b.requireIndices(indices, buffer);
    return b.subtract(b.toIndex(count), b.number(1));
  });
}

/// In a row-major buffer a distance runs on from row to row, as in the tensor
/// that upstream's vectorizer made it for.
template <typename Op>
static void checkScattered(CheckBuilder &b, Op op) {
  vectors::VectorBuilder lanes(b.getLoc(), b);
  Value distances = lanes.flatten(op.getIndices());
  Value mask = lanes.flatten(op.getMask());
  auto getDistance = [&](Value lane) {
    return b.toIndex(vector::ExtractOp::create(b, distances, lane));
  };
  auto type = dyn_cast<MemRefType>(op.getBaseType());
  if (!type || type.getRank() < 2 || !type.getLayout().isIdentity())
    return checkLanes(b, op.getBase(), op.getOffsets(), mask, getDistance);

  Value start = vectors::getPosition(lanes, op.getBase(), op.getOffsets());
  Number count = b.multiply(b.getExtents(op.getBase()));
  forEachLane(b, mask, [&](Value lane) {
    b.require(Predicate::ult, b.add(start, getDistance(lane)), count,
              "position {} is outside the buffer");
  });
}

/// Checks a plain transfer along the axes that it claims to stay within. A lane
/// outside its mask may lie anywhere.
static void checkTransfer(CheckBuilder &b, VectorTransferOpInterface op) {
  vectors::Axes axes = vectors::getAxes(op.getPermutationMap());
  ArrayRef<int64_t> shape = op.getVectorType().getShape();
  SmallVector<std::pair<int64_t, Number>> ends;
  for (auto [axis, first] : llvm::enumerate(op.getIndices())) {
    size_t own = llvm::find(axes, axis) - axes.begin();
    if (own != axes.size() && !op.isDimInBounds(own))
      continue;
    ends.emplace_back(axis, first);
    if (own != axes.size())
      ends.emplace_back(axis, b.add(first, b.number(shape[own] - 1)));
  }
  if (!op.getMask() || ends.empty()) {
    for (auto [axis, index] : ends)
      b.requireIndex(index, op.getBase(), axis);
    return;
  }

  // The lanes are looked at one by one only near an edge.
  Value sticksOut;
  for (auto [axis, index] : ends) {
    Value extent = b.materialize(b.getExtent(op.getBase(), axis));
    Value isOutside =
        arith::CmpIOp::create(b, Predicate::uge, b.materialize(index), extent);
    sticksOut =
        sticksOut ? arith::OrIOp::create(b, sticksOut, isOutside) : isOutside;
  }
  b.when(sticksOut, [&] {
    vectors::VectorBuilder lanes(b.getLoc(), b);
    Value enabled = vectors::getEnabledLanes(lanes, op);
    auto checkLane = [&](ValueRange lane) {
      b.when(vector::ExtractOp::create(b, enabled, getAsOpFoldResult(lane)),
             [&] {
               SmallVector<Value> indices = op.getIndices();
               for (auto [axis, distance] : llvm::zip_equal(axes, lane))
                 indices[axis] = b.materialize(b.add(indices[axis], distance));
               b.requireIndices(indices, op.getBase());
             });
    };
    b.forEachPoint(getAsIndexOpFoldResult(b.getContext(), shape), checkLane);
  });
}

static void checkPosition(CheckBuilder &b, ArrayRef<Number> position,
                          VectorType type) {
  for (auto [axis, index] : llvm::enumerate(position))
    b.require(Predicate::ult, index, b.number(type.getDimSize(axis)),
              "index {} is outside axis " + Twine(axis));
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

static void checkLayout(CheckBuilder &b, memref::CastOp op) {
  auto type = dyn_cast<MemRefType>(op.getType());
  auto source = dyn_cast<MemRefType>(op.getSource().getType());
  if (!type || !source || type.getLayout() == source.getLayout() ||
      !type.isStrided())
    return;
  auto actual = memref::ExtractStridedMetadataOp::create(b, op.getSource());
  auto [strides, offset] = type.getStridesAndOffset();
  if (ShapedType::isStatic(offset))
    b.require(Predicate::eq, actual.getOffset(), b.number(offset),
              "offset {} does not fit the result");
  for (auto [given, stride] : llvm::zip_equal(actual.getStrides(), strides))
    if (ShapedType::isStatic(stride))
      b.require(Predicate::eq, given, b.number(stride),
                "stride {} does not fit the result");
}

static void checkView(CheckBuilder &b, memref::ViewOp op) {
  SmallVector<Number> sizes =
      getMixedValues(op.getType().getShape(), op.getSizes(), b.getContext());
  for (Number size : sizes)
    b.requireSize(size);
  sizes.push_back(b.number(getStorageBytes(op.getType().getElementType())));
  Number bytes = b.getExtent(op.getSource(), 0);
  b.require(Predicate::ule, op.getByteShift(), bytes,
            "offset {} is outside the buffer");
  b.require(Predicate::ule, b.multiply(sizes),
            b.subtract(bytes, op.getByteShift()),
            "needs {} bytes, which the buffer does not have");
}

/// The row-major buffer whose storage `view` lies in, if it can be seen.
static Value findAllocation(Value view) {
  while (
      isa_and_present<memref::CastOp, memref::CollapseShapeOp,
                      memref::ExpandShapeOp, memref::ExtractStridedMetadataOp,
                      memref::ReinterpretCastOp, memref::SubViewOp,
                      memref::TransposeOp>(view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  auto type = dyn_cast<MemRefType>(view.getType());
  return type && type.getLayout().isIdentity() ? view : Value();
}

static LogicalResult checkReinterpretation(CheckBuilder &b,
                                           memref::ReinterpretCastOp op) {
  Value allocation = findAllocation(op.getSource());
  if (!allocation)
    return op.emitOpError("cannot be compiled: the size of the buffer that it "
                          "views is not known, so it cannot be checked");
  SmallVector<Number> sizes = op.getMixedSizes();
  for (Number size : sizes)
    b.requireSize(size);
  b.unlessEmpty(sizes, [&] {
    Number count = b.multiply(b.getExtents(allocation));
    auto check = [&](Number position) {
      b.require(Predicate::ult, position, count,
                "position {} is outside the buffer");
    };
    Number first = op.getMixedOffsets().front(), last = first;
    check(first);
    Value zero = b.materialize(b.number(0));
    for (auto [size, stride] : llvm::zip_equal(sizes, op.getMixedStrides())) {
      Value span =
          b.materialize(b.multiply(b.subtract(size, b.number(1)), stride));
      first = b.add(first, arith::MinSIOp::create(b, span, zero).getResult());
      last = b.add(last, arith::MaxSIOp::create(b, span, zero).getResult());
      check(first);
      check(last);
    }
  });
  return success();
}

LogicalResult kernel::checkMemory(CheckBuilder &b, Operation *op) {
  if (auto view = dyn_cast<memref::ReinterpretCastOp>(op))
    return checkReinterpretation(b, view);
  if (isa<memref::StoreOp, affine::AffineStoreOp>(op) &&
      isa<BaseMemRefType>(op->getOperand(0).getType()))
    return op->emitOpError("cannot be compiled: it stores a buffer in another, "
                           "where its lifetime cannot be followed");
  if (isa<VectorTransferOpInterface>(op) && vectors::isUnsupported(op))
    return op->emitOpError("cannot be compiled: it has a scalable vector, or a "
                           "tensor or buffer of vectors");
  TypeSwitch<Operation *>(op)
      .Case<memref::AtomicRMWOp, memref::GenericAtomicRMWOp, memref::LoadOp,
            memref::StoreOp>(
          [&](auto op) { b.requireIndices(op.getIndices(), op.getMemref()); })
      .Case([&](affine::AffineReadOpInterface op) {
        checkAffineAccess(b, op, op.getValue().getType());
      })
      .Case([&](affine::AffineWriteOpInterface op) {
        checkAffineAccess(b, op, op.getValueToStore().getType());
      })
      .Case<vector::LoadOp, vector::StoreOp>([&](auto op) {
        checkAccess(b, op.getBase(), op.getIndices(), op.getVectorType());
      })
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto op) {
        checkLanes(b, op.getBase(), op.getIndices(), op.getMask(),
                   [](Value lane) { return lane; });
      })
      .Case<vector::GatherOp, vector::ScatterOp>(
          [&](auto op) { checkScattered(b, op); })
      .Case([&](VectorTransferOpInterface op) { checkTransfer(b, op); })
      .Case<vector::CompressStoreOp, vector::ExpandLoadOp>([&](auto op) {
        checkPacked(b, op.getBase(), op.getIndices(), op.getMask());
      })
      .Case([&](vector::ExtractOp op) {
        checkPosition(b, op.getMixedPosition(), op.getSourceVectorType());
      })
      .Case([&](vector::InsertOp op) {
        checkPosition(b, op.getMixedPosition(), op.getDestVectorType());
      })
      .Case([&](memref::CastOp op) { checkLayout(b, op); })
      .Case([&](memref::ViewOp op) { checkView(b, op); });
  return success();
}
