//===- Totals.cpp - Sums of scatters --------------------------------------===//
//
// The gradient of a table gains a scatter for each lookup, and one for each
// trip of a loop around that. Each costs the whole table. One scatter of all
// their rows, which a loop stacks, gives the same total.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Transforms/SparseUpdates/Totals.h"

#include "Dialect/Transforms/SparseUpdates/Rows.h"
#include "Simplify/Simplify.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <vector>

#define DEBUG_TYPE "topos-sparse-updates"

using namespace mlir;
using namespace topos;
using namespace topos::sparse;

ALWAYS_ENABLED_STATISTIC(numJoined, "Sums of scatters joined into one");
ALWAYS_ENABLED_STATISTIC(numStacked, "Loops that stack their scatters' rows");

namespace {
/// What adds rows to a total: the `add` of a scatter, the `update_at` of a
/// `RowAddition`, or an `scf.for` that carries the total through more terms.
struct Term {
  Value getResult() const { return op->getResult(position); }

  Operation *op = nullptr;
  unsigned position = 0;
  /// The most rows that it adds.
  int64_t count = 1;
  /// Whether it is sure to add +0 to all other rows, which changes a -0.
  bool addsToAll = false;
  ScatterOp scatter;
  std::vector<Term> ofEachTrip;
};

struct Rows {
  Value values, indices;
};

class TotalJoiner {
public:
  TotalJoiner(Operation *root, bool mayReorder)
      : b(root->getLoc(), root->getContext()), rewriter(root->getContext()),
        mayReorder(mayReorder) {}

  void run(Operation *root);

private:
  bool isJoinable(Value total) const;
  ScatterOp matchScatter(Value value, Operation *user) const;
  std::optional<Term> matchLoop(scf::ForOp loop, unsigned position) const;
  std::optional<Term> matchNext(Value total) const;
  void extend(std::vector<Term> &terms, Value total, int64_t count) const;

  Rows join(ArrayRef<Rows> parts);
  Rows getRows(ScatterOp scatter, Type element);
  Rows takeFromLoop(Term &term);
  Rows take(Term &term);
  void replace(MutableArrayRef<Term> terms, Value start,
               SmallVector<Rows> parts = {});

  void joinFrom(ScatterOp first);
  scf::ForOp joinFrom(scf::ForOp loop, unsigned position);
  void joinIn(Operation *parent);
  void clearNegativeZeros(scf::ForOp loop);

  ImplicitLocOpBuilder b;
  IRRewriter rewriter;
  bool mayReorder;
  /// What has lost its only use, with users first.
  SmallVector<Operation *> unused;
};
} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

/// The most that `value` can be, as far as constants that clamp it tell.
static int64_t getUpperBound(Value value) {
  if (auto least = value.getDefiningOp<arith::MinSIOp>())
    return std::min(getUpperBound(least.getLhs()),
                    getConstantIntValue(least.getRhs()).value_or(INT64_MAX));
  if (auto most = value.getDefiningOp<arith::MaxSIOp>())
    return std::max(getUpperBound(most.getLhs()),
                    getConstantIntValue(most.getRhs()).value_or(INT64_MAX));
  return getConstantIntValue(value).value_or(INT64_MAX);
}

/// A bound on the trips of a loop that counts from 0. That over a segment of a
/// checkpointed loop has only a bound.
static std::optional<int64_t> getMostTrips(scf::ForOp loop) {
  Value end = loop.getUpperBound();
  int64_t trips = getUpperBound(end);
  bool counts = end.getType().isIndex() && !loop.getUnsignedCmp() &&
                isZeroInteger(loop.getLowerBound()) &&
                isOneInteger(loop.getStep());
  return counts && trips > 0 ? std::optional(trips) : std::nullopt;
}

static bool hasFixedTrips(scf::ForOp loop) {
  return getConstantIntValue(loop.getUpperBound()).has_value();
}

/// A scatter of 16-bit floats rounds once, and a sum of them at each term.
bool TotalJoiner::isJoinable(Value total) const {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(total));
  return isa<RankedTensorType>(total.getType()) &&
         isStaticType(total.getType()) && element &&
         (mayReorder || element.getWidth() >= 32);
}

/// The scatter of few rows that gives `value` to `user` alone.
ScatterOp TotalJoiner::matchScatter(Value value, Operation *user) const {
  if (!value.hasOneUse())
    return nullptr;
  if (Value narrow = getUnwidened(value); narrow && mayReorder)
    value = narrow;
  auto scatter = value.getDefiningOp<ScatterOp>();
  bool matches = scatter && scatter->hasOneUse() && hasStaticTypes(scatter) &&
                 scatter->getBlock() == user->getBlock() &&
                 areFew(countRows(scatter.getRows()), scatter);
  return matches ? scatter : nullptr;
}

