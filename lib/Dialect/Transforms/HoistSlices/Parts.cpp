//===- Parts.cpp - Parts of tensors, and where they come from -------------===//

#include "Dialect/Transforms/HoistSlices/Parts.h"

#include "Dialect/Transforms/Expr.h"
#include "Dialect/Transforms/Slices.h"
#include "Simplify/Simplify.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <algorithm>

using namespace mlir;
using namespace topos;

/// The product of the extents of `tensor` in [begin, end).
static Volume getVolume(Value tensor, int64_t begin, int64_t end) {
  Volume volume;
  for (int64_t axis : llvm::seq(begin, end))
    volume = volume * Volume(tensor, axis);
  return volume;
}

Part topos::getWhole(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return Part(type ? type.getRank() : 0);
}

bool topos::isWhole(const Part &part) {
  return llvm::all_of(part, [](Stripe stripe) { return stripe.isWhole(); });
}

void topos::cover(Part &part, const Part &other) {
  for (auto [a, b] : llvm::zip_equal(part, other)) {
    int64_t start = std::min(a.start, b.start);
    int64_t end = std::max(a.start + a.length, b.start + b.length);
    a = a.period == b.period && a.repeats == b.repeats
            ? Stripe{a.repeats, a.period, start, end - start}
            : Stripe();
  }
}

RankedTensorType topos::getPartType(Type whole, const Part &part) {
  auto type = cast<RankedTensorType>(whole);
  SmallVector<int64_t> shape(type.getShape());
  for (auto [extent, stripe] : llvm::zip_equal(shape, part))
    if (!stripe.isWhole())
      extent = (stripe.repeats * stripe.length).getEntry();
  return type.clone(shape);
}

Value topos::cut(OpBuilder &b, Location loc, Value value, const Part &held,
                 const Part &wanted) {
  Expr x(b, loc, value);
  for (auto [position, outer, inner] : llvm::enumerate(held, wanted)) {
    Volume period = outer.isWhole() ? inner.period : outer.length;
    if (period == inner.length)
      continue;
    auto axis = static_cast<int64_t>(position);
    int64_t start = inner.start - outer.start;
    if (inner.repeats == 1 && Volume(x, axis) == period) {
      x = x.narrow(axis, start, inner.length);
      continue;
    }
    // The first reshape also checks an extent that is not plainly right.
    Lengths shape = x.getShape(), split = shape;
    split[axis] = period.build(b, loc);
    split.insert(split.begin() + axis, inner.repeats.build(b, loc));
    shape[axis] = split[axis] * inner.length;
    x = x.reshape(split).narrow(axis + 1, start, inner.length).reshape(shape);
  }
  return x;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// Whether topos ops take a tensor of this type, with one more axis too.
static bool canCut(RankedTensorType type) {
  Type element = type.getElementType();
  bool isKnown =
      isa<Float16Type, BFloat16Type, Float32Type, Float64Type, IndexType>(
          element) ||
      (element.isInteger() &&
       llvm::is_contained({1, 8, 16, 32, 64}, element.getIntOrFloatBitWidth()));
  return isKnown && type.getRank() < kMaxRank && !type.getEncoding();
}

static bool isElementwise(Operation *op) {
  return op->hasTrait<trait::Elementwise>() ||
         op->hasTrait<OpTrait::Elementwise>();
}

static bool mayDivideByZero(Operation *op) {
  return isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::DivSIOp,
             arith::DivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
             arith::RemUIOp, math::IPowIOp>(op);
}

bool topos::isPlain(Operation *op) {
  Dialect *dialect = op->getDialect();
  bool isKnown =
      isa_and_present<ToposDialect>(dialect) ||
      (isa_and_present<arith::ArithDialect, math::MathDialect>(dialect) &&
       isElementwise(op) && !mayDivideByZero(op));
  return isKnown && op->getNumResults() == 1 && isMemoryEffectFree(op) &&
         isa<RankedTensorType>(op->getResult(0).getType()) &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           auto tensor = dyn_cast<RankedTensorType>(type);
           return tensor ? canCut(tensor) : !isa<TensorType>(type);
         });
}

namespace {
/// Passes one stripe of an op's result on to the parts of its operands. Each
/// method returns whether it could, and changes nothing otherwise.
struct StripePasser {
  bool pass(Operation *op);

