//===- Stacks.cpp - Tensors that hold a value per trip --------------------===//

#include "Autodiff/Loops/Stacks.h"

#include "Autodiff/Loops/Carries.h"
#include "Autodiff/Loops/Indices.h"
#include "Autodiff/Loops/Iteration.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <algorithm>
#include <optional>
#include <utility>

using namespace mlir;
using namespace topos;

/// The first sizes of a stack that grows. Growth would dominate a short loop of
/// scalars, whereas a row of a tensor may be large.
constexpr int64_t kFirstScalarRows = 32, kFirstTensorRows = 4;

//===----------------------------------------------------------------------===//
// Dynamic extents
//===----------------------------------------------------------------------===//

/// An axis of a tensor, or else an index.
using Origin = std::pair<Value, int64_t>;

/// Appends extents of which `extent` is always one. Returns false if unknown.
static bool traceExtent(Origin extent, SmallVectorImpl<Origin> &origins) {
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
  if (auto *known =
          dyn_cast_if_present<ExtentDialectInterface>(op->getDialect())) {
    std::optional<Extent> origin = known->findOrigin(result, axis);
    if (origin && origin->shaped)
      origins.emplace_back(origin->shaped, origin->axis);
    else if (!origin || !isa<Value>(origin->size))
      return false;
    else
      follow(cast<Value>(origin->size));
    return true;
  }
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
  SmallVector<Origin> worklist = {{tensor, axis}};
  SmallVector<Extent> outer;
  bool mayBeNegative = false;
  auto addOuter = [&](Value value, int64_t position) {
    bool isIndex = value.getType().isIndex();
    Extent extent = isIndex ? Extent::of(value) : Extent::of(value, position);
    mayBeNegative |= isIndex && !extent.shaped;
    if (!llvm::is_contained(outer, extent))
      outer.push_back(extent);
  };
  DenseSet<Origin> seen;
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
      addOuter(value, position);
    else if (!traceExtent({value, position}, worklist))
      return {nullptr, /*isFixed=*/false};
  }

  bool isFixed = constants.size() + outer.size() == 1;
  OpBuilder builder(loop);
  Indices index(builder, loop.getLoc());
  auto materialize = [&](const Extent &extent) {
    return index.get(extent.materialize(builder, loop.getLoc()));
  };
  // Later passes can then tell that the rows have the value's own extent.
  if (isFixed && constants.empty() && !mayBeNegative)
    return {materialize(outer.front()), isFixed};
  constants.push_back(0);
  Value bound = index.constant(*llvm::max_element(constants));
  for (const Extent &extent : outer)
    bound = index.max(bound, materialize(extent), /*isUnsigned=*/false);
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

/// Returns `stack`, or a larger copy if it has fewer than `rows`.
static Value makeRoom(OpBuilder &builder, Value stack, Value rows) {
  Location loc = stack.getLoc();
  SmallVector<OpFoldResult> extents = createExtents(builder, loc, stack);
  Value held = cast<Value>(extents.front());
  auto grow = [&](OpBuilder &inner, Location) {
    Indices index(inner, loc);
    SmallVector<OpFoldResult> larger = extents;
    larger.front() =
        index.max(index.add(held, held), rows, /*isUnsigned=*/false);
    Value room = tensor::EmptyOp::create(inner, loc, larger,
                                         getElementTypeOrSelf(stack));
    scf::YieldOp::create(
        inner, loc, write(inner, room, inner.getIndexAttr(0), stack, extents));
  };
  auto keep = [&](OpBuilder &inner, Location) {
    scf::YieldOp::create(inner, loc, stack);
  };
  Value isFull = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sgt,
                                       rows, held);
  return scf::IfOp::create(builder, loc, isFull, grow, keep).getResult(0);
}

/// The type of a tensor of `type` whose first `rank` axes are joined.
static RankedTensorType getJoinedType(Type type, unsigned rank) {
  auto tensor = cast<RankedTensorType>(type);
  SmallVector<int64_t> shape = {ShapedType::kDynamic};
  llvm::append_range(shape, tensor.getShape().drop_front(rank));
  return RankedTensorType::get(shape, tensor.getElementType());
}

