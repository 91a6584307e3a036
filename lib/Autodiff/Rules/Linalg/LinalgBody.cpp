//===- LinalgBody.cpp - How a structured op updates its outputs -----------===//

#include "Autodiff/Rules/Linalg/LinalgBody.h"

#include "Autodiff/Rules/Linalg/Ties.h"
#include "topos/Autodiff/Models.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <optional>

using namespace mlir;
using namespace topos;

using ValueSet = DenseSet<Value>;

/// Returns the values of `body` that depend on `roots`, and the roots.
static ValueSet findDependents(Block &body, ValueSet roots) {
  for (Operation &op : body)
    if (usesAny(&op, [&](Value value) { return roots.contains(value); }))
      roots.insert_range(op.getResults());
  return roots;
}

/// Whether an attribute overrides the usual derivative of `op`.
static bool hasOwnGradient(Operation *op) {
  return op->hasAttr(attr::kDetached) || op->hasAttr(attr::kFirstWins);
}

static bool addsOrSubtracts(Operation *op) {
  return isa_and_present<arith::AddFOp, arith::SubFOp, complex::AddOp,
                         complex::SubOp>(op);
}

/// Whether `yielded` is `accumulator` plus something that is not `running`.
static bool isSum(Block &body, Value accumulator, Value yielded,
                  const ValueSet &running) {
  ValueSet sums = {accumulator};
  for (Operation &op : body) {
    if (hasOwnGradient(&op))
      continue;
    auto isSum = [&](unsigned i) { return sums.contains(op.getOperand(i)); };
    auto isTerm = [&](unsigned i) {
      return !running.contains(op.getOperand(i));
    };
    if ((addsOrSubtracts(&op) && isSum(0) && isTerm(1)) ||
        (isa<arith::AddFOp, complex::AddOp>(op) && isTerm(0) && isSum(1)) ||
        (isa<math::FmaOp>(op) && isTerm(0) && isTerm(1) && isSum(2)) ||
        (isa<arith::SelectOp>(op) && isTerm(0) && isSum(1) && isSum(2)) ||
        (isa<arith::ExtFOp, arith::TruncFOp>(op) && isSum(0)))
      sums.insert(op.getResult(0));
  }
  return sums.contains(yielded);
}

namespace {
/// Runs a body on an accumulator and a term that are known only to be unequal
/// numbers, in a given order. So it sees through NaN guards and tie-breaks,
/// however they are spelled.
class OrderedRun {
public:
  OrderedRun(Block &body, Value accumulator, Value term, bool termIsLarger) {
    ranks = {{accumulator, !termIsLarger}, {term, termIsLarger}};
    for (Operation &op : body.without_terminator())
      if (op.getNumResults() == 1 && op.getResult(0) != term)
        if (std::optional<bool> rank = evaluate(&op))
          ranks[op.getResult(0)] = *rank;
  }

  /// For a float, whether it is the larger of the two. For an i1, its value.
  std::optional<bool> get(Value value) const {
    auto entry = ranks.find(value);
    if (entry != ranks.end())
      return entry->second;
    APInt constant;
    if (value.getType().isInteger(1) &&
        matchPattern(value, m_ConstantInt(&constant)))
      return !constant.isZero();
    return std::nullopt;
  }

private:
  std::optional<bool> evaluate(Operation *op) const;

  DenseMap<Value, bool> ranks;
};
} // namespace

std::optional<bool> OrderedRun::evaluate(Operation *op) const {
  if (op->getNumOperands() == 0)
    return std::nullopt;
  std::optional<bool> a = get(op->getOperand(0));
  if (isa<math::IsNaNOp>(op))
    return a ? std::optional(false) : std::nullopt;
  if (isa<arith::SelectOp>(op))
    return a ? get(op->getOperand(*a ? 1 : 2)) : std::nullopt;
  if (op->getNumOperands() != 2)
    return std::nullopt;

  std::optional<bool> b = get(op->getOperand(1));
  if (isa<arith::OrIOp>(op) && (a == true || b == true))
    return true;
  if (isa<arith::AndIOp>(op) && (a == false || b == false))
    return false;
  if (!a || !b)
    return std::nullopt;
  if (isa<arith::OrIOp, arith::MaximumFOp, arith::MaxNumFOp>(op))
    return *a || *b;
  if (isa<arith::AndIOp, arith::MinimumFOp, arith::MinNumFOp>(op))
    return *a && *b;
  if (isa<arith::XOrIOp>(op))
    return *a != *b;
  if (auto comparison = dyn_cast<arith::CmpFOp>(op))
    return arith::applyCmpPredicate(comparison.getPredicate(),
                                    APFloat(*a ? 1.0 : 0.0),
                                    APFloat(*b ? 1.0 : 0.0));
  return std::nullopt;
}

/// Returns the one value besides `accumulator` and constant NaNs that `yielded`
/// is chosen from, or null if there is not exactly one or it is `running`.
static Value findOfferedTerm(Value accumulator, Value yielded,
                             const ValueSet &running) {
  Value term;
  SmallVector<Value> worklist = {yielded};
  ValueSet seen = {accumulator};
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (!seen.insert(value).second || matchPattern(value, m_NaNFloat()))
      continue;
    Operation *op = value.getDefiningOp();
    if (!running.contains(value) && !term)
      term = value;
    else if (running.contains(value) &&
             isa_and_present<arith::SelectOp, arith::MaximumFOp,
                             arith::MaxNumFOp, arith::MinimumFOp,
                             arith::MinNumFOp>(op) &&
             !hasOwnGradient(op))
      llvm::append_range(worklist, op->getOperands().take_back(2));
    else
      return nullptr;
  }
  return term;
}

