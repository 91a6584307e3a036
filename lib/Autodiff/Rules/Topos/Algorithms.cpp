//===- Algorithms.cpp - Rules of scans, updates and matrix ops ------------===//
//
// Each is a pair of formulas: `pullBack` gives the cotangent of each floating
// operand, and `pushForward` the tangent of each floating result.
//
//===----------------------------------------------------------------------===//

#include "Autodiff/Rules/Topos/ToposTerm.h"
#include "Dialect/Transforms/Expr.h"
#include "topos/Autodiff/Models.h"

using namespace mlir;
using namespace topos;

namespace {
using Exprs = SmallVector<Expr, 2>;

/// What a formula is given.
struct Terms {
  /// Whether derivative `position` was reached, and so is more than zeros.
  bool has(unsigned position) const { return reached[position]; }

  Sweep &sweep;
  /// The op's operands and results.
  Exprs x, y;
  /// The seeds of its floating results, or the tangents of its floating
  /// operands.
  Exprs d = {};
  SmallVector<bool, 2> reached = {};
};
} // namespace

static Expr guardCotangent(const Terms &t, Expr product, Expr g) {
  return g.with(guardCotangent(ToposTerm(t.sweep, product), {t.sweep, g}));
}

static Expr guardTangent(const Terms &t, Expr tangent, Expr partial) {
  return tangent.with(guardTangent(ToposTerm(t.sweep, tangent * partial),
                                   {t.sweep, tangent}, {t.sweep, partial}));
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

static Exprs pullBack(CumsumOp op, const Terms &t) {
  return {t.d[0].apply<CumsumOp>(op.getAxis(), !op.getReverse())};
}

static Exprs pushForward(CumsumOp op, const Terms &t) {
  return {t.d[0].apply<CumsumOp>(op.getAxis(), op.getReverse())};
}

/// Gives each entry the value of the one before it, or else behind it.
static Expr shift(Expr x, int64_t axis, bool isFromBehind) {
  Length extent = x.getExtent(axis);
  if (!extent.isStatic())
    return x.pad(axis, !isFromBehind, extent + 1)
        .narrow(axis, isFromBehind, extent);
  if (extent == 1)
    return x.constant(0);
  return x.narrow(axis, isFromBehind, extent - 1)
      .pad(axis, !isFromBehind, extent);
}

static Exprs pullBack(RecurrenceOp op, const Terms &t) {
  int64_t axis = op.getAxis();
  Expr total = shift(t.x[0], axis, !op.getReverse())
                   .apply<RecurrenceOp>(t.d[0], axis, !op.getReverse());
  return {
      guardCotangent(t, total * shift(t.y[0], axis, op.getReverse()), total),
      total};
}

static Exprs pushForward(RecurrenceOp op, const Terms &t) {
  int64_t axis = op.getAxis();
  Expr terms =
      guardTangent(t, t.d[0], shift(t.y[0], axis, op.getReverse())) + t.d[1];
  return {t.x[0].apply<RecurrenceOp>(terms, axis, op.getReverse())};
}

//===----------------------------------------------------------------------===//
// Updates of rows
//===----------------------------------------------------------------------===//

static Exprs pullBack(PutOp, const Terms &t) {
  Expr g = t.d[0], selection = t.x[2];
  Expr table = g.apply<PutOp>(t.x[1].constant(0), selection);
  // Of several rows for one place, only the last arrives.
  Type wide = IntegerType::get(g.getType().getContext(), 64);
  Expr numbers = g.with(g.create<IotaOp>(t.x[1].getExtent(0), wide));
  Expr places = g.with(g.create<IotaOp>(g.getExtent(0), wide));
  Expr last =
      places.apply<PutOp>(numbers, selection).apply<GatherOp>(selection);
  Expr rows = g.apply<GatherOp>(selection);
  return {
      table,
      last.compare(Predicate::Eq, numbers).spreadBehind(rows).where(rows, 0)};
}

static Exprs pushForward(PutOp, const Terms &t) {
  return {t.d[0].apply<PutOp>(t.d[1], t.x[2])};
}

namespace {
/// The entries of the table and of the rows that are the maximum of their
/// place.
struct Ties {
  explicit Ties(const Terms &t)
      : selection(t.x[2]), ofTable(find(t.x[0], t.y[0])),
        ofRows(find(t.x[1], t.y[0].apply<GatherOp>(selection))),
        count(addUp(t.x[0].constant(1), t.x[1].constant(1))) {}

  static Expr find(Expr x, Expr largest) {
    Expr isNaN = x.compare(Predicate::Ne, x);
    return isNaN.where(1, x.compare(Predicate::Eq, largest));
  }

  /// In a type that can count them.
  Expr addUp(Expr table, Expr rows) const {
    Type wide = getSumType(table.getType());
    Expr own = ofTable.where(table, 0).convert(wide);
    return own +
           ofRows.where(rows, 0).convert(wide).apply<ScatterOp>(selection);
  }

  Expr share(Expr total, Expr like) const {
    return (total.convert(count.getType().getElementType()) / count)
        .convert(like.getType().getElementType());
  }

  Expr selection, ofTable, ofRows, count;
};
} // namespace

static Exprs pullBack(ScatterMaxOp, const Terms &t) {
  Ties ties(t);
  Expr share = ties.share(t.d[0], t.d[0]);
  return {ties.ofTable.where(share, 0),
          ties.ofRows.where(share.apply<GatherOp>(ties.selection), 0)};
}

static Exprs pushForward(ScatterMaxOp, const Terms &t) {
  Ties ties(t);
  return {ties.share(ties.addUp(t.d[0], t.d[1]), t.d[0])};
}

//===----------------------------------------------------------------------===//
// Solvers
//===----------------------------------------------------------------------===//

/// The entries of its matrix that `op` reads.
static Expr keepRead(SolveLowerOp op, Expr matrix) {
  return matrix.keep(op.getUnitDiagonal() ? Predicate::Gt : Predicate::Ge);
}

static Exprs pullBack(SolveLowerOp op, const Terms &t) {
  Expr rhs = t.x[0].transpose().solveUpper(t.d[0], op.getUnitDiagonal());
  return {keepRead(op, (-rhs).matmul(t.y[0].transpose())), rhs};
}

static Exprs pushForward(SolveLowerOp op, const Terms &t) {
  Expr rhs = t.has(0) ? t.d[1] - keepRead(op, t.d[0]).matmul(t.y[0]) : t.d[1];
  return {t.x[0].solveLower(rhs, op.getUnitDiagonal())};
}

static Exprs pullBack(SolveOp op, const Terms &t) {
  Expr rhs = t.x[0].apply<SolveOp>(t.d[0], !op.getTransposed());
  return {op.getTransposed() ? t.y[0].matmul((-rhs).transpose())
                             : (-rhs).matmul(t.y[0].transpose()),
          rhs};
}

static Exprs pushForward(SolveOp op, const Terms &t) {
  Expr rhs = t.d[1];
  if (t.has(0))
    rhs =
        rhs - (op.getTransposed() ? t.d[0].transpose() : t.d[0]).matmul(t.y[0]);
  return {t.x[0].apply<SolveOp>(rhs, op.getTransposed())};
}

//===----------------------------------------------------------------------===//
// Factorizations
//===----------------------------------------------------------------------===//

static Expr halveDiagonal(Expr x) {
  return x.isWhere(Predicate::Eq).where(x * 0.5, x);
}

/// The symmetric matrix that has the lower triangle of `x`.
static Expr mirror(Expr x) {
  return x.isWhere(Predicate::Ge).where(x, x.transpose());
}

static Exprs pullBack(CholeskyOp, const Terms &t) {
  Expr upper = t.y[0].transpose();
  Expr middle = mirror(upper.matmul(t.d[0].keep(Predicate::Ge)));
  Expr both = upper.solveUpper(upper.solveUpper(middle).transpose());
  return {halveDiagonal(both).keep(Predicate::Ge)};
}

static Exprs pushForward(CholeskyOp, const Terms &t) {
  Expr l = t.y[0];
  Expr both = l.solveLower(l.solveLower(mirror(t.d[0])).transpose());
  return {
      l.matmul(halveDiagonal(both).keep(Predicate::Ge)).keep(Predicate::Ge)};
}

namespace {
/// The factors of a `topos.lu`.
struct Lu {
  explicit Lu(Expr factors)
      : lower(factors.isWhere(Predicate::Eq)
                  .where(1, factors.keep(Predicate::Gt))),
        upper(factors.keep(Predicate::Le)), divisor(upper) {
    // The last pivot meets only zeros in both formulas. With 1 in its place,
    // they hold where it is 0, as it is in a matrix whose rank is one short.
    Expr rows = factors.positions(-2);
    Expr isLast =
        rows.compare(Predicate::Eq, rows.filled(factors.getExtent(-1) - 1));
    divisor = isLast.where(1, upper);
  }

  Expr lower, upper, divisor;
};
} // namespace

static Exprs pullBack(LuOp, const Terms &t) {
  Lu lu(t.y[0]);
  Expr ofLower = t.d[0].keep(Predicate::Gt),
       ofUpper = t.d[0].keep(Predicate::Le);
  Expr first = lu.lower.transpose().matmul(ofLower);
  Expr below =
      (first - ofUpper.matmul(lu.upper.transpose())).keep(Predicate::Gt);
  Expr sum = ofUpper + lu.divisor.solveUpper(below.transpose()).transpose();
  Expr rows = lu.lower.transpose().solveUpper(sum, /*hasUnitDiagonal=*/true);
  return {rows.scatterRows(t.y[1], rows.getExtent(-2))};
}

static Exprs pushForward(LuOp, const Terms &t) {
  Lu lu(t.y[0]);
  Expr left =
      lu.lower.solveLower(t.d[0].takeRows(t.y[1]), /*hasUnitDiagonal=*/true);
  Expr below = lu.divisor.transpose()
                   .solveLower(left.transpose())
                   .transpose()
                   .keep(Predicate::Gt);
  Expr ofLower = lu.lower.matmul(below);
  return {left.isWhere(Predicate::Gt)
              .where(ofLower, left - below.matmul(lu.upper))};
}

static Exprs pullBack(QrOp, const Terms &t) {
  Expr q = t.y[0], r = t.y[1];
  Expr first = r.matmul(t.d[1].keep(Predicate::Le).transpose());
  Expr sum = t.d[0] + q.matmul(mirror(first - t.d[0].transpose().matmul(q)));
  return {r.solveUpper(sum.transpose()).transpose()};
}

static Exprs pushForward(QrOp, const Terms &t) {
  Expr q = t.y[0], r = t.y[1];
  Expr divided = r.transpose().solveLower(t.d[0].transpose()).transpose();
  Expr within = q.transpose().matmul(divided),
       below = within.keep(Predicate::Gt);
  Expr upper = within - below + below.transpose();
  return {divided - q.matmul(upper), upper.matmul(r).keep(Predicate::Le)};
}

static Expr symmetrize(Expr x) { return (x + x.transpose()) * 0.5; }

/// 1 / (values[column] - values[row]), and 0 on the diagonal.
static Expr invertGaps(Expr values) {
  Length n = values.getExtent(-1);
  Expr columns = values.spread(-2, n), gaps = columns - values.spread(-1, n);
  Expr isDiagonal = gaps.isWhere(Predicate::Eq);
  return isDiagonal.where(0, 1 / isDiagonal.where(1, gaps));
}

static Exprs pullBack(EighOp, const Terms &t) {
  Expr vectors = t.y[1],
       middle = t.d[0].spread(-1, vectors.getExtent(-1)).keep(Predicate::Eq);
  // Where only the values are used, they may repeat.
  if (t.has(1)) {
    Expr turns = vectors.transpose().matmul(t.d[1]);
    middle = middle + guardCotangent(t, turns * invertGaps(t.y[0]), turns);
  }
  return {symmetrize(vectors.matmul(middle).matmul(vectors.transpose()))};
}

static Exprs pushForward(EighOp, const Terms &t) {
  Expr vectors = t.y[1];
  Expr within = vectors.transpose().matmul(symmetrize(t.d[0])).matmul(vectors);
  return {within.keep(Predicate::Eq).sum(-1),
          vectors.matmul(guardTangent(t, within, invertGaps(t.y[0])))};
}

//===----------------------------------------------------------------------===//
// The model
//===----------------------------------------------------------------------===//

namespace {
template <typename Op>
struct AlgorithmRule : Ranked<Rule<AlgorithmRule<Op>, Op>> {
  /// The forward values that `pullBack` uses.
  static bool isRead(Value value, Operation *op) {
    bool isResult = value.getDefiningOp() == op;
    if (isa<CumsumOp, PutOp>(op))
      return isa<SelectionType>(value.getType());
    if (isa<RecurrenceOp, SolveLowerOp, SolveOp>(op))
      return isResult || value == op->getOperand(0);
    return isResult || isa<ScatterMaxOp>(op);
  }

  void getReads(Operation *op, const Activity &,
                SmallVectorImpl<Value> &reads) const {
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (isRead(value, op))
        reads.push_back(value);
  }

  static Terms collect(Operation *op, Sweep &sweep, ValueRange differentiated,
                       function_ref<Value(Value)> findDerivative) {
    auto wrap = [&](Value value) {
      return Expr(sweep.getBuilder(), sweep.getLoc(), value);
    };
    Terms terms{sweep, llvm::map_to_vector<2>(op->getOperands(), wrap),
                llvm::map_to_vector<2>(op->getResults(), wrap)};
    for (Value value : getFloating(differentiated)) {
      Value derivative = findDerivative(value);
      terms.reached.push_back(!!derivative);
      terms.d.push_back(derivative ? wrap(derivative)
                                   : wrap(value).constant(0));
    }
    return terms;
  }

  LogicalResult reverse(Operation *op, ReverseSweep &sweep) const {
    Terms terms = collect(op, sweep, op->getResults(), [&](Value result) {
      return sweep.getCotangent(result);
    });
    for (Expr &value : llvm::concat<Expr>(terms.x, terms.y))
      if (isRead(value, op))
        value = value.with(sweep.read(value));
    for (auto [operand, cotangent] : llvm::zip_equal(
             getFloating(op->getOperands()), pullBack(cast<Op>(op), terms)))
      sweep.contribute(operand, cotangent);
    return success();
  }

  LogicalResult forward(Operation *op, ForwardSweep &sweep) const {
    Terms terms = collect(op, sweep, op->getOperands(), [&](Value operand) {
      return sweep.getTangent(operand);
    });
    for (auto [result, tangent] : llvm::zip_equal(
             getFloating(op->getResults()), pushForward(cast<Op>(op), terms)))
      sweep.setTangent(result, tangent);
    return success();
  }
};
} // namespace

void topos::attachAlgorithmRules(MLIRContext &context) {
  attachToEach<AlgorithmRule, CumsumOp, RecurrenceOp, PutOp, ScatterMaxOp,
               SolveLowerOp, SolveOp, CholeskyOp, LuOp, QrOp, EighOp>(context);
}
