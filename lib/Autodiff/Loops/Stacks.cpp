//===- Stacks.cpp - Tensors that hold a value per trip --------------------===//

#include "Autodiff/Loops/Stacks.h"

#include "Autodiff/Loops/Carries.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Iteration.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

using namespace mlir;
using namespace topos;

/// The first size of a stack of scalars, which spares a short loop all growth.
constexpr int64_t kFirstScalarRows = 32;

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
  if (auto carry = dyn_cast<BlockArgument>(value)) {
    if (Value initial = getInitialValue(carry))
      follow(initial);
    Value handed = getHandedValue(carry);
    return handed && follow(handed);
  }

  auto result = cast<OpResult>(value);
  Operation *op = result.getOwner();
  if (SmallVector<Value> sources = getSources(result); !sources.empty())
    return follow(sources);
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

/// Whether `op` may run where it would not have. Upstream calls some ops pure
/// that fail on an index out of range or a divisor of 0.
static bool canSpeculate(Operation *op) {
  return isPure(op) && op->getNumRegions() == 0 &&
         !isa<tensor::ExtractOp, arith::RemSIOp, arith::RemUIOp,
              arith::FloorDivSIOp>(op);
}

/// Moves before `loop` the integer arithmetic that no trip changes.
static void hoistIntegers(LoopLikeOpInterface loop) {
  auto isOutside = [&](Value v) { return loop.isDefinedOutsideOfLoop(v); };
  for (Region &region : loop->getRegions())
    for (Operation &op : llvm::make_early_inc_range(region.front()))
      if (op.getNumResults() == 1 && op.getResult(0).getType().isIntOrIndex() &&
          canSpeculate(&op) && llvm::all_of(op.getOperands(), isOutside))
        op.moveBefore(loop);
}

Stacks::Axis Stacks::findBound(LoopLikeOpInterface loop, Value tensor,
                               int64_t axis) {
  SmallVector<Extent> worklist = {{tensor, axis}}, outer;
  DenseSet<Extent> seen;
  SmallVector<int64_t> constants;
  while (!worklist.empty()) {
    auto [value, position] = worklist.pop_back_val();
    if (!seen.insert({value, position}).second)
      continue;
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (type && !type.isDynamicDim(position))
      constants.push_back(type.getDimSize(position));
    else if (std::optional<int64_t> known = getConstantIntValue(value))
      constants.push_back(*known);
    else if (loop.isDefinedOutsideOfLoop(value))
      outer.emplace_back(value, position);
    else if (!traceExtent({value, position}, worklist))
      return {nullptr, /*isFixed=*/false};
  }

  bool isFixed = constants.size() + outer.size() == 1;
  OpBuilder builder(loop);
  Indices index(builder, loop.getLoc());
  constants.push_back(0);
  Value bound = index.constant(*llvm::max_element(constants));
  for (auto [value, position] : outer) {
    if (!value.getType().isIndex())
      value = tensor::DimOp::create(builder, loop.getLoc(), value, position);
    bound = index.max(bound, value, /*isUnsigned=*/false);
  }
  return {bound, isFixed};
}

//===----------------------------------------------------------------------===//
// One stack
//===----------------------------------------------------------------------===//

namespace {
/// A part of a stack: some rows from `start` on, and the first entries of each.
struct Rows {
  Rows(OpBuilder &builder, Value stack, OpFoldResult start,
       ArrayRef<OpFoldResult> extents)
      : offsets{start}, sizes(extents) {
    auto type = cast<RankedTensorType>(stack.getType());
    if (sizes.size() < type.getShape().size())
      sizes.insert(sizes.begin(), builder.getIndexAttr(1));
    strides.assign(sizes.size(), builder.getIndexAttr(1));
    // The verifier refuses a literal offset into an empty axis.
    for (int64_t extent : type.getShape().drop_front())
      offsets.push_back(
          extent == 0
              ? OpFoldResult(Indices(builder, stack.getLoc()).constant(0))
              : builder.getIndexAttr(0));
  }

  SmallVector<OpFoldResult> offsets, sizes, strides;
};
} // namespace