static bool isIdentity(Value init, bool keepsLarger) {
  if (auto fill = init.getDefiningOp<linalg::FillOp>())
    init = fill.value();
  else if (auto generic = init.getDefiningOp<linalg::GenericOp>())
    init = linalg::isaFillOpInterface(generic).value_or(init);
  return onlyLoses(init, keepsLarger);
}

/// Fills in `output` if the body keeps the largest or the smallest term.
static void matchExtremum(Block &body, Value accumulator,
                          const ValueSet &running, Output &output) {
  Value term = findOfferedTerm(accumulator, output.term, running);
  if (!term)
    return;
  std::optional<bool> keepsLarger =
      OrderedRun(body, accumulator, term, true).get(output.term);
  if (!keepsLarger ||
      keepsLarger !=
          OrderedRun(body, accumulator, term, false).get(output.term))
    return;
  output.update = Update::Extremum;
  output.term = term;
  output.startsAtIdentity = isIdentity(output.init->get(), *keepsLarger);
}

LinalgBody::LinalgBody(linalg::LinalgOp op)
    : op(op), space(op->getOperands(), op.getIndexingMapsArray()) {
  Block &body = *op.getBlock();
  ValueSet accumulators;
  for (auto [init, result, yielded] :
       llvm::zip_equal(op.getDpsInitsMutable(), op->getResults(),
                       body.getTerminator()->getOperands())) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    outputs.push_back({&init, result, map, Update::Sequential, yielded});
    if (Value argument = getArgument(init); argument && !space.isInjective(map))
      accumulators.insert(argument);
  }

  ValueSet running = findDependents(body, accumulators);
  for (Output &output : outputs) {
    Value argument = getArgument(*output.init);
    if (space.isInjective(output.map)) {
      if (!running.contains(output.term))
        output.update = Update::Write;
    } else if (argument && isSum(body, argument, output.term, running)) {
      output.update = Update::Sum;
    } else if (argument && isa<FloatType>(argument.getType())) {
      matchExtremum(body, argument, running, output);
    }
  }
}

BlockArgument LinalgBody::getArgument(OpOperand &operand) const {
  Block &body = *op.getBlock();
  unsigned position = operand.getOperandNumber();
  return position < body.getNumArguments() ? body.getArgument(position)
                                           : BlockArgument();
}

static Value skipCasts(Value value) {
  while (
      isa_and_present<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp,
                      arith::UIToFPOp, complex::ConjOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

bool LinalgBody::isContracted(Operation *nested) const {
  if (!isa<arith::MulFOp, math::FmaOp, complex::MulOp>(nested) ||
      !op.getNumReductionLoops())
    return false;
  auto isEntry = [&](Value value) {
    return llvm::is_contained(op.getRegionInputArgs(), skipCasts(value));
  };
  auto adds = [&](const Output &output) {
    Operation *sum = skipCasts(output.term).getDefiningOp();
    return sum == nested || (addsOrSubtracts(sum) &&
                             llvm::any_of(sum->getOperands(), [&](Value term) {
                               return skipCasts(term).getDefiningOp() == nested;
                             }));
  };
  return llvm::all_of(nested->getOperands().take_front(2), isEntry) &&
         llvm::any_of(outputs, adds);
}

SmallVector<Source> LinalgBody::getSources(const Activity &activity) const {
  SmallVector<Source> sources;
  for (OpOperand &operand : op->getOpOperands()) {
    Value argument = getArgument(operand);
    if (argument && activity.isActive(argument) &&
        (op.isDpsInput(&operand) ||
         space.isInjective(op.getMatchingIndexingMap(&operand))))
      sources.push_back({operand.get(), &operand});
  }
  for (Value capture : activity.getActiveCaptures(op))
    sources.push_back({capture});
  return sources;
}

ValueSet LinalgBody::findReads(const Activity &activity) const {
  Block &body = *op.getBlock();
  ValueSet roots;
  for (const Source &source : getSources(activity))
    roots.insert(source.operand ? getArgument(*source.operand) : source.value);
  ValueSet varied = findDependents(body, roots);

  // Only the ops between the sources and the terms are differentiated. What is
  // written to a result is read from there, and all else is computed again.
  ValueSet seeded, needed, written;
  for (const Output &output : outputs) {
    if (output.update == Update::Write)
      written.insert(output.term);
    if (!activity.isActive(output.result))
      continue;
    seeded.insert(output.term);
    if (output.update == Update::Extremum)
      needed.insert(output.term);
  }
  for (Operation &nested : llvm::reverse(body.without_terminator())) {
    auto addInputsTo = [&](ValueSet &set) {
      nested.walk(
          [&](Operation *user) { set.insert_range(user->getOperands()); });
    };
    if (activity.isActive(&nested) &&
        llvm::any_of(nested.getResults(), [&](Value result) {
          return seeded.contains(result) && varied.contains(result);
        })) {
      addInputsTo(seeded);
      SmallVector<Value> reads;
      cast<DifferentiableOpInterface>(nested).getReads(activity, reads);
      needed.insert_range(reads);
      if (nested.getNumRegions() != 0)
        addInputsTo(needed);
    }
    if (llvm::any_of(nested.getResults(), [&](Value result) {
          return needed.contains(result) && !written.contains(result);
        }))
      addInputsTo(needed);
  }
  return needed;
}
