//===- LoopResiduals.cpp - What a loop saves for its reversal -------------===//
//
// Each residual goes on a stack: a tensor with one more axis, for the trip,
// that the forward loop carries. Stacks are ordinary values, so the result can
// be differentiated again.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Loops/Iteration.h"
#include "Autodiff/Loops/Loops.h"
#include "topos/Autodiff/Models.h"
#include "topos/Autodiff/Residuals.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <algorithm>
#include <optional>
#include <utility>

using namespace mlir;
using namespace topos;

bool topos::canSave(Type type) {
  if (isa<DifferentiableTypeInterface>(type) && !isa<TensorType>(type))
    return TensorType::isValidElementType(type);
  return isa<RankedTensorType, FloatType, IntegerType, IndexType, VectorType,
             ComplexType>(type);
}

bool topos::mustRecompute(Operation *op) {
  return !llvm::all_of(op->getResultTypes(), canSave) &&
         getEffectsRecursively(op).has_value() && !usesMemory(op) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>);
}

LogicalResult topos::checkCanSave(Operation *op, ValueRange residuals) {
  for (Value residual : residuals) {
    if (canSave(residual.getType()))
      continue;
    InFlightDiagnostic error = emitError(op->getLoc())
                               << "cannot differentiate '" << op->getName()
                               << "': a value of type " << residual.getType()
                               << " would have to be saved in a tensor";
    error.attachNote(residual.getLoc()) << "a derivative rule reads this value";
    return error;
  }
  return success();
}

static bool usesOnly(Operation *op, function_ref<bool(Value)> isAllowed) {
  return !usesAny(op, [&](Value value) {
    return !op->isAncestor(value.getParentBlock()->getParentOp()) &&
           !isAllowed(value);
  });
}

/// Returns the ops that give the same results on every trip.
static DenseSet<Operation *> findInvariants(scf::ForOp loop) {
  DenseSet<Operation *> invariants;
  auto isInvariant = [&](Value value) {
    return loop.isDefinedOutsideOfLoop(value) ||
           invariants.contains(value.getDefiningOp());
  };
  for (Operation &op : loop.getBody()->without_terminator())
    if (!isa<LoopLikeOpInterface>(op) && isMemoryEffectFree(&op) &&
        usesOnly(&op, isInvariant))
      invariants.insert(&op);
  return invariants;
}

/// The number of trips, or a constant above it where one is in plain sight.
static OpFoldResult getCapacity(scf::ForOp loop, const Trips &trips) {
  std::optional<int64_t> most = getConstantIntValue(trips.getCount());
  if (auto min = loop.getUpperBound().getDefiningOp<arith::MinSIOp>();
      min && !most && !loop.getUnsignedCmp() &&
      isZeroInteger(loop.getLowerBound()))
    most = getConstantIntValue(min.getRhs());
  if (!most)
    return trips.getCount();
  return Builder(loop).getIndexAttr(std::max<int64_t>(*most, 1));
}

//===----------------------------------------------------------------------===//
// Dynamic extents
//===----------------------------------------------------------------------===//

/// An axis of a tensor, or else an index.
using Extent = std::pair<Value, int64_t>;

/// Appends extents of which `extent` is always one. Returns false if unknown.
static bool traceExtent(Extent extent, SmallVectorImpl<Extent> &origins) {
  auto [value, axis] = extent;
  auto follow = [&, axis = axis](ValueRange values) {
    for (Value origin : values)
      origins.emplace_back(origin, axis);
    return true;
  };
  Operation *op = value.getParentBlock()->getParentOp();
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<scf::ForOp>(op);
    return loop && argument != loop.getInductionVar() &&
           follow({loop.getTiedLoopInit(argument)->get(),
                   loop.getTiedLoopYieldedValue(argument)->get()});
  }

  auto result = cast<OpResult>(value);
  unsigned position = result.getResultNumber();
  op = result.getOwner();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return follow(loop.getRegionIterArg(position));
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return follow({branch.thenYield().getOperand(position),
                   branch.elseYield().getOperand(position)});
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && dim.getConstantIndex()) {
    int64_t asked = dim.getConstantIndex().value_or(0);
    origins.emplace_back(dim.getSource(), asked);
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    return type && asked >= 0 && asked < type.getRank();
  }
  if (!isa<TensorType>(value.getType()))
    return isa<arith::MaxSIOp, arith::MinSIOp>(op) && follow(op->getOperands());
  if (auto empty = dyn_cast<tensor::EmptyOp>(op))
    return follow(empty.getDynamicSize(axis));
  if (auto splat = dyn_cast<tensor::SplatOp>(op))
    return follow(
        splat.getDynamicSizes()[splat.getType().getDynamicDimIndex(axis)]);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return follow(slice.getSizes()[slice.getType().getDynamicDimIndex(axis)]);
  if (auto passing = dyn_cast<DestinationStyleOpInterface>(op))
    return follow(passing.getTiedOpOperand(result)->get());
  if (op->hasTrait<OpTrait::Elementwise>())
    return follow(op->getOperands().back());
  return false;
}