std::optional<Term> TotalJoiner::matchLoop(scf::ForOp loop,
                                           unsigned position) const {
  std::optional<int64_t> trips = getMostTrips(loop);
  Value total = loop.getRegionIterArg(position);
  if (!trips || !isJoinable(total))
    return std::nullopt;
  Term whole{loop, position, /*count=*/0, /*addsToAll=*/false, {}, {}};
  while (std::optional<Term> term = matchNext(total)) {
    total = term->getResult();
    whole.count += term->count;
    whole.addsToAll |= term->addsToAll && hasFixedTrips(loop);
    whole.ofEachTrip.push_back(std::move(*term));
  }
  if (whole.ofEachTrip.empty() || !total.hasOneUse() ||
      loop.getYieldedValues()[position] != total)
    return std::nullopt;
  // A count beyond the table's is as bad as any other, and must not overflow.
  whole.count = std::min<uint64_t>(
      llvm::SaturatingMultiply<uint64_t>(whole.count, *trips),
      countRows(total));
  return whole;
}

/// The term that is added to `total`, if nothing else uses that.
std::optional<Term> TotalJoiner::matchNext(Value total) const {
  for (OpOperand &use : total.getUses()) {
    Operation *user = use.getOwner();
    if (user->getBlock() != total.getParentBlock())
      break;
    if (std::optional<RowAddition> addition = RowAddition::match(user)) {
      if (total.hasNUses(2) && addition->write.getInput() == total &&
          addition->read->hasOneUse() && addition->add->hasOneUse() &&
          areFew(1, total))
        return Term{user, 0, /*count=*/1, /*addsToAll=*/false, {}, {}};
    }
    if (!total.hasOneUse())
      continue;
    if (auto loop = dyn_cast<scf::ForOp>(user))
      return matchLoop(loop, loop.getTiedLoopResult(&use).getResultNumber());
    if (!isa<AddOp>(user) || !hasStaticTypes(user))
      break;
    Value other = user->getOperand(1 - use.getOperandNumber());
    if (ScatterOp scatter = matchScatter(other, user))
      return Term{user,    0, countRows(scatter.getRows()), /*addsToAll=*/true,
                  scatter, {}};
  }
  return std::nullopt;
}

/// Appends the terms that follow `total`, which has `count` rows so far.
void TotalJoiner::extend(std::vector<Term> &terms, Value total,
                         int64_t count) const {
  while (std::optional<Term> term = matchNext(total)) {
    count += term->count;
    if (!areFew(count, total))
      break;
    total = term->getResult();
    terms.push_back(std::move(*term));
  }
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

Rows TotalJoiner::join(ArrayRef<Rows> parts) {
  auto joinAll = [&](Value Rows::*member) {
    return createJoin(b, llvm::map_to_vector(parts, [&](const Rows &part) {
                        return part.*member;
                      }));
  };
  return {joinAll(&Rows::values), joinAll(&Rows::indices)};
}

Rows TotalJoiner::getRows(ScatterOp scatter, Type element) {
  Value values = scatter.getRows();
  if (getElementTypeOrSelf(values) != element)
    values = ConvertOp::create(b, values, element);
  return {values, createIndices(b, scatter)};
}

Rows TotalJoiner::takeFromLoop(Term &term) {
  auto loop = cast<scf::ForOp>(term.op);
  SmallVector<Rows> parts = llvm::map_to_vector(
      term.ofEachTrip, [&](Term &inner) { return take(inner); });
  b.setInsertionPoint(loop.getBody()->getTerminator());
  auto [values, indices] = join(parts);
  SmallVector<Value> pushed{values, indices};

  // A trip that does not run leaves rows of zeros, which add nothing.
  b.setInsertionPoint(loop);
  SmallVector<Value> stacks;
  for (Value part : pushed) {
    RankedTensorType type = getTypeWithRows(part, term.count);
    stacks.push_back(hasFixedTrips(loop)
                         ? tensor::EmptyOp::create(b, type, ValueRange())
                         : createZeros(b, type));
  }
  auto push = [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
    b.setInsertionPoint(loop.getBody()->getTerminator());
    int64_t count = countRows(pushed.front());
    Value start = arith::MulIOp::create(
        b, loop.getInductionVar(), arith::ConstantIndexOp::create(b, count));
    SmallVector<Value> next;
    for (auto [part, stack] : llvm::zip_equal(pushed, carried))
      next.push_back(tensor::InsertSliceOp::create(
          b, part, stack,
          getWindow(b, getLengths(b, stack), /*axis=*/0, start, count)));
    return next;
  };
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, stacks, /*replaceInitOperandUsesInLoop=*/false, push));

  unsigned position = term.position;
  loop.getResult(position).replaceAllUsesWith(loop.getInitArgs()[position]);
  loop.getBody()->getTerminator()->eraseOperand(position);
  loop.getBody()->eraseArgument(loop.getNumInductionVars() + position);
  loop.getInitArgsMutable().erase(position);
  term.op = rewriter.eraseOpResults(
      loop, BitVector(loop.getNumResults()).set(position));
  ++numStacked;
  ResultRange stacked = term.op->getResults().take_back(stacks.size());
  return {stacked[0], stacked[1]};
}

