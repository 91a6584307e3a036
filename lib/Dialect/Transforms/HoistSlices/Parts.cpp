//===- Parts.cpp - Parts of tensors, and where they come from -------------===//

#include "Dialect/Transforms/HoistSlices/Parts.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <algorithm>

using namespace mlir;
using namespace topos;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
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
    a = a.period == b.period ? Stripe{a.period, start, end - start} : Stripe();
  }
}

RankedTensorType topos::getPartType(Type whole, const Part &part) {
  auto type = cast<RankedTensorType>(whole);
  SmallVector<int64_t> shape(type.getShape());
  for (auto [extent, stripe] : llvm::zip_equal(shape, part))
    extent = extent / stripe.period * stripe.length;
  return type.clone(shape);
}

Value topos::cut(OpBuilder &b, Location loc, Value value, const Part &held,
                 const Part &wanted) {
  for (auto [axis, outer, inner] : llvm::enumerate(held, wanted)) {
    int64_t period = outer.isWhole() ? inner.period : outer.length;
    int64_t start = inner.start - outer.start;
    if (period == inner.length)
      continue;
    SmallVector<int64_t> shape(getShape(value));
    int64_t repeats = shape[axis] / period;
    if (repeats == 1) {
      value = NarrowOp::create(b, loc, value, axis, start, inner.length);
      continue;
    }
    SmallVector<int64_t> split = shape;
    split[axis] = period;
    split.insert(split.begin() + axis, repeats);
    shape[axis] = repeats * inner.length;
    value = ReshapeOp::create(b, loc, value, split);
    value = NarrowOp::create(b, loc, value, axis + 1, start, inner.length);
    value = ReshapeOp::create(b, loc, value, shape);
  }
  return value;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// Whether topos ops take a static tensor of this type, with one more axis too.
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
         isa<TensorType>(op->getResult(0).getType()) && hasStaticTypes(op) &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           auto tensor = dyn_cast<RankedTensorType>(type);
           return !tensor || canCut(tensor);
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

bool StripePasser::through(NarrowOp op) {
  int64_t extent = getShape(op.getInput())[op.getAxis()];
  if (axis != op.getAxis() || op.getLen() == extent)
    return toAll(axis);
  if (stripe.period != op.getLen())
    return false;
  sources[0][axis] = {extent, op.getStart() + stripe.start, stripe.length};
  return true;
}

bool StripePasser::through(ReshapeOp op) {
  // The same stripe, on row-major positions.
  int64_t scale = computeProduct(getShape(op).drop_front(axis + 1));
  int64_t period = stripe.period * scale, start = stripe.start * scale,
          length = stripe.length * scale;

  ArrayRef<int64_t> shape = getShape(op.getInput());
  SmallVector<int64_t> strides = computeStrides(shape);
  for (auto [source, extent, stride] :
       llvm::zip_equal(sources[0], shape, strides))
    if (source.isWhole() && period % stride == 0 && start % stride == 0 &&
        length % stride == 0 && extent % (period / stride) == 0) {
      source = {period / stride, start / stride, length / stride};
      return true;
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
    sources[0][narrow.getAxis()] = {
        getShape(narrow.getInput())[narrow.getAxis()], narrow.getStart(),
        narrow.getLen()};
  for (auto [axis, stripe] : llvm::enumerate(part))
    if (!stripe.isWhole() &&
        !StripePasser{static_cast<int64_t>(axis), stripe, sources}.pass(op))
      stripe = Stripe();
  return sources;
}

void topos::shrink(Operation *op, const Part &part) {
  Value result = op->getResult(0);
  result.setType(getPartType(result.getType(), part));
  ArrayRef<int64_t> shape = getShape(result);
  TypeSwitch<Operation *>(op)
      .Case<BroadcastOp, ReshapeOp>([&](auto op) { op.setShape(shape); })
      .Case([&](BroadcastAlongOp op) { op.setExtent(shape[op.getAxis()]); })
      // It takes all now, but stays: the cotangents of its users add up here.
      .Case([&](NarrowOp op) {
        op.setStart(0);
        op.setLen(shape[op.getAxis()]);
      });
}