  bool toAll(int64_t operandAxis) {
    for (Part &source : sources)
      if (!source.empty())
        source[operandAxis] = stripe;
    return true;
  }

  /// For an op that makes `made` axes at `at` from `taken` ones.
  bool around(int64_t at, int64_t taken, int64_t made) {
    return axis < at ? toAll(axis)
                     : axis >= at + made && toAll(axis - made + taken);
  }

  bool through(MatmulOp op);
  bool through(NarrowOp op);
  bool through(ReshapeOp op);

  int64_t axis;
  Stripe stripe;
  MutableArrayRef<Part> sources;
};
} // namespace

bool StripePasser::through(MatmulOp op) {
  int64_t operand = axis - (op.getType().getRank() - 2);
  if (operand < 0)
    return toAll(axis);
  // A cut of one side alone would reorder the two terms of the gradient.
  if (op.getLhs() == op.getRhs())
    return false;
  sources[operand][axis] = stripe;
  return true;
}

/// Whether `volume` stays what it is while tensors shrink.
static bool isLasting(const Volume &volume) {
  return llvm::all_of(volume.getFactors(), [](const Extent &extent) {
    Operation *maker = extent.shaped ? extent.shaped.getDefiningOp() : nullptr;
    return !maker || !(isPlain(maker) || isa<func::CallOp>(maker));
  });
}

/// The entries that `op` takes, unless only a run can tell them.
static std::optional<Stripe> findWindow(NarrowOp op) {
  Volume extent(op.getInput(), op.getAxis());
  if (!op.getSizes().empty() || !isLasting(extent) ||
      (extent.isStatic() && extent.getEntry() < op.getStart() + op.getLen()))
    return std::nullopt;
  return Stripe{1, extent, op.getStart(), op.getLen()};
}

bool StripePasser::through(NarrowOp op) {
  std::optional<Stripe> window = findWindow(op);
  if (axis != op.getAxis() || (window && window->isWhole()))
    return toAll(axis);
  if (!window || stripe.period != window->length)
    return false;
  sources[0][axis] = {1, window->period, window->start + stripe.start,
                      stripe.length};
  return true;
}

bool StripePasser::through(ReshapeOp op) {
  Value input = op.getInput();
  // How often the stripe repeats in all, and the distance of its entries.
  Volume repeats = getVolume(op, 0, axis) * stripe.repeats;
  Volume scale = getVolume(op, axis + 1, op.getType().getRank());

  auto rank = static_cast<int64_t>(sources[0].size());
  for (int64_t from : llvm::seq(rank)) {
    Volume stride = getVolume(input, from + 1, rank);
    auto inStrides = [&](const Volume &x) {
      return (x * scale).divide(stride);
    };
    auto period = inStrides(stripe.period), start = inStrides(stripe.start),
         length = inStrides(stripe.length);
    if (!sources[0][from].isWhole() || !period || !start || !length ||
        !start->isStatic() || !length->isStatic())
      continue;
    // An extent need not show its factors, but the volumes are equal.
    std::optional<Volume> count = Volume(input, from).divide(*period);
    if (!count)
      count = repeats.divide(getVolume(input, 0, from));
    if (count && isLasting(*count * *period)) {
      sources[0][from] = {*count, *period, start->getEntry(),
                          length->getEntry()};
      return true;
    }
  }
  return false;
}

bool StripePasser::pass(Operation *op) {
  if (isElementwise(op))
    return toAll(axis);
  return TypeSwitch<Operation *, bool>(op)
      .Case<MatmulOp, NarrowOp, ReshapeOp>([&](auto op) { return through(op); })
      .Case<ArgmaxAlongOp, LogsumexpOp, MaxAlongOp, SumAlongOp>(
          [&](auto op) { return around(op.getAxis(), 1, 0); })
      .Case<ConcatOp, LogSoftmaxOp, PadOp, ReverseOp>(
          [&](auto op) { return around(op.getAxis(), 1, 1); })
      .Case([&](UnfoldOp op) { return around(op.getAxis(), 1, 2); })
      .Case([&](FoldOp op) { return around(op.getAxis(), 2, 1); })
      .Case([&](BroadcastAlongOp op) {
        return axis == op.getAxis() || around(op.getAxis(), 0, 1);
      })
      .Case([&](PermuteOp op) { return toAll(op.getOrder()[axis]); })
      .Default(isa<BroadcastOp>(op));
}