/// Takes `term` out of its total, and returns the rows that it added.
Rows TotalJoiner::take(Term &term) {
  if (isa<scf::ForOp>(term.op))
    return takeFromLoop(term);

  b.setInsertionPoint(term.op);
  Type type = term.getResult().getType();
  if (std::optional<RowAddition> addition = RowAddition::match(term.op)) {
    Rows rows{addition->add.getRhs(), createIndices(b, term.op)};
    rewriter.replaceOp(addition->write, addition->write.getInput());
    addition->add.erase();
    // The read stays for its check of the index.
    b.setInsertionPoint(addition->read);
    addition->read.getInputMutable().assign(createZeros(b, type));
    return rows;
  }

  Rows rows = getRows(term.scatter, getElementTypeOrSelf(type));
  if (int64_t count = term.count; !mayReorder && count > 1) {
    // The rows that share an index were added up before they met the total.
    Value leaders = createLeaders(b, rows.indices, countRows(term.scatter));
    rows.values =
        ScatterOp::create(b, rows.values, createSelection(b, leaders, count));
  }
  Operation *addend = term.scatter;
  if (Operation *user = *addend->user_begin(); user != term.op)
    unused.push_back(addend = user);
  unused.push_back(term.scatter);
  bool isFirst = term.op->getOperand(0) == addend->getResult(0);
  rewriter.replaceOp(term.op, term.op->getOperand(isFirst));
  return rows;
}

/// Replaces the total of `start`, which may be null, `parts` and `terms`.
void TotalJoiner::replace(MutableArrayRef<Term> terms, Value start,
                          SmallVector<Rows> parts) {
  Value last = terms.back().getResult();
  int64_t vocab = countRows(last);
  auto uses = llvm::to_vector(llvm::make_pointer_range(last.getUses()));
  Operation *next = terms.back().op->getNextNode();
  b.setLoc(last.getLoc());
  LDBG() << describeLocation(b.getLoc()) << "a total becomes one scatter";

  for (Term &term : terms)
    parts.push_back(take(term));
  b.setInsertionPoint(next);
  auto [values, indices] = join(parts);
  Value total =
      ScatterOp::create(b, values, createSelection(b, indices, vocab));
  if (start && !matchPattern(start, m_PosZeroFloat()))
    total = AddOp::create(b, start, total);
  for (OpOperand *use : uses)
    use->set(total);
  ++numJoined;
}

void TotalJoiner::joinFrom(ScatterOp first) {
  std::vector<Term> terms;
  if (hasStaticTypes(first) && isJoinable(first))
    extend(terms, first, countRows(first.getRows()));
  if (terms.empty())
    return;
  unused.push_back(first);
  b = ImplicitLocOpBuilder(first.getLoc(), first);
  replace(terms, /*start=*/nullptr,
          {getRows(first, getElementTypeOrSelf(first))});
}

/// Returns the loop that takes the place of `loop`.
scf::ForOp TotalJoiner::joinFrom(scf::ForOp loop, unsigned position) {
  std::optional<Term> first = matchLoop(loop, position);
  if (!first)
    return loop;
  // Any other start would have to be the first term of each sum.
  Value start = loop.getInitArgs()[position];
  bool canStart = mayReorder ? first->addsToAll || hasNoNegativeZero(start)
                             : matchPattern(start, m_PosZeroFloat());
  if (!canStart || !areFew(first->count, start))
    return loop;
  std::vector<Term> terms{*first};
  extend(terms, first->getResult(), first->count);
  replace(terms, start);
  return cast<scf::ForOp>(terms.front().op);
}

/// Goes backwards, so that a term is one scatter before it meets its total.
void TotalJoiner::joinIn(Operation *parent) {
  for (Region &region : parent->getRegions()) {
    for (Block &block : region) {
      for (Operation *op = block.empty() ? nullptr : &block.back(); op;
           op = op->getPrevNode()) {
        joinIn(op);
        if (auto scatter = dyn_cast<ScatterOp>(op))
          joinFrom(scatter);
        else if (isa<scf::ForOp>(op))
          for (unsigned at : llvm::reverse(llvm::seq(op->getNumResults())))
            op = joinFrom(cast<scf::ForOp>(op), at);
      }
    }
  }
}

/// The first trip would turn each -0 of a total into +0. With that done ahead,
/// no trip changes the rows that it does not select.
void TotalJoiner::clearNegativeZeros(scf::ForOp loop) {
  b = ImplicitLocOpBuilder(loop.getLoc(), loop);
  for (auto [position, init] : llvm::enumerate(loop.getInitArgsMutable())) {
    std::optional<Term> term = matchLoop(loop, position);
    Value start = init.get();
    if (term && term->addsToAll && !hasNoNegativeZero(start))
      init.set(AddOp::create(b, start, createZeros(b, start.getType())));
  }
}

void TotalJoiner::run(Operation *root) {
  joinIn(root);
  for (Operation *op : unused)
    op->erase();
  root->walk<WalkOrder::PreOrder>(
      [&](scf::ForOp loop) { clearNegativeZeros(loop); });
}

void sparse::joinTotals(Operation *root, bool mayReorder) {
  TotalJoiner(root, mayReorder).run(root);
}