static Value reshape(OpBuilder &builder, Value tensor, Type type,
                     ArrayRef<OpFoldResult> extents) {
  Location loc = tensor.getLoc();
  Value shape = tensor::FromElementsOp::create(
      builder, loc, getValueOrCreateConstantIndexOp(builder, loc, extents));
  return tensor::ReshapeOp::create(builder, loc, type, tensor, shape);
}

//===----------------------------------------------------------------------===//
// The stacks of a loop
//===----------------------------------------------------------------------===//

unsigned Stacks::Layout::countSavedExtents() const {
  return llvm::count_if(llvm::seq<unsigned>(axes.size()),
                        [&](unsigned axis) { return savesExtent(axis); });
}

Stacks::Stacks(LoopLikeOpInterface loop, ValueRange values,
               OpFoldResult capacity)
    : numValues(values.size()), capacity(capacity) {
  auto isDynamic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !tensor.hasStaticShape();
  };
  if (llvm::any_of(values.getTypes(), isDynamic))
    hoistIntegers(loop);
  bool sharesRows = !capacity || isa<Value>(capacity);
  DenseMap<Type, size_t> shared;
  for (auto [position, value] : llvm::enumerate(values)) {
    if (sharesRows && value.getType().isIntOrIndexOrFloat()) {
      auto [entry, isNew] = shared.try_emplace(value.getType(), layouts.size());
      if (!isNew) {
        layouts[entry->second].positions.push_back(position);
        continue;
      }
    }
    Layout layout{
        value.getType(), value.getLoc(), {static_cast<unsigned>(position)}, {}};
    if (auto type = dyn_cast<RankedTensorType>(value.getType()))
      for (auto [axis, extent] : llvm::enumerate(type.getShape()))
        layout.axes.push_back(
            type.isDynamicDim(axis)
                ? findBound(loop, value, static_cast<int64_t>(axis))
                : Axis{Builder(loop).getIndexAttr(extent), /*isFixed=*/true});
    for (auto [number, axis] : llvm::enumerate(layout.axes))
      if (!axis.bound)
        layout.raggedRank = number + 1;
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
    SmallVector<OpFoldResult> shape = {
        layout.raggedRank != 0
            ? index.constant(0)
            : getRows(isTensor ? kFirstTensorRows : kFirstScalarRows)};
    for (const Axis &axis : llvm::drop_begin(layout.axes, layout.raggedRank))
      shape.push_back(axis.bound);
    if (layout.hasColumns())
      shape.push_back(
          builder.getIndexAttr(static_cast<int64_t>(layout.positions.size())));
    add(shape, isTensor ? getElementTypeOrSelf(layout.type) : layout.type);

    if (layout.raggedRank != 0) {
      // Each value ends where the next starts, so there is one start more.
      Value zero = index.constant(0);
      add({index.add(getRows(kFirstScalarRows), builder.getIndexAttr(1))},
          zero.getType());
      stacks.back() = write(builder, stacks.back(), zero, zero);
    }
    for (unsigned left = layout.countSavedExtents(); left != 0; --left)
      add(getRows(kFirstScalarRows), builder.getIndexType());
  }
  return stacks;
}

Stacks::Values Stacks::push(OpBuilder &builder, ValueRange stacks, Value number,
                            ValueRange values, bool mayGrow) const {
  Values pushed(stacks);
  Value *next = pushed.begin();
  for (const Layout &layout : layouts) {
    Indices index(builder, layout.loc);
    auto reserve = [&](Value stack, Value row) {
      if (!mayGrow || capacity)
        return stack;
      return makeRoom(builder, stack, index.add(row, builder.getIndexAttr(1)));
    };
    auto pushRow = [&](Value &stack, Value row, Value entry,
                       ArrayRef<OpFoldResult> extents = {}) {
      stack = write(builder, reserve(stack, row), row, entry, extents);
    };

    if (layout.hasColumns()) {
      Value &stack = *next++;
      stack = reserve(stack, number);
      for (auto [column, position] : llvm::enumerate(layout.positions))
        stack = tensor::InsertOp::create(
            builder, layout.loc, values[position], stack,
            ValueRange{number, index.constant(static_cast<int64_t>(column))});
      continue;
    }

    Value value = values[layout.positions.front()];
    SmallVector<OpFoldResult> extents =
        createExtents(builder, layout.loc, value);
    if (unsigned rank = layout.raggedRank) {
      SmallVector<OpFoldResult> joined(llvm::drop_begin(extents, rank - 1));
      for (OpFoldResult extent : ArrayRef(extents).take_front(rank - 1))
        joined.front() = index.mul(joined.front(), extent);
      Value rows = rank == 1
                       ? value
                       : reshape(builder, value,
                                 getJoinedType(layout.type, rank), joined);
      Value &entries = *next++, &starts = *next++;
      Value start = read(builder, starts, number, number.getType());
      Value end = index.add(start, joined.front());
      entries =
          write(builder, makeRoom(builder, entries, end), start, rows, joined);
      pushRow(starts, index.add(number, builder.getIndexAttr(1)), end);
    } else {
      pushRow(*next++, number, value, extents);
    }
    for (auto [axis, extent] : llvm::enumerate(extents))
      if (layout.savesExtent(axis))
        pushRow(*next++, number, cast<Value>(extent));
  }
  return pushed;
}