/// Builds a bound on `extent` from what is known before `loop`, if it can.
static Value boundFromOutside(scf::ForOp loop, Value extent,
                              OpBuilder &builder) {
  SmallVector<Extent> worklist = {{extent, 0}}, outer;
  DenseSet<Extent> seen;
  int64_t constant = 0;
  while (!worklist.empty()) {
    auto [value, axis] = worklist.pop_back_val();
    if (!seen.insert({value, axis}).second)
      continue;
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (type && !type.isDynamicDim(axis))
      constant = std::max(constant, type.getDimSize(axis));
    else if (std::optional<int64_t> known = getConstantIntValue(value))
      constant = std::max(constant, *known);
    else if (loop.isDefinedOutsideOfLoop(value))
      outer.emplace_back(value, axis);
    else if (!traceExtent({value, axis}, worklist))
      return nullptr;
  }

  Location loc = loop.getLoc();
  Value bound = arith::ConstantIndexOp::create(builder, loc, constant);
  for (auto [value, axis] : outer)
    bound = arith::MaxSIOp::create(
        builder, loc, bound,
        value.getType().isIndex()
            ? value
            : tensor::DimOp::create(builder, loc, value, axis));
  return bound;
}

/// Finds the largest of each of `extents` by running a copy of `loop`.
static ValueRange measure(scf::ForOp loop, ValueRange extents,
                          OpBuilder &builder) {
  Location loc = loop.getLoc();
  SmallVector<Value> zeros(extents.size(),
                           arith::ConstantIndexOp::create(builder, loc, 0));
  IRMapping mapping;
  auto copy = cast<scf::ForOp>(builder.clone(*loop, mapping));
  IRRewriter rewriter(builder);
  auto keepLargest = [&](OpBuilder &inner, Location,
                         ArrayRef<BlockArgument> largest) {
    SmallVector<Value> next;
    for (auto [held, extent] : llvm::zip_equal(largest, extents))
      next.push_back(arith::MaxSIOp::create(inner, loc, held,
                                            mapping.lookupOrDefault(extent)));
    return next;
  };
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): scf.for cannot fail.
  Operation *measuring = *copy.replaceWithAdditionalYields(
      rewriter, zeros, /*replaceInitOperandUsesInLoop=*/false, keepLargest);
  return measuring->getResults().take_back(extents.size());
}

/// Whether `op` may run where it would not have. Upstream calls some ops pure
/// that fail on an index out of range or a divisor of 0.
static bool canSpeculate(Operation *op) {
  return isPure(op) && op->getNumRegions() == 0 &&
         !isa<tensor::ExtractOp, arith::RemSIOp, arith::RemUIOp,
              arith::FloorDivSIOp>(op);
}

/// Builds before `loop` a bound on each of `extents`, which its body defines.
static FailureOr<DenseMap<Value, Value>> boundExtents(scf::ForOp loop,
                                                      ValueRange extents) {
  if (extents.empty())
    return DenseMap<Value, Value>();
  for (Operation &op : llvm::make_early_inc_range(*loop.getBody()))
    if (op.getNumResults() == 1 && op.getResult(0).getType().isIntOrIndex() &&
        !llvm::is_contained(extents, op.getResult(0)) && canSpeculate(&op) &&
        usesOnly(&op, [&](Value v) { return loop.isDefinedOutsideOfLoop(v); }))
      op.moveBefore(loop);

  OpBuilder builder(loop);
  DenseMap<Value, Value> bounds;
  SmallVector<Value> unknown;
  for (Value extent : extents) {
    if (Value bound = boundFromOutside(loop, extent, builder))
      bounds[extent] = bound;
    else
      unknown.push_back(extent);
  }
  if (unknown.empty())
    return bounds;
  if (usesMemory(loop))
    return emitError(loop.getLoc())
           << "cannot differentiate 'scf.for': it uses memrefs, and saves "
              "tensors whose extents change from trip to trip";
  for (auto [extent, bound] :
       llvm::zip_equal(unknown, measure(loop, unknown, builder)))
    bounds[extent] = bound;
  return bounds;
}

//===----------------------------------------------------------------------===//
// Stacks
//===----------------------------------------------------------------------===//

namespace {
/// A value of the body, and how it lies in its stack.
struct Residual {
  Value value;
  SmallVector<OpFoldResult> extents;

