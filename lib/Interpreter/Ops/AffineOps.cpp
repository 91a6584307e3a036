//===- AffineOps.cpp - Affine maps and the affine ops ---------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Values/Views.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::affine;
using namespace topos;
using namespace topos::interpreter;

//===----------------------------------------------------------------------===//
// Maps
//===----------------------------------------------------------------------===//

static Expected<int64_t> apply(Operation *op, AffineExpr expr,
                               ArrayRef<int64_t> dims,
                               ArrayRef<int64_t> symbols) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dims[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return symbols[symbol.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();

  auto binary = cast<AffineBinaryOpExpr>(expr);
  int64_t a = 0, b = 0;
  if (Error error = apply(op, binary.getLHS(), dims, symbols).moveInto(a))
    return error;
  if (Error error = apply(op, binary.getRHS(), dims, symbols).moveInto(b))
    return error;
  if (expr.getKind() == AffineExprKind::Add)
    return advance(a, 1, b);
  if (expr.getKind() == AffineExprKind::Mul)
    return advance(0, a, b);
  if (Error error = checkPositive(op, "divisor", b))
    return error;
  if (expr.getKind() == AffineExprKind::Mod)
    return llvm::mod(a, b);
  return expr.getKind() == AffineExprKind::FloorDiv
             ? llvm::divideFloorSigned(a, b)
             : llvm::divideCeilSigned(a, b);
}

static Expected<Index> applyAll(Operation *op, ArrayRef<AffineExpr> exprs,
                                unsigned numDims, ArrayRef<int64_t> operands) {
  Index results;
  for (AffineExpr expr : exprs)
    if (Error error = apply(op, expr, operands, operands.drop_front(numDims))
                          .moveInto(results.emplace_back()))
      return error;
  return results;
}

Expected<Index> interpreter::applyMap(Operation *op, AffineMap map,
                                      ArrayRef<int64_t> operands) {
  return applyAll(op, map.getResults(), map.getNumDims(), operands);
}

namespace {
enum class Extreme : uint8_t { Least, Greatest };
} // namespace

/// One of the results of `map`, whose operands lead `x`.
static Expected<int64_t> getExtreme(Operation *op, Extreme extreme,
                                    AffineMap map, ArrayRef<Datum> x) {
  Expected<Index> results =
      applyMap(op, map, getIntegers(x.take_front(map.getNumInputs())));
  if (!results)
    return results.takeError();
  if (results->empty())
    return refuse(op);
  return extreme == Extreme::Least ? *llvm::min_element(*results)
                                   : *llvm::max_element(*results);
}

static Results giveIndex(Expected<int64_t> value) {
  return value ? give(makeIndex(*value)) : value.takeError();
}

//===----------------------------------------------------------------------===//
// Mixed radices
//===----------------------------------------------------------------------===//

/// The first digit has no bound, even if the basis gives one.
static Results delinearize(AffineDelinearizeIndexOp op, ArrayRef<Datum> x) {
  int64_t rest = x.consume_front().getInteger();
  Index basis = resolve(op.getStaticBasis(), x);
  Data digits(op.getNumResults());
  for (auto [digit, radix] : llvm::zip(llvm::reverse(llvm::drop_begin(digits)),
                                       llvm::reverse(basis))) {
    if (Error error = checkPositive(op, "divisor", radix))
      return error;
    digit = makeIndex(llvm::mod(rest, radix));
    rest = llvm::divideFloorSigned(rest, radix);
  }
  digits.front() = makeIndex(rest);
  return digits;
}

static Results linearize(AffineLinearizeIndexOp op, ArrayRef<Datum> x) {
  Index digits = getIntegers(x.take_front(op.getMultiIndex().size()));
  x = x.drop_front(digits.size());
  Index basis = resolve(op.getStaticBasis(), x);
  basis.insert(basis.begin(), digits.size() - basis.size(), 1);
  return give(makeIndex(advance(0, getRowMajorStrides(basis), digits)));
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

/// Appends the bounds that `lowerMap` and `upperMap` give to one loop.
static Error appendBounds(Operation *op, AffineMap lowerMap, AffineMap upperMap,
                          ArrayRef<Datum> x, Index &lower, Index &upper) {
  if (Error error = getExtreme(op, Extreme::Greatest, lowerMap, x)
                        .moveInto(lower.emplace_back()))
    return error;
  return getExtreme(op, Extreme::Least, upperMap,
                    x.drop_front(lowerMap.getNumInputs()))
      .moveInto(upper.emplace_back());
}

static Results runFor(Machine &machine, AffineForOp op, Operands x) {
  Index lower, upper;
  if (Error error = appendBounds(op, op.getLowerBoundMap(),
                                 op.getUpperBoundMap(), x, lower, upper))
    return error;
  Data carries = takeAll(x.take_back(op.getNumResults()));
  auto iterate = [&](Data arguments) {
    arguments.append(takeAll(carries));
    return machine.run(op.getRegion(), std::move(arguments)).moveInto(carries);
  };
  if (Error error = forEachPoint(op, lower, upper, op.getStepAsInt(), iterate))
    return error;
  return carries;
}

static Results runParallel(Machine &machine, AffineParallelOp op, Operands x) {
  Index lower, upper;
  for (unsigned loop : llvm::seq(op.getNumDims()))
    if (Error error = appendBounds(op, op.getLowerBoundMap(loop),
                                   op.getUpperBoundMap(loop), x, lower, upper))
      return error;

  Data totals;
  SmallVector<Formula> combiners;
  OpBuilder builder(op.getContext());
  for (auto [reduction, type] :
       llvm::zip_equal(op.getReductions(), op.getResultTypes())) {
    arith::AtomicRMWKind kind =
        cast<arith::AtomicRMWKindAttr>(reduction).getValue();
    combiners.push_back(getFormula(stringifyEnum(kind), type));
    if (!combiners.back())
      return refuse(op);
    Results identity = readConstant(
        op, arith::getIdentityValueAttr(kind, type, builder, op.getLoc()),
        type);
    if (!identity)
      return identity;
    totals.append(*identity);
  }
  auto iterate = [&](Data counters) {
    Results terms = machine.run(op.getRegion(), std::move(counters));
    if (terms)
      for (auto [total, term, combine] :
           llvm::zip_equal(totals, *terms, combiners))
        total = combine(total.bits, term.bits, term.bits);
    return terms.takeError();
  };
  if (Error error = forEachPoint(op, lower, upper, op.getSteps(), iterate))
    return error;
  return totals;
}

static Results runIf(Machine &machine, AffineIfOp op, ArrayRef<Datum> x) {
  IntegerSet set = op.getIntegerSet();
  Expected<Index> values =
      applyAll(op, set.getConstraints(), set.getNumDims(), getIntegers(x));
  if (!values)
    return values.takeError();
  bool holds =
      llvm::equal(*values, set.getEqFlags(), [](int64_t value, bool isEqual) {
        return isEqual ? value == 0 : value >= 0;
      });
  Region &taken = holds ? op.getThenRegion() : op.getElseRegion();
  return taken.empty() ? Data() : machine.run(taken, {});
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static Results load(AffineReadOpInterface op, ArrayRef<Datum> x) {
  Expected<Index> index =
      applyMap(op, op.getAffineMap(), getIntegers(x.drop_front()));
  if (!index)
    return index.takeError();
  if (auto type = dyn_cast<VectorType>(op.getValue().getType()))
    return loadVector(op, x[0].getArray(), *index, type);
  return loadElement(op, x[0].getArray(), *index);
}

static Error store(AffineWriteOpInterface op, ArrayRef<Datum> x) {
  Expected<Index> index =
      applyMap(op, op.getAffineMap(), getIntegers(x.drop_front(2)));
  if (!index)
    return index.takeError();
  if (auto type = dyn_cast<VectorType>(op.getValueToStore().getType()))
    return storeVector(op, x[1].getArray(), *index, type, x[0].bits);
  return storeElement(op, x[1].getArray(), *index, x[0].bits);
}

Results interpreter::runAffineOp(Machine &machine, Operation *op, Operands x) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<AffineApplyOp, AffineMinOp>([&](auto op) {
        return giveIndex(getExtreme(op, Extreme::Least, op.getMap(), x));
      })
      .Case([&](AffineMaxOp op) {
        return giveIndex(getExtreme(op, Extreme::Greatest, op.getMap(), x));
      })
      .Case([&](AffineDelinearizeIndexOp op) { return delinearize(op, x); })
      .Case([&](AffineLinearizeIndexOp op) { return linearize(op, x); })
      .Case([&](AffineForOp op) { return runFor(machine, op, x); })
      .Case([&](AffineParallelOp op) { return runParallel(machine, op, x); })
      .Case([&](AffineIfOp op) { return runIf(machine, op, x); })
      .Case([&](AffinePrefetchOp) { return Data(); })
      .Case([&](AffineReadOpInterface op) { return load(op, x); })
      .Case([&](AffineWriteOpInterface op) { return giveNone(store(op, x)); })
      .Default([](Operation *op) { return refuse(op); });
}
