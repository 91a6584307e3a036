//===- Ranges.cpp - The values that an integer can take -------------------===//

#include "Codegen/Checks/Ranges.h"

#include "Support/Extents.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Index arithmetic is short, and the recursion is on the stack.
constexpr unsigned kMaxDepth = 24;

bool kernel::mayRunEarly(Operation *op) {
  return isPure(op) || (isa<arith::DivUIOp, arith::RemUIOp>(op) &&
                        Ranges().get(op->getOperand(1)).min >= 1);
}

unsigned kernel::getIntegerWidth(Type type) {
  type = getElementTypeOrSelf(type);
  return type.isIndex() ? IndexType::kInternalStorageBitWidth
                        : type.getIntOrFloatBitWidth();
}

static bool isTracked(Type type) {
  return getElementTypeOrSelf(type).isIntOrIndex() &&
         getIntegerWidth(type) - 1 < 64;
}

//===----------------------------------------------------------------------===//
// Interval arithmetic
//===----------------------------------------------------------------------===//

static Bounds join(Bounds a, Bounds b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}

static Bounds least(Bounds a, Bounds b) {
  return {std::min(a.min, b.min), std::min(a.max, b.max)};
}

static Bounds greatest(Bounds a, Bounds b) {
  return {std::max(a.min, b.min), std::max(a.max, b.max)};
}

/// For a function whose extremes lie at the corners. It gives nothing where it
/// overflows.
template <typename Function>
static Bounds overCorners(Bounds a, Bounds b, Function function) {
  std::optional<Bounds> range;
  for (int64_t x : {a.min, a.max}) {
    for (int64_t y : {b.min, b.max}) {
      std::optional<int64_t> z = function(x, y);
      if (!z)
        return {};
      range = join(range.value_or(Bounds{*z, *z}), {*z, *z});
    }
  }
  return *range;
}

static Bounds add(Bounds a, Bounds b) {
  return overCorners(a, b, llvm::checkedAdd<int64_t>);
}

static Bounds multiply(Bounds a, Bounds b) {
  return overCorners(a, b, llvm::checkedMul<int64_t>);
}

static Bounds divideDown(Bounds a, Bounds b) {
  if (b.min < 1)
    return {};
  return overCorners(a, b, llvm::divideFloorSigned<int64_t, int64_t>);
}

static Bounds divideUp(Bounds a, Bounds b) {
  if (b.min < 1)
    return {};
  return overCorners(a, b, llvm::divideCeilSigned<int64_t, int64_t>);
}

static Bounds modulo(Bounds divisor) {
  return divisor.min < 1 ? Bounds() : Bounds{0, divisor.max - 1};
}

