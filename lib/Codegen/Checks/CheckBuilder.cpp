//===- CheckBuilder.cpp - Builds the run-time checks of one op ------------===//

#include "Codegen/Checks/CheckBuilder.h"

#include "Codegen/IR/KernelOps.h"
#include "Codegen/PassDetail.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Iterators.h"
#include "llvm/Support/CheckedArithmetic.h"

#define DEBUG_TYPE "topos-insert-checks"

ALWAYS_ENABLED_STATISTIC(numInserted, "Checks inserted");
ALWAYS_ENABLED_STATISTIC(numProved, "Checks proved away");

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

constexpr int64_t kLargestIndex = std::numeric_limits<int64_t>::max();

/// The terminator of an `scf.forall` may hold nothing but its insertions.
static Operation *getCheckPosition(Operation *op) {
  return isa<scf::InParallelOp>(op->getParentOp()) ? op->getParentOp() : op;
}

CheckBuilder::CheckBuilder(Operation *op)
    : ImplicitLocOpBuilder(op->getLoc(), getCheckPosition(op)), op(op),
      previous(getCheckPosition(op)->getPrevNode()),
      next(getCheckPosition(op)) {}

CheckBuilder::~CheckBuilder() {
  for (Operation *built = next->getPrevNode(); built != previous;)
    std::exchange(built, built->getPrevNode())
        ->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *part) {
          if (isOpTriviallyDead(part))
            part->erase();
        });
}

Value CheckBuilder::materialize(Number number) {
  return getValueOrCreateConstantIndexOp(*this, getLoc(), number);
}

OpFoldResult CheckBuilder::toIndex(Value integer) {
  if (integer.getType().isIndex())
    return integer;
  return arith::IndexCastOp::create(*this, getIndexType(), integer).getResult();
}

OpFoldResult CheckBuilder::getExtent(Value shaped, int64_t axis) {
  if (cast<ShapedType>(shaped.getType()).hasRank())
    return Extent::of(shaped, axis).materialize(*this, getLoc());
  return Extent{nullptr, shaped, axis}.materialize(*this, getLoc());
}

SmallVector<OpFoldResult> CheckBuilder::getExtents(Value shaped) {
  return llvm::map_to_vector(
      llvm::seq(cast<ShapedType>(shaped.getType()).getRank()),
      [&](int64_t axis) { return getExtent(shaped, axis); });
}

OpFoldResult CheckBuilder::add(Number a, Number b) {
  std::optional<int64_t> x = getConstantIntValue(a), y = getConstantIntValue(b);
  if (x == 0 || y == 0)
    return x == 0 ? b : a;
  if (x && y)
    return number(static_cast<int64_t>(static_cast<uint64_t>(*x) + *y));
  return arith::AddIOp::create(*this, materialize(a), materialize(b))
      .getResult();
}

OpFoldResult CheckBuilder::subtract(Number a, Number b) {
  std::optional<int64_t> x = getConstantIntValue(a), y = getConstantIntValue(b);
  if (x && y)
    return number(static_cast<int64_t>(static_cast<uint64_t>(*x) - *y));
  return arith::SubIOp::create(*this, materialize(a), materialize(b))
      .getResult();
}

OpFoldResult CheckBuilder::multiply(Number a, Number b) {
  std::optional<int64_t> x = getConstantIntValue(a), y = getConstantIntValue(b);
  if (x == 0 || y == 1)
    return a;
  if (y == 0 || x == 1)
    return b;
  if (x && y)
    return number(llvm::checkedMul(*x, *y).value_or(kLargestIndex));

  Value lhs = materialize(a), rhs = materialize(b);
  Value product = arith::MulIOp::create(*this, lhs, rhs);
  if (getRange(product).max != kLargestIndex)
    return product;
  // The product fits if its high half only repeats the sign of the low half.
  Value high = arith::MulSIExtendedOp::create(*this, lhs, rhs).getHigh();
  Value sign = arith::ShRSIOp::create(*this, product, materialize(number(63)));
  Value fits = arith::CmpIOp::create(*this, Predicate::eq, high, sign);
  return arith::SelectOp::create(*this, fits, product,
                                 materialize(number(kLargestIndex)))
      .getResult();
}