/// Returns `stack` with `value` in row `start`, or from there on if the two
/// have the same rank.
static Value write(OpBuilder &builder, Value stack, OpFoldResult start,
                   Value value, ArrayRef<OpFoldResult> extents = {}) {
  Location loc = stack.getLoc();
  if (!isa<TensorType>(value.getType()))
    return tensor::InsertOp::create(builder, loc, value, stack,
                                    cast<Value>(start));
  Rows rows(builder, stack, start, extents);
  return tensor::InsertSliceOp::create(builder, loc, value, stack, rows.offsets,
                                       rows.sizes, rows.strides);
}

static Value read(OpBuilder &builder, Value stack, OpFoldResult start,
                  Type type, ArrayRef<OpFoldResult> extents = {}) {
  Location loc = stack.getLoc();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return tensor::ExtractOp::create(builder, loc, stack, cast<Value>(start));
  Rows rows(builder, stack, start, extents);
  return tensor::ExtractSliceOp::create(builder, loc, tensor, stack,
                                        rows.offsets, rows.sizes, rows.strides);
}

static Value takeFirstRows(OpBuilder &builder, Value stack, Value count) {
  SmallVector<OpFoldResult> extents =
      createExtents(builder, stack.getLoc(), stack);
  extents.front() = count;
  return read(builder, stack, builder.getIndexAttr(0), stack.getType(),
              extents);
}

/// Returns `stack`, or a larger copy if an extent is below what is `needed` of
/// it. Null stands for one that is sure to suffice.
static Value makeRoom(OpBuilder &builder, Value stack, ArrayRef<Value> needed) {
  if (llvm::all_of(needed, std::logical_not<>()))
    return stack;
  Location loc = stack.getLoc();
  SmallVector<OpFoldResult> extents = createExtents(builder, loc, stack);
  SmallVector<Value> isShort(needed.size());
  Value isFull;
  for (auto [need, extent, lacks] : llvm::zip_equal(needed, extents, isShort)) {
    if (!need)
      continue;
    lacks = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sgt, need,
                                  cast<Value>(extent));
    isFull = isFull ? arith::OrIOp::create(builder, loc, isFull, lacks) : lacks;
  }

  auto grow = [&](OpBuilder &inner, Location) {
    Indices index(inner, loc);
    SmallVector<OpFoldResult> larger = extents;
    for (auto [need, extent, lacks] :
         llvm::zip_equal(needed, larger, isShort)) {
      if (!need)
        continue;
      Value doubled =
          index.max(index.add(extent, extent), need, /*isUnsigned=*/false);
      extent = lacks == isFull
                   ? doubled
                   : arith::SelectOp::create(inner, loc, lacks, doubled,
                                             cast<Value>(extent));
    }
    Value room = tensor::EmptyOp::create(inner, loc, larger,
                                         getElementTypeOrSelf(stack));
    scf::YieldOp::create(
        inner, loc, write(inner, room, inner.getIndexAttr(0), stack, extents));
  };
  auto keep = [&](OpBuilder &inner, Location) {
    scf::YieldOp::create(inner, loc, stack);
  };
  return scf::IfOp::create(builder, loc, isFull, grow, keep).getResult(0);
}

//===----------------------------------------------------------------------===//
// The stacks of a loop
//===----------------------------------------------------------------------===//

Stacks::Stacks(LoopLikeOpInterface loop, ValueRange values,
               OpFoldResult capacity)
    : capacity(capacity) {
  auto isDynamic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !tensor.hasStaticShape();
  };
  if (llvm::any_of(values.getTypes(), isDynamic))
    hoistIntegers(loop);
  for (Value value : values) {
    Layout layout{value.getType(), value.getLoc(), {}};
    if (auto type = dyn_cast<RankedTensorType>(value.getType()))
      for (auto [axis, extent] : llvm::enumerate(type.getShape()))
        layout.axes.push_back(
            type.isDynamicDim(axis)
                ? findBound(loop, value, static_cast<int64_t>(axis))
                : Axis{Builder(loop).getIndexAttr(extent), /*isFixed=*/true});
    layouts.push_back(std::move(layout));
  }
}