/// The numbers from 0 up to an extent.
static Bounds below(Bounds extent) {
  return {0, std::max<int64_t>(extent.max, 1) - 1};
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

static Bounds ofConstant(Attribute constant) {
  if (auto number = dyn_cast<IntegerAttr>(constant);
      number && isTracked(number.getType()))
    return {number.getValue().getSExtValue(), number.getValue().getSExtValue()};
  auto elements = dyn_cast<DenseIntElementsAttr>(constant);
  if (!elements || elements.empty())
    return {};
  int64_t first = (*elements.begin()).getSExtValue();
  Bounds range{first, first};
  if (!elements.isSplat())
    for (const APInt &element : elements)
      range = join(range, {element.getSExtValue(), element.getSExtValue()});
  return range;
}

static Bounds ofExtent(Ranges &ranges, const Extent &extent) {
  return greatest(extent.size ? ranges.get(extent.size) : Bounds(), {0, 0});
}

/// The extent that `index` counts up to, if it is a loop's counter.
static std::optional<Extent> findEnd(Value index) {
  if (auto loop = index.getDefiningOp<linalg::IndexOp>()) {
    Value operand;
    unsigned axis = 0;
    if (failed(cast<linalg::LinalgOp>(loop->getParentOp())
                   .mapIterationSpaceDimToOperandDim(loop.getDim(), operand,
                                                     axis)))
      return std::nullopt;
    return Extent::of(operand, axis);
  }
  auto argument = dyn_cast<BlockArgument>(index);
  Operation *owner = argument ? argument.getOwner()->getParentOp() : nullptr;
  if (isa_and_present<tensor::GenerateOp, tensor::PadOp>(owner))
    return Extent::of(owner->getResult(0), argument.getArgNumber());
  if (scf::ForOp loop = scf::getForInductionVarOwner(index);
      loop && !loop.getUnsignedCmp())
    return Extent::of(loop.getUpperBound());
  return std::nullopt;
}

Bounds Ranges::ofCounter(OpFoldResult lower, OpFoldResult upper,
                         OpFoldResult step) {
  Bounds first = get(lower), end = get(upper), by = get(step);
  if (end.max <= first.min)
    return {first.min, first.min};
  uint64_t span = static_cast<uint64_t>(end.max - 1) - first.min;
  if (first.min == first.max && by.min == by.max && by.min > 0)
    span -= span % by.min;
  return {first.min, static_cast<int64_t>(first.min + span)};
}

Bounds Ranges::ofArgument(BlockArgument argument) {
  Operation *owner = argument.getOwner()->getParentOp();
  // A conversion that is under way may have taken the block out of its op.
  if (!owner)
    return {};
  if (auto structured = dyn_cast<linalg::LinalgOp>(owner)) {
    OpOperand *operand = structured.getMatchingOpOperand(argument);
    return structured.isDpsInput(operand) ? get(operand->get()) : Bounds();
  }
  if (isa<tensor::GenerateOp, tensor::PadOp>(owner))
    return below(ofExtent(*this, *findEnd(argument)));
  if (auto loop = dyn_cast<scf::ForOp>(owner); loop && loop.getUnsignedCmp())
    if (get(loop.getLowerBound()).min < 0 || get(loop.getUpperBound()).min < 0)
      return {};

  auto loop = dyn_cast<LoopLikeOpInterface>(owner);
  if (!loop)
    return {};
  auto counters = loop.getLoopInductionVars();
  auto lower = loop.getLoopLowerBounds(), upper = loop.getLoopUpperBounds(),
       steps = loop.getLoopSteps();
  if (counters && lower && upper && steps)
    for (auto [counter, from, to, by] :
         llvm::zip(*counters, *lower, *upper, *steps))
      if (counter == argument)
        return ofCounter(from, to, by);
  return {};
}

Bounds Ranges::ofExpression(AffineExpr expression, unsigned numDims,
                            ValueRange operands) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return {constant.getValue(), constant.getValue()};
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return get(operands[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return get(operands[numDims + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expression);
  Bounds a = ofExpression(binary.getLHS(), numDims, operands);
  Bounds b = ofExpression(binary.getRHS(), numDims, operands);
  switch (binary.getKind()) {
  case AffineExprKind::Add:
    return add(a, b);
  case AffineExprKind::Mul:
    return multiply(a, b);
  case AffineExprKind::FloorDiv:
    return divideDown(a, b);
  case AffineExprKind::CeilDiv:
    return divideUp(a, b);
  default:
    return modulo(b);
  }
}

Bounds Ranges::ofResult(Operation *op) {
  using namespace arith;
  auto x = [&](unsigned operand) { return get(op->getOperand(operand)); };
  // Signed and unsigned ops agree on these.
  auto areNatural = [&] { return x(0).min >= 0 && x(1).min >= 0; };
  auto overResults = [&](AffineMap map, Bounds (*combine)(Bounds, Bounds)) {
    std::optional<Bounds> all;
    for (AffineExpr result : map.getResults()) {
      Bounds one = ofExpression(result, map.getNumDims(), op->getOperands());
      all = combine(all.value_or(one), one);
    }
    return all.value_or(Bounds());
  };
  return TypeSwitch<Operation *, Bounds>(op)
      .Case([&](AddIOp) { return add(x(0), x(1)); })
      .Case([&](SubIOp) {
        return overCorners(x(0), x(1), llvm::checkedSub<int64_t>);
      })
      .Case([&](MulIOp) { return multiply(x(0), x(1)); })
      .Case([&](FloorDivSIOp) { return divideDown(x(0), x(1)); })
      .Case<DivSIOp, DivUIOp>([&](auto) {
        return areNatural() ? divideDown(x(0), x(1)) : Bounds();
      })
      .Case<CeilDivSIOp, CeilDivUIOp>(
          [&](auto) { return areNatural() ? divideUp(x(0), x(1)) : Bounds(); })
      .Case([&](RemSIOp) { return areNatural() ? modulo(x(1)) : Bounds(); })
      .Case([&](RemUIOp) { return modulo(x(1)); })
      .Case([&](MinSIOp) { return least(x(0), x(1)); })
      .Case([&](MaxSIOp) { return greatest(x(0), x(1)); })
      .Case<AndIOp, MinUIOp>([&](auto) {
        // Neither exceeds an operand, read as unsigned.
        Bounds a = x(0), b = x(1);
        return a.min < 0 && b.min < 0
                   ? Bounds()
                   : Bounds{0, std::min(a.min < 0 ? b.max : a.max,
                                        b.min < 0 ? a.max : b.max)};
      })
      .Case([&](SelectOp) { return join(x(1), x(2)); })
      .Case<ExtSIOp, IndexCastOp, TruncIOp, tensor::CastOp, tensor::ExtractOp,
            tensor::SplatOp, linalg::FillOp>([&](auto) { return x(0); })
      .Case<ExtUIOp, IndexCastUIOp>([&](auto) {
        unsigned width = getIntegerWidth(op->getOperand(0).getType());
        return x(0).min >= 0 || width >= 64
                   ? x(0)
                   : Bounds{0, static_cast<int64_t>(llvm::maxUIntN(width))};
      })
      .Case<affine::AffineApplyOp, affine::AffineMinOp>(
          [&](auto op) { return overResults(op.getMap(), least); })
      .Case([&](affine::AffineMaxOp op) {
        return overResults(op.getMap(), greatest);
      })
      .Case([&](ShapedDimOpInterface) {
        return ofExtent(*this, Extent::of(op->getResult(0)));
      })
      .Case([&](linalg::IndexOp index) {
        std::optional<Extent> end = findEnd(index);
        return below(end ? ofExtent(*this, *end) : Bounds());
      })
      .Default(Bounds());
}

Bounds Ranges::get(OpFoldResult number) {
  auto value = dyn_cast<Value>(number);
  if (!value)
    return ofConstant(cast<Attribute>(number));
  if (!isTracked(value.getType()))
    return {};
  unsigned width = getIntegerWidth(value.getType());
  Bounds whole{llvm::minIntN(width), llvm::maxIntN(width)};
  if (depth == kMaxDepth)
    return whole;
  if (auto [entry, isNew] = known.try_emplace(value, whole); !isNew)
    return entry->second;

  llvm::SaveAndRestore deeper(depth, depth + 1);
  Bounds range;
  if (Attribute constant; matchPattern(value, m_Constant(&constant)))
    range = ofConstant(constant);
  else if (auto argument = dyn_cast<BlockArgument>(value))
    range = ofArgument(argument);
  else
    range = ofResult(value.getDefiningOp());
  // What does not fit the type has wrapped around.
  bool fits = whole.contains(range.min) && whole.contains(range.max);
  return known[value] = fits ? range : whole;
}

bool Ranges::proves(arith::CmpIPredicate predicate, OpFoldResult lhs,
                    OpFoldResult rhs) {
  Bounds a = get(lhs), b = get(rhs);
  switch (predicate) {
  case arith::CmpIPredicate::eq:
    return (a.min == a.max && b.min == b.max && a.min == b.min) ||
           Extent::of(lhs) == Extent::of(rhs);
  case arith::CmpIPredicate::ne:
    return a.max < b.min || b.max < a.min;
  case arith::CmpIPredicate::sge:
    return a.min >= b.max;
  case arith::CmpIPredicate::sgt:
    return a.min > b.max;
  case arith::CmpIPredicate::ule:
    return a.min >= 0 && a.max <= b.min;
  case arith::CmpIPredicate::ult:
    return a.min >= 0 &&
           (a.max < b.min ||
            (isa<Value>(lhs) && findEnd(cast<Value>(lhs)) == Extent::of(rhs)));
  default:
    return false;
  }
}
