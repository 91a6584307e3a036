//===- SparseUpdates.cpp - Steps only the selected rows of a table --------===//
//
// Gradient descent on an embedding is `table - rate * scatter(rows,
// selection)`. Lowered op by op, it costs the whole table however few rows are
// selected. But the term is row-sparse: each other row only has its background
// taken from it, which as a rule keeps its bits. A norm of such a term needs
// only its compact form too.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Transforms/SparseUpdates/RowSparsity.h"
#include "Dialect/Transforms/SparseUpdates/Totals.h"
#include "Simplify/Simplify.h"
#include "topos/Dialect/Passes.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#include <map>

namespace topos {
#define GEN_PASS_DEF_SPARSEUPDATESPASS
#include "topos/Dialect/Passes.h.inc"
} // namespace topos

#define DEBUG_TYPE "topos-sparse-updates"

using namespace mlir;
using namespace topos;
using namespace topos::sparse;

ALWAYS_ENABLED_STATISTIC(numUpdates, "Steps limited to the selected rows");
ALWAYS_ENABLED_STATISTIC(numReductions,
                         "Reductions limited to the selected rows");

namespace {
/// An op that needs only the compact form of a row-sparse term: a step of a
/// table along the term, or a reduction of all of it.
struct Sink {
  Operation *op;
  Value term;
  Sparsity sparsity;
  /// For a step, whether both zeros keep the bits of the table.
  bool takesBothZeros = false;
};

class Sparsifier {
public:
  Sparsifier(Operation *root, const SparseUpdatesPassOptions &options)
      : b(root->getLoc(), root->getContext()), options(options) {}

  void run(Operation *root);

private:
  std::optional<Sink> findTerm(Operation *op, Value term) const;
  StringRef checkStep(Sink &step) const;
  StringRef checkReduction(const Sink &reduction) const;
  void visit(Operation *op);

  Value createIsNeutral(const Sink &step, Value background);
  void rewriteStep(const Sink &step, CompactTable &compact);
  void rewriteReduction(const Sink &reduction, CompactTable &compact);

  ImplicitLocOpBuilder b;
  SparseUpdatesPassOptions options;
  RowSparsity analysis;
  llvm::MapVector<Operation *, Sink> sinks;
};
} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

static bool isStep(Operation *op) { return isa<AddOp, SubOp>(op); }

static Value getTable(const Sink &step) {
  return step.op->getOperand(step.op->getOperand(1) != step.term);
}

/// If a step widens its table and rounds back, the op that rounds.
static Operation *findRounding(const Sink &step) {
  Value narrow = getUnwidened(getTable(step));
  Operation *user = step.op->hasOneUse() ? *step.op->user_begin() : nullptr;
  bool rounds = narrow && isa_and_present<ConvertOp>(user) &&
                user->getResult(0).getType() == narrow.getType();
  return rounds ? user : nullptr;
}

std::optional<Sink> Sparsifier::findTerm(Operation *op, Value term) const {
  std::optional<Sparsity> sparsity = analysis.lookup(term, op);
  if (!sparsity || sparsity->sources.empty())
    return std::nullopt;
  return Sink{op, term, std::move(*sparsity)};
}

/// Returns why `step` should stay dense, or nothing.
StringRef Sparsifier::checkStep(Sink &step) const {
  if (!getElementTypeOrSelf(step.term).isFloat())
    return "its rows are not floats";
  if (options.keepDerivatives && !step.sparsity.vanishes)
    return "the other rows may have a derivative";
  Value table = getTable(step);
  step.takesBothZeros = hasNoNegativeZero(table);
  bool adds = isa<AddOp>(step.op);
  if (const std::optional<APFloat> &known = step.sparsity.background) {
    bool isNeutral =
        known->isZero() && (step.takesBothZeros || known->isNegative() == adds);
    return isNeutral ? "" : "it changes the other rows";
  }
  // Like the decay of a moment, this most likely adds +0, which changes a -0.
  Operation *producer = table.getDefiningOp();
  if (adds && !step.takesBothZeros && producer &&
      producer->hasTrait<trait::Elementwise>() && !sinks.contains(producer) &&
      !findRounding(step))
    return "it can join the pass that computes its table";
  return {};
}