OpFoldResult CheckBuilder::multiply(ArrayRef<Number> factors) {
  Number product = number(1);
  for (Number factor : factors)
    product = multiply(product, factor);
  return product;
}

void CheckBuilder::require(Predicate predicate, Number lhs, Number rhs,
                           const Twine &message) {
  if (ranges.proves(predicate, lhs, rhs)) {
    ++numProved;
    return;
  }
  LOG_AT(op) << "cannot rule out that '" << op->getName() << "' " << message;
  ++numInserted;
  Value shown = materialize(lhs);
  cf::AssertOp::create(
      *this, arith::CmpIOp::create(*this, predicate, shown, materialize(rhs)),
      getStringAttr(describeLocation(op->getLoc()) + "'" +
                    op->getName().getStringRef() + "' op " + message));
}

void CheckBuilder::requireIndex(Number index, Value shaped, int64_t axis) {
  // As an unsigned number, a negative index is past any end.
  require(Predicate::ult, index, getExtent(shaped, axis),
          "index {} is outside axis " + Twine(axis));
}

void CheckBuilder::requireIndices(ValueRange indices, Value shaped) {
  for (auto [axis, index] : llvm::enumerate(indices))
    requireIndex(index, shaped, static_cast<int64_t>(axis));
}

void CheckBuilder::requireSize(Number size) {
  require(Predicate::sge, size, number(0), "size {} is negative");
}

void CheckBuilder::requireExtent(Number actual, Number expected, int64_t axis) {
  require(Predicate::eq, actual, expected,
          "extent {} does not fit axis " + Twine(axis) +
              describeMisfit(Extent::of(actual), Extent::of(expected)));
}

void CheckBuilder::requireSameShape(Value actual, Value expected) {
  auto type = dyn_cast<ShapedType>(actual.getType());
  auto wanted = dyn_cast<ShapedType>(expected.getType());
  if (!type || !wanted || !type.hasRank() || !wanted.hasRank() ||
      (type.hasStaticShape() && wanted.hasStaticShape()))
    return;
  for (int64_t axis : llvm::seq(type.getRank()))
    requireExtent(getExtent(actual, axis), getExtent(expected, axis), axis);
}

void CheckBuilder::when(Value condition, function_ref<void()> build) {
  auto branch = scf::IfOp::create(*this, condition);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  build();
}

void CheckBuilder::unlessEmpty(ArrayRef<Number> extents,
                               function_ref<void()> build) {
  if (llvm::any_of(extents, isZeroInteger))
    return;
  Value all;
  for (Number extent : extents) {
    if (ranges.proves(Predicate::ne, extent, number(0)))
      continue;
    Value one = arith::CmpIOp::create(*this, Predicate::ne, materialize(extent),
                                      materialize(number(0)));
    all = all ? arith::AndIOp::create(*this, all, one) : one;
  }
  if (all)
    when(all, build);
  else
    build();
}

void CheckBuilder::forEachPoint(ArrayRef<Number> extents,
                                const llvm::SmallBitVector &varying,
                                function_ref<void(ValueRange)> build) {
  unlessEmpty(extents, [&] {
    InsertionGuard guard(*this);
    Value zero = materialize(number(0)), one = materialize(number(1));
    SmallVector<Value> point(extents.size(), zero);
    for (int axis : varying.set_bits()) {
      auto loop =
          scf::ForOp::create(*this, zero, materialize(extents[axis]), one);
      setInsertionPointToStart(loop.getBody());
      point[axis] = loop.getInductionVar();
    }
    build(point);
  });
}

void CheckBuilder::forEachPoint(ArrayRef<Number> extents,
                                function_ref<void(ValueRange)> build) {
  forEachPoint(extents, llvm::SmallBitVector(extents.size(), true), build);
}