SmallVector<Part> topos::findSources(Operation *op, Part &part) {
  SmallVector<Part> sources =
      llvm::map_to_vector<1>(op->getOperands(), getWhole);
  if (auto narrow = dyn_cast<NarrowOp>(op))
    sources[0][narrow.getAxis()] = findWindow(narrow).value_or(Stripe());
  for (auto [axis, stripe] : llvm::enumerate(part))
    if (!stripe.isWhole() &&
        !StripePasser{static_cast<int64_t>(axis), stripe, sources}.pass(op))
      stripe = Stripe();
  return sources;
}

bool topos::fits(OpResult result, int64_t axis, const Stripe &stripe,
                 const DominanceInfo &dominance) {
  Volume extent(result, axis);
  if (extent.isStatic() && stripe.isStatic())
    return extent == stripe.repeats * stripe.period;
  // A user in another block may be guarded by a test of the extents.
  Operation *op = result.getOwner();
  auto isNear = [&](Operation *user) {
    return user->getBlock() == op->getBlock();
  };
  auto isKnown = [&](const Extent &factor) {
    return dominance.properlyDominates(
        factor.shaped ? factor.shaped : cast<Value>(factor.size), op);
  };
  Volume all = extent * stripe.repeats * stripe.period;
  return llvm::all_of(result.getUsers(), isNear) && isLasting(extent) &&
         llvm::all_of(all.getFactors(), isKnown);
}

void topos::keepChecks(OpResult result, const Part &part) {
  Operation *op = result.getOwner();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto check = [&](arith::CmpIPredicate predicate, const Volume &lhs,
                   const Volume &rhs, const Twine &message) {
    Value left = lhs.build(b, b.getLoc()).materialize(b, b.getLoc());
    Value right = rhs.build(b, b.getLoc()).materialize(b, b.getLoc());
    cf::AssertOp::create(b, arith::CmpIOp::create(b, predicate, left, right),
                         b.getStringAttr(describeLocation(op->getLoc()) + "'" +
                                         op->getName().stripDialect() +
                                         "' op " + message + kRightSide));
  };
  for (auto [axis, stripe] : llvm::enumerate(part)) {
    Volume extent(result, static_cast<int64_t>(axis));
    if (Volume used = stripe.repeats * stripe.period;
        !stripe.isWhole() && extent != used)
      check(arith::CmpIPredicate::eq, extent, used,
            "gives an extent of {} where its user needs ");
  }
  auto narrow = dyn_cast<NarrowOp>(op);
  if (auto window = narrow ? findWindow(narrow) : std::nullopt;
      window && !window->isStatic())
    check(arith::CmpIPredicate::sge, window->period,
          window->start + window->length,
          "has {} entries along its axis, but its window ends at ");
}

/// Gives `op` the sizes for `part`, and returns what is to replace `entries`.
template <typename Op>
static SmallVector<int64_t> resize(Op op, ArrayRef<int64_t> entries,
                                   ArrayRef<Stripe> part) {
  OpBuilder b(op);
  ValueRange sizes = op.getSizes();
  Lengths shape;
  for (auto [entry, stripe] : llvm::zip_equal(entries, part)) {
    Length &extent = shape.emplace_back(entry);
    if (ShapedType::isDynamic(entry)) {
      extent = {b, sizes.front()};
      sizes = sizes.drop_front();
    }
    if (!stripe.isWhole())
      extent = (stripe.repeats * stripe.length).build(b, op.getLoc());
  }
  op.getSizesMutable().assign(getDynamicSizes(shape));
  return getEntries(shape);
}

void topos::shrink(Operation *op, const Part &part, ArrayRef<Part> sources) {
  TypeSwitch<Operation *>(op)
      .Case<BroadcastOp, ReshapeOp>(
          [&](auto op) { op.setShape(resize(op, op.getShape(), part)); })
      .Case([&](BroadcastAlongOp op) {
        op.setExtent(resize(op, op.getExtent(), part[op.getAxis()]).front());
      })
      // It takes all now, but stays: the cotangents of its users add up here.
      .Case([&](NarrowOp op) {
        if (const Stripe &taken = sources[0][op.getAxis()]; !taken.isWhole()) {
          op.setStart(0);
          op.setLen(resize(op, op.getLen(), taken).front());
        }
      });
  Value result = op->getResult(0);
  result.setType(getPartType(result.getType(), part));
}