bool Stacks::isAnyRagged() const {
  return llvm::any_of(
      layouts, [](const Layout &layout) { return layout.raggedRank != 0; });
}

Value Stacks::hasRoom(OpBuilder &builder, ValueRange stacks, Value number) {
  Location loc = number.getLoc();
  Value rows;
  for (Value stack : stacks) {
    Value own = tensor::DimOp::create(builder, loc, stack, 0);
    rows =
        rows ? Indices(builder, loc).min(rows, own, /*isUnsigned=*/false) : own;
  }
  return arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::slt, number,
                               rows);
}

Stacks::Values Stacks::trim(OpBuilder &builder, ValueRange stacks,
                            Value count) const {
  Values trimmed(stacks);
  Value *next = trimmed.begin();
  auto trimRows = [&](Value &stack, Value rows) {
    if (!capacity)
      stack = takeFirstRows(builder, stack, rows);
  };
  for (const Layout &layout : layouts) {
    if (layout.raggedRank != 0) {
      Value &entries = *next++, &starts = *next++;
      entries = takeFirstRows(builder, entries,
                              read(builder, starts, count, count.getType()));
      trimRows(
          starts,
          Indices(builder, layout.loc).add(count, builder.getIndexAttr(1)));
    } else {
      trimRows(*next++, count);
    }
    for (unsigned left = layout.countSavedExtents(); left != 0; --left)
      trimRows(*next++, count);
  }
  return trimmed;
}

Stacks::Values Stacks::fetch(OpBuilder &builder, ValueRange stacks,
                             Value number) const {
  Values values(numValues);
  ValueRange::iterator next = stacks.begin();
  auto readIndex = [&](Value stack, Value row) {
    return read(builder, stack, row, row.getType());
  };
  for (const Layout &layout : layouts) {
    Indices index(builder, layout.loc);
    if (layout.hasColumns()) {
      Value stack = *next++;
      for (auto [column, position] : llvm::enumerate(layout.positions))
        values[position] = tensor::ExtractOp::create(
            builder, layout.loc, stack,
            ValueRange{number, index.constant(static_cast<int64_t>(column))});
      continue;
    }

    Value &value = values[layout.positions.front()];
    unsigned rank = layout.raggedRank;
    Value entries = *next++, starts = rank != 0 ? *next++ : Value();
    SmallVector<OpFoldResult> extents;
    for (auto [position, axis] : llvm::enumerate(layout.axes))
      extents.push_back(layout.savesExtent(position)
                            ? readIndex(*next++, number)
                            : axis.bound);
    if (rank == 0) {
      value = read(builder, entries, number, layout.type, extents);
      continue;
    }

    Value start = readIndex(starts, number);
    Value end = readIndex(starts, index.add(number, builder.getIndexAttr(1)));
    SmallVector<OpFoldResult> joined(llvm::drop_begin(extents, rank - 1));
    joined.front() = index.sub(end, start);
    Type type = rank == 1 ? layout.type : getJoinedType(layout.type, rank);
    Value rows = read(builder, entries, start, type, joined);
    value = rank == 1 ? rows : reshape(builder, rows, layout.type, extents);
  }
  return values;
}