StringRef Sparsifier::checkReduction(const Sink &reduction) const {
  if (options.keepDerivatives)
    return "the other rows may have a derivative";
  bool isFloat = getElementTypeOrSelf(reduction.term).isFloat();
  if (isa<MaxAlongOp>(reduction.op))
    return isFloat ? "" : "its rows are not floats";
  return isFloat && !options.reorderSums ? "its sum must keep its order" : "";
}

void Sparsifier::visit(Operation *op) {
  if (analysis.visit(op) || !isa<AddOp, SubOp, SumOp, MaxAlongOp>(op) ||
      !hasStaticTypes(op))
    return;
  std::optional<Sink> sink;
  if (isStep(op)) {
    sink = findTerm(op, op->getOperand(1));
    if (!sink && isa<AddOp>(op))
      sink = findTerm(op, op->getOperand(0));
  } else if (getTensorType(op->getResult(0)).getRank() == 0) {
    Value term = op->getOperand(0);
    while (auto reshape = term.getDefiningOp<ReshapeOp>())
      term = reshape.getInput();
    sink = findTerm(op, term);
  }
  if (!sink)
    return;
  StringRef reason = isStep(op) ? checkStep(*sink) : checkReduction(*sink);
  LDBG() << describeLocation(op->getLoc()) << "'" << op->getName() << "' "
         << (reason.empty() ? "becomes sparse" : "stays dense: ") << reason;
  if (reason.empty())
    sinks.insert({op, std::move(*sink)});
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// Whether a step by `background` keeps the bits of each element.
Value Sparsifier::createIsNeutral(const Sink &step, Value background) {
  Value number = tensor::ExtractOp::create(b, background, ValueRange());
  Type type = number.getType();
  if (step.takesBothZeros)
    return arith::CmpFOp::create(
        b, arith::CmpFPredicate::OEQ, number,
        arith::ConstantOp::create(b, b.getZeroAttr(type)));
  unsigned width = type.getIntOrFloatBitWidth();
  APInt neutral =
      isa<AddOp>(step.op) ? APInt::getSignMask(width) : APInt::getZero(width);
  Type integer = b.getIntegerType(width);
  Value bits = arith::BitcastOp::create(b, integer, number);
  return arith::CmpIOp::create(
      b, arith::CmpIPredicate::eq, bits,
      arith::ConstantIntOp::create(b, integer, neutral));
}

static Value convertLike(ImplicitLocOpBuilder &b, Value value, Value like) {
  Type element = getElementTypeOrSelf(like);
  if (getElementTypeOrSelf(value) == element)
    return value;
  return ConvertOp::create(b, value, element);
}

void Sparsifier::rewriteStep(const Sink &step, CompactTable &compact) {
  auto applyStep = [&](Value held, Value term) {
    Value wide = convertLike(b, held, term);
    Value next = isa<SubOp>(step.op) ? Value(SubOp::create(b, wide, term))
                                     : AddOp::create(b, wide, term);
    return convertLike(b, next, held);
  };
  Operation *rounding = findRounding(step);
  Value table = rounding ? getUnwidened(getTable(step)) : getTable(step);
  Value indices = compact.getIndices(), terms = compact.getRows(step.term);
  Value stepped = applyStep(createLookup(b, table, indices), terms);

  // Unlike a branch, a loop of at most one trip leaves the table in its buffer.
  auto stepAllUnless = [&](Value isSkipped, function_ref<Value()> createTerm) {
    Value zero = arith::ConstantIndexOp::create(b, 0);
    Value one = arith::ConstantIndexOp::create(b, 1);
    Value trips = arith::SelectOp::create(b, isSkipped, zero, one);
    auto stepAll = [&](OpBuilder &, Location, Value, ValueRange held) {
      scf::YieldOp::create(b, applyStep(held[0], createTerm()));
    };
    table =
        scf::ForOp::create(b, zero, trips, one, table, stepAll).getResult(0);
  };
  Value isSparse = compact.getIsSparse();
  if (isSparse)
    stepAllUnless(isSparse, [&] {
      IRMapping built;
      return compact.createDense(step.term, built);
    });
  if (!step.sparsity.background) {
    // A rate such as -1 or inf does change the other rows.
    Value background = compact.getBackground(step.term);
    Value isSkipped = createIsNeutral(step, background);
    if (isSparse)
      isSkipped = arith::SelectOp::create(
          b, isSparse, isSkipped,
          arith::ConstantOp::create(b, b.getBoolAttr(true)));
    stepAllUnless(isSkipped, [&]() -> Value {
      return BroadcastOp::create(b, background,
                                 getTensorType(table).getShape());
    });
  }

  auto store = [&](Value row, Value index, ValueRange held) -> Value {
    Value values =
        tensor::ExtractSliceOp::create(b, stepped, getRow(b, stepped, row));
    return tensor::InsertSliceOp::create(b, values, held[0],
                                         getRow(b, table, index));
  };
  (rounding ? rounding : step.op)
      ->replaceAllUsesWith(forEachRow(b, indices, table, store));
  ++numUpdates;
}

void Sparsifier::rewriteReduction(const Sink &reduction,
                                  CompactTable &compact) {
  Expr rows(b, b.getLoc(), compact.getCompact(reduction.term));
  Value background = compact.getBackground(reduction.term), result;
  Length size = getVolume(rows.getShape());
  if (isa<MaxAlongOp>(reduction.op)) {
    Value most = rows.reshape({size}).max(0);
    result = compact.choose(MaximumOp::create(b, most, background), most);
  } else {
    // The number of the other elements may not fit a narrow type.
    Type wide = getElementTypeOrSelf(background).isFloat()
                    ? Type(b.getF64Type())
                    : b.getI64Type();
    Expr each = rows.with(background).convert(wide);
    Expr rest =
        each *
        each.filled(getTensorType(reduction.term).getNumElements() - size);
    Expr sum = rows.convert(wide).apply<SumOp>();
    result = convertLike(b, compact.choose(sum + rest, sum), rows);
  }
  reduction.op->getResult(0).replaceAllUsesWith(result);
  ++numReductions;
}

/// Erases `roots` and their users if they are unused, and what only they use.
static void eraseDead(ArrayRef<Operation *> roots) {
  SetVector<Operation *> pending;
  for (Operation *root : roots) {
    pending.insert(root);
    pending.insert_range(root->getUsers());
  }
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    if (op->getNumRegions() != 0 || !isOpTriviallyDead(op))
      continue;
    for (Value operand : op->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        pending.insert(producer);
    op->erase();
  }
}

void Sparsifier::run(Operation *root) {
  root->walk([&](Operation *op) { visit(op); });
  std::map<SmallVector<Operation *>, CompactTable> compacts;
  for (auto &[op, sink] : sinks) {
    b = ImplicitLocOpBuilder(op->getLoc(), op);
    SmallVector<Operation *> sources(sink.sparsity.sources.getArrayRef());
    CompactTable &compact =
        compacts.try_emplace(sources, b, sources).first->second;
    if (isStep(op))
      rewriteStep(sink, compact);
    else
      rewriteReduction(sink, compact);
  }
  eraseDead(llvm::to_vector(sinks.keys()));
}

/// Makes a lookup in a converted table convert only the rows that it picks.
static void convertAfterLookup(GatherOp gather) {
  auto convert = gather.getTable().getDefiningOp<ConvertOp>();
  if (!convert || !hasStaticTable(gather) || !hasStaticTypes(convert) ||
      !areFew(estimateCount(gather.getSelection().getType()), convert))
    return;
  ImplicitLocOpBuilder b(gather.getLoc(), gather);
  auto rows = GatherOp::create(b, convert.getInput(), gather.getSelection());
  gather.replaceAllUsesWith(convertLike(b, rows, gather));
  gather.erase();
  if (convert->use_empty())
    convert.erase();
  convertAfterLookup(rows);
}

namespace {
struct SparseUpdatesPass
    : topos::impl::SparseUpdatesPassBase<SparseUpdatesPass> {
  using Base::Base;

  void runOnOperation() override {
    Operation *root = getOperation();
    // The gradient of a lookup adds up in the type of its table.
    if (!keepDerivatives)
      root->walk(convertAfterLookup);
    joinTotals(root, reorderSums);
    Sparsifier(root, {keepDerivatives, reorderSums}).run(root);
  }
};
} // namespace