Stacks::Values Stacks::create(OpBuilder &builder) const {
  Values stacks;
  for (const Layout &layout : layouts) {
    Indices index(builder, layout.loc);
    auto getRows = [&](int64_t first) {
      return capacity ? capacity : index.constant(first);
    };
    auto add = [&](ArrayRef<OpFoldResult> shape, Type element) {
      stacks.push_back(
          tensor::EmptyOp::create(builder, layout.loc, shape, element));
    };

    bool isTensor = isa<TensorType>(layout.type);
    SmallVector<OpFoldResult> shape;
    if (!layout.isRagged())
      shape.push_back(getRows(isTensor ? 1 : kFirstScalarRows));
    for (const Axis &axis : layout.axes)
      shape.push_back(axis.bound ? axis.bound : index.constant(0));
    add(shape, isTensor ? getElementTypeOrSelf(layout.type) : layout.type);

    if (layout.isRagged()) {
      // Each value ends where the next starts, so there is one start more.
      Value zero = index.constant(0);
      add({index.add(getRows(kFirstScalarRows), builder.getIndexAttr(1))},
          zero.getType());
      stacks.back() = write(builder, stacks.back(), zero, zero);
    }
    for (const Axis &axis : llvm::drop_begin(layout.axes, layout.isRagged()))
      if (!axis.isFixed)
        add(getRows(kFirstScalarRows), builder.getIndexType());
  }
  return stacks;
}

Stacks::Values Stacks::push(OpBuilder &builder, ValueRange stacks, Value number,
                            ValueRange values) const {
  Values pushed(stacks);
  Value *stack = pushed.begin();
  for (auto [layout, value] : llvm::zip_equal(layouts, values)) {
    Indices index(builder, layout.loc);
    auto getRowsUpTo = [&](Value row) {
      return capacity ? Value() : index.add(row, builder.getIndexAttr(1));
    };
    auto pushIndex = [&](Value row, Value entry) {
      Value room = makeRoom(builder, *stack, getRowsUpTo(row));
      *stack++ = write(builder, room, row, entry);
    };

    Value &entries = *stack++;
    SmallVector<OpFoldResult> extents =
        createExtents(builder, layout.loc, value);
    Value start = number;
    SmallVector<Value> needed;
    if (layout.isRagged()) {
      start = read(builder, *stack, number, number.getType());
      needed.push_back(index.add(start, extents.front()));
      pushIndex(index.add(number, builder.getIndexAttr(1)), needed.front());
    } else {
      needed.push_back(getRowsUpTo(number));
    }
    for (auto [axis, extent] : llvm::drop_begin(
             llvm::zip_equal(layout.axes, extents), layout.isRagged())) {
      needed.push_back(axis.bound ? Value() : cast<Value>(extent));
      if (!axis.isFixed)
        pushIndex(number, cast<Value>(extent));
    }
    entries = write(builder, makeRoom(builder, entries, needed), start, value,
                    extents);
  }
  return pushed;
}

Stacks::Values Stacks::trim(OpBuilder &builder, ValueRange stacks,
                            Value count) const {
  Values trimmed(stacks);
  Value *stack = trimmed.begin();
  auto trimNext = [&](Value rows, bool hasGrown) {
    if (hasGrown)
      *stack = takeFirstRows(builder, *stack, rows);
    ++stack;
  };
  for (const Layout &layout : layouts) {
    if (layout.isRagged()) {
      trimNext(read(builder, stack[1], count, count.getType()), true);
      trimNext(Indices(builder, layout.loc).add(count, builder.getIndexAttr(1)),
               !capacity);
    } else {
      trimNext(count, !capacity);
    }
    for (const Axis &axis : llvm::drop_begin(layout.axes, layout.isRagged()))
      if (!axis.isFixed)
        trimNext(count, !capacity);
  }
  return trimmed;
}

Stacks::Values Stacks::fetch(OpBuilder &builder, ValueRange stacks,
                             Value number) const {
  Values values;
  ValueRange::iterator stack = stacks.begin();
  for (const Layout &layout : layouts) {
    Indices index(builder, layout.loc);
    Value entries = *stack++, start = number;
    SmallVector<OpFoldResult> extents;
    if (layout.isRagged()) {
      start = read(builder, *stack, number, number.getType());
      Value next = index.add(number, builder.getIndexAttr(1));
      extents.push_back(
          index.sub(read(builder, *stack++, next, number.getType()), start));
    }
    for (const Axis &axis : llvm::drop_begin(layout.axes, layout.isRagged()))
      extents.push_back(
          axis.isFixed ? axis.bound
                       : read(builder, *stack++, number, number.getType()));
    values.push_back(read(builder, entries, start, layout.type, extents));
  }
  return values;
}