  struct Slot {
    SmallVector<OpFoldResult> offsets, sizes, strides;
  };
  Slot getSlot(Builder &builder, Value number, const IRMapping &fetched) const {
    size_t rank = extents.size() + 1;
    Slot slot{{rank, builder.getIndexAttr(0)},
              {builder.getIndexAttr(1)},
              {rank, builder.getIndexAttr(1)}};
    slot.offsets[0] = number;
    for (OpFoldResult extent : extents) {
      auto dynamic = dyn_cast<Value>(extent);
      slot.sizes.push_back(dynamic ? fetched.lookupOrDefault(dynamic) : extent);
    }
    return slot;
  }

  Value push(OpBuilder &builder, Value stack, Value number) const {
    if (!isa<TensorType>(value.getType()))
      return tensor::InsertOp::create(builder, value.getLoc(), value, stack,
                                      number);
    Slot slot = getSlot(builder, number, {});
    return tensor::InsertSliceOp::create(builder, value.getLoc(), value, stack,
                                         slot.offsets, slot.sizes,
                                         slot.strides);
  }

  Value fetch(OpBuilder &builder, Value stack, Value number,
              const IRMapping &fetched) const {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      return tensor::ExtractOp::create(builder, value.getLoc(), stack, number);
    Slot slot = getSlot(builder, number, fetched);
    return tensor::ExtractSliceOp::create(builder, value.getLoc(), type, stack,
                                          slot.offsets, slot.sizes,
                                          slot.strides);
  }

  Value createStack(OpBuilder &builder, OpFoldResult capacity,
                    const DenseMap<Value, Value> &bounds) const {
    SmallVector<OpFoldResult> shape = {capacity};
    for (OpFoldResult extent : extents) {
      auto dynamic = dyn_cast<Value>(extent);
      shape.push_back(dynamic ? bounds.at(dynamic) : extent);
    }
    Type type = value.getType();
    return tensor::EmptyOp::create(
        builder, value.getLoc(), shape,
        isa<TensorType>(type) ? getElementTypeOrSelf(type) : type);
  }
};
} // namespace

LogicalResult topos::saveResiduals(scf::ForOp forward, const Trips &trips,
                                   scf::ForOp backward, Value number,
                                   ReverseSweep &sweep) {
  Block &body = *forward.getBody(), &reversal = *backward.getBody();
  Value variable = forward.getInductionVar();
  DenseSet<Operation *> invariants = findInvariants(forward);
  SmallVector<Value> values =
      findResiduals(body, reversal, variable, [&](Operation *op) {
        return invariants.contains(op) || mustRecompute(op);
      });
  if (failed(checkCanSave(forward, values)))
    return failure();

  // A tensor's dynamic extents are saved too, and are fetched before it.
  OpBuilder builder(body.getTerminator());
  SmallVector<Residual> residuals;
  SmallVector<Value> dynamicExtents;
  for (Value value : values) {
    SmallVector<OpFoldResult> extents =
        createExtents(builder, value.getLoc(), value);
    for (OpFoldResult extent : extents) {
      if (auto dynamic = dyn_cast<Value>(extent)) {
        residuals.push_back({dynamic, {}});
        dynamicExtents.push_back(dynamic);
      }
    }
    residuals.push_back({value, extents});
  }
  FailureOr<DenseMap<Value, Value>> bounds =
      boundExtents(forward, dynamicExtents);
  if (failed(bounds))
    return failure();

  SmallVector<Value> stacks;
  if (!residuals.empty()) {
    Value trip = trips.toNumber(builder, variable);
    OpBuilder before(forward);
    OpFoldResult capacity = getCapacity(forward, trips);
    for (const Residual &residual : residuals) {
      stacks.push_back(residual.createStack(before, capacity, *bounds));
      Value carried =
          body.addArgument(stacks.back().getType(), forward.getLoc());
      Operation *yield = body.getTerminator();
      yield->insertOperands(yield->getNumOperands(),
                            residual.push(builder, carried, trip));
    }
    Operation *saving =
        sweep.extendOp(forward, stacks, ValueRange(stacks).getTypes());
    stacks = saving->getResults().take_back(stacks.size());
  }

  number.getDefiningOp()->moveBefore(&reversal.front());
  builder.setInsertionPointAfterValue(number);
  if (llvm::any_of(variable.getUsers(),
                   [&](Operation *user) { return backward->isAncestor(user); }))
    replaceUsesIn(reversal, variable, trips.toValue(builder, number));
  IRMapping fetched;
  for (auto [residual, stack] : llvm::zip_equal(residuals, stacks)) {
    fetched.map(residual.value,
                residual.fetch(builder, stack, number, fetched));
    replaceUsesIn(reversal, residual.value, fetched.lookup(residual.value));
  }
  return success();
}
