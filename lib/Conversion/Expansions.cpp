//===- Expansions.cpp - Topos ops in terms of simpler ones ----------------===//

#include "Conversion/Expansions.h"

#include "Dialect/IR/ShapeFormulas.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace topos;

using Exprs = SmallVector<Expr, 4>;

static Exprs wrap(Expr like, ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](Value x) { return like.with(x); });
}

/// A loop whose counter takes each value in [begin, end), or else those from
/// the last down.
static Exprs repeat(const Length &begin, const Length &end, bool isDownward,
                    const Exprs &carried,
                    function_ref<Exprs(Value, Exprs)> body) {
  Expr any = carried.front();
  auto buildBody = [&](OpBuilder &, Location, Value counter, ValueRange held) {
    if (isDownward)
      counter = any.create<arith::SubIOp>(any.index(begin + end - 1), counter);
    any.create<scf::YieldOp>(
        llvm::to_vector_of<Value>(body(counter, wrap(any, held))));
  };
  Value lower = any.index(begin), upper = any.index(end);
  return wrap(any, any.create<scf::ForOp>(lower, upper, any.index(1),
                                          llvm::to_vector_of<Value>(carried),
                                          buildBody)
                       .getResults());
}

/// `x`, known to have `shape`.
static Expr expect(Expr x, const Lengths &shape) {
  return x.getShape() == shape ? x : x.apply<ExpectOp>(shape);
}

static Expr getIdentity(Expr like) {
  return like.constant(1).keep(Predicate::Eq);
}

static Expr multiplyOuter(Expr column, Expr row) {
  Expr left = column.spread(-1, row.getExtent(-1));
  return left * row.spread(-2, column.getExtent(-1));
}

/// 1 in place of each 0.
static Expr avoidZero(Expr x) {
  return x.compare(Predicate::Eq, 0).where(1, x);
}

static Expr findFirstLargest(Expr x) {
  return x.apply<ArgmaxAlongOp>(x.getRank() - 1,
                                IntegerType::get(x.getType().getContext(), 32));
}

//===----------------------------------------------------------------------===//
// Scans and rows
//===----------------------------------------------------------------------===//

template <typename Op>
static Expr scan(Op op, Exprs x) {
  Type element = x.back().getType().getElementType();
  for (Expr &operand : x)
    operand = operand.convert(
        element.isFloat(16) ? Float32Type::get(op.getContext()) : element);
  int64_t axis = op.getAxis();
  Length n = x.back().getExtent(axis);
  bool isReverse = op.getReverse();
  Expr first = x.back().narrow(axis, isReverse ? n - 1 : Length(0), 1);
  auto step = [&](Value i, Exprs held) -> Exprs {
    auto read = [&](Expr operand) {
      return operand.apply<NarrowAtOp>(i, axis, int64_t{1});
    };
    Expr carried = x.size() == 2 ? read(x.front()) * held[1] : held[1];
    Expr y = carried + read(x.back());
    return {held[0].apply<UpdateAtOp>(y, i, axis), y};
  };
  return repeat(!isReverse, n - isReverse, isReverse, {x.back(), first},
                step)[0]
      .convert(element);
}

static Expr put(Expr table, Expr rows, Expr selection) {
  Type wide = IntegerType::get(table.getType().getContext(), 64);
  Expr numbers = rows.with(rows.create<IotaOp>(rows.getExtent(0), wide));
  Expr none =
      table.with(table.create<IotaOp>(table.getExtent(0), wide)).constant(-1);
  Expr last = none.apply<ScatterMaxOp>(numbers, selection);
  Expr isPut = last.compare(Predicate::Ge, 0);
  return isPut.spreadBehind(table).where(rows.takeRows(isPut.where(last, 0)),
                                         table);
}

//===----------------------------------------------------------------------===//
// Elimination
//===----------------------------------------------------------------------===//

/// Each row, once it is done, is taken from all later ones.
static Expr solveLower(Expr lower, Expr rhs, bool hasUnitDiagonal) {
  Expr rows = rhs.positions(-2);
  auto finishRow = [&](Value j, Exprs held) -> Exprs {
    Expr factors = lower.at(-1, j), row = held[0].at(-2, j);
    if (!hasUnitDiagonal)
      row = row / factors.at(-1, j).spreadBehind(row);
    Expr x = held[0].withAt(-2, j, row);
    Expr here = rows.at(-2, j).spread(-2, rows.getExtent(-2));
    return {rows.compare(Predicate::Gt, here)
                .where(x - multiplyOuter(factors, row), x)};
  };
  return repeat(0, rhs.getExtent(-2), /*isDownward=*/false, {rhs},
                finishRow)[0];
}

/// Likewise with each column.
static Expr cholesky(Expr a) {
  Expr columns = a.positions(-1);
  Length n = a.getExtent(-1);
  auto finishColumn = [&](Value j, Exprs held) -> Exprs {
    Expr column = held[0].at(-1, j), root = column.at(-1, j).sqrt();
    column = (column / root.spreadBehind(column)).withAt(-1, j, root);
    Expr x = held[0].withAt(-1, j, column);
    Expr here = columns.at(-1, j).spread(-1, n);
    return {columns.compare(Predicate::Gt, here)
                .where(x - multiplyOuter(column, column), x)};
  };
  Expr l = repeat(0, n, /*isDownward=*/false, {a}, finishColumn)[0];
  Expr isBad = l.compare(Predicate::Gt, 0)
                   .where(0, l.constant(1))
                   .keep(Predicate::Eq)
                   .max(-1)
                   .max(-1);
  return isBad.spreadBehind(l).where(std::nan(""), l).keep(Predicate::Ge);
}

static Exprs lu(Expr a) {
  Expr rows = a.positions(-2), columns = a.positions(-1);
  Expr numbers = rows.max(-1);
  Length n = a.getExtent(-1);
  return repeat(
      0, n, /*isDownward=*/false, {a, numbers},
      [&](Value j, Exprs held) -> Exprs {
        Expr here = columns.at(-1, j);
        Expr sizes = numbers.compare(Predicate::Ge, here)
                         .where(held[0].at(-1, j).abs(), -1);
        Expr best = findFirstLargest(sizes).spread(-1, n);
        Expr others = numbers.compare(Predicate::Eq, best).where(here, numbers);
        Expr swap = numbers.compare(Predicate::Eq, here).where(best, others);
        Expr x = held[0].takeRows(swap), pivotRow = x.at(-2, j);
        Expr factors =
            x.at(-1, j) / avoidZero(pivotRow.at(-1, j)).spread(-1, n);

        here = here.spread(-1, n);
        Expr rest = columns.compare(Predicate::Gt, here)
                        .where(x - multiplyOuter(factors, pivotRow), x);
        rest = columns.compare(Predicate::Eq, here)
                   .where(factors.spread(-1, n), rest);
        return {rows.compare(Predicate::Gt, here).where(rest, x),
                held[1].takeRows(swap)};
      });
}

static Expr solve(SolveOp op, LuOp lu, Expr rhs) {
  Expr factors = rhs.with(lu.getFactors()), order = rhs.with(lu.getOrder());
  if (!op.getTransposed())
    return factors.solveUpper(
        factors.solveLower(rhs.takeRows(order), /*hasUnitDiagonal=*/true));
  factors = factors.transpose();
  return factors.solveUpper(factors.solveLower(rhs), /*hasUnitDiagonal=*/true)
      .scatterRows(order, rhs.getExtent(-2));
}

//===----------------------------------------------------------------------===//
// Reflections
//===----------------------------------------------------------------------===//

/// Multiplies `a` by I - tau · v · vᵀ from the left.
static Expr reflect(Expr a, Expr v, Expr tau) {
  Expr along = (v.spread(-1, a.getExtent(-1)) * a).sum(-2);
  return a - multiplyOuter(tau.spreadBehind(v) * v, along);
}

static Exprs qr(Expr a) {
  Length n = a.getExtent(-1);
  Expr below = a.isWhere(Predicate::Gt), identity = getIdentity(a);
  auto clearColumn = [&](Value j, Exprs held) -> Exprs {
    Expr column = held[0].at(-1, j), isBelow = below.at(-1, j),
         alpha = column.at(-1, j);
    Expr scale = avoidZero(
        isBelow.where(column, alpha.spreadBehind(column)).abs().max(-1));
    Expr head = alpha / scale,
         x = isBelow.where(column / scale.spreadBehind(column), 0);
    Expr tail = (x * x).sum(-1), isClear = tail.compare(Predicate::Eq, 0);
    Expr norm = scale * (head * head + tail).sqrt();
    Expr beta = alpha.compare(Predicate::Lt, 0).where(norm, -norm);
    Expr tau = isClear.where(0, (beta - alpha) / beta);
    Expr v = isBelow.where(
        column / isClear.where(1, alpha - beta).spreadBehind(column),
        identity.at(-1, j));
    return {reflect(held[0], v, tau), held[1].withAt(-2, j, v),
            held[2].withAt(-1, j, tau)};
  };
  Expr normals = a.transpose().constant(0);
  Exprs done = repeat(0, n, /*isDownward=*/false,
                      {a, normals, normals.sum(-1).constant(0)}, clearColumn);
  Exprs q = repeat(0, n, /*isDownward=*/true, {identity},
                   [&](Value j, Exprs held) -> Exprs {
                     Expr v = done[1].at(-2, j);
                     return {reflect(held[0], v, done[2].at(-1, j))};
                   });
  return {q[0], done[0].narrow(-2, 0, n).keep(Predicate::Le)};
}

//===----------------------------------------------------------------------===//
// Rotations
//===----------------------------------------------------------------------===//

static Expr getDiagonal(Expr x) { return x.keep(Predicate::Eq).sum(-1); }

/// As at a tournament, the first stays and the others move round the table.
static Expr changeSeats(Expr x, int64_t axis) {
  Length half = x.getExtent(axis) / 2;
  if (half == 1)
    return x;
  Exprs parts;
  for (auto [start, length] : {std::pair<Length, Length>{0, 1},
                               {half, 1},
                               {1, (half - 2).atLeast(0)},
                               {half + 1, half - 1},
                               {half - 1, (half - 1).atMost(1)}})
    if (length != 0)
      parts.push_back(x.narrow(axis, start, length));
  return expect(Expr::concat(parts, axis), x.getShape());
}

/// Rotates row and column i with i + half, for all i at once, and moves on to
/// the next pairs. Also returns which of those entries were more than `least`.
static Exprs rotatePairs(Expr a, Expr basis, Expr least) {
  Length whole = a.getExtent(-1), half = whole / 2;
  auto getEntries = [&](const Length &row, const Length &column) {
    return getDiagonal(a.narrow(-2, row, half).narrow(-1, column, half));
  };
  Expr between = getEntries(0, half), first = getEntries(0, 0);
  Expr isLarge =
      between.abs().compare(Predicate::Gt, least.spreadBehind(between));
  Expr theta = (getEntries(half, half) - first) / (between * 2);
  Expr tangent = 1 / (theta.abs() + (theta * theta + 1).sqrt());
  tangent = isLarge.where(
      theta.compare(Predicate::Lt, 0).where(-tangent, tangent), 0);
  Expr cosine = 1 / (tangent * tangent + 1).sqrt(), sine = tangent * cosine;

  auto rotate = [&](Expr x, int64_t axis) {
    Expr c = cosine.spread(-3 - axis, whole), s = sine.spread(-3 - axis, whole);
    Expr p = x.narrow(axis, 0, half), q = x.narrow(axis, half, half);
    return expect(Expr::concat({c * p - s * q, s * p + c * q}, axis),
                  x.getShape());
  };
  Expr gap = a.positions(-2) - a.positions(-1);
  Expr isCleared = gap.compare(Predicate::Lt, 0)
                       .where(-gap, gap)
                       .compare(Predicate::Eq, gap.filled(half));
  a = isCleared.where(0, rotate(rotate(a, -2), -1));
  return {changeSeats(changeSeats(a, -2), -1),
          changeSeats(rotate(basis, -1), -1), isLarge};
}

/// Returns `a` and the basis after the first sweep in which nothing rotates.
static Exprs diagonalize(Expr a, Expr least) {
  Type counter = IntegerType::get(a.getType().getContext(), 32);
  Expr zero = a.with(a.create<IotaOp>(int64_t{1}, counter)).reshape({});
  // The third value counts down the sweeps that may be left.
  SmallVector<Value> starts = {a, getIdentity(a),
                               zero.constant(EighOp::kMostSweeps)};
  auto test = [&](OpBuilder &, Location, ValueRange held) {
    Expr goesOn = a.with(held[2]).compare(Predicate::Gt, 0);
    a.create<scf::ConditionOp>(
        a.create<tensor::ExtractOp>(goesOn, ValueRange()).getResult(), held);
  };
  auto sweep = [&](OpBuilder &, Location, ValueRange held) {
    Exprs next = repeat(
        1, a.getExtent(-1), /*isDownward=*/false,
        {a.with(held[0]), a.with(held[1]), zero}, [&](Value, Exprs x) {
          Exprs y = rotatePairs(x[0], x[1], least);
          y[2] = x[2] + y[2].convert(counter).mergeFirst(y[2].getRank()).max(0);
          return y;
        });
    Expr left = next[2].compare(Predicate::Gt, 0).where(a.with(held[2]) - 1, 0);
    a.create<scf::YieldOp>(ValueRange{next[0], next[1], left});
  };
  return wrap(a, a.create<scf::WhileOp>(TypeRange(ValueRange(starts)), starts,
                                        test, sweep)
                     .getResults());
}

static Exprs eigh(Expr given) {
  Length n = given.getExtent(-1), even = (n + 1) / 2 * 2;
  Expr half = given / 2,
       a = (half + half.transpose()).pad(-2, 0, even).pad(-1, 0, even);
  Expr scale = a.abs().max(-1).max(-1);
  int precision = static_cast<int>(
      cast<FloatType>(a.getType().getElementType()).getFPMantissaWidth());
  Exprs done = diagonalize(a, scale * std::ldexp(1.0, 1 - precision));

  Expr values = getDiagonal(done[0]).narrow(-1, 0, n);
  Expr order =
      values.apply<ArgsortOp>(values.getRank() - 1, n, /*descending=*/false);
  Expr vectors = done[1].narrow(-2, 0, n).transpose().takeRows(order);
  Expr isLargest = vectors.positions(-1).compare(
      Predicate::Eq, findFirstLargest(vectors.abs()).spread(-1, n));
  Expr isNegative =
      isLargest.where(vectors, 0).sum(-1).compare(Predicate::Lt, 0);
  vectors = isNegative.spread(-1, n).where(-vectors, vectors).transpose();
  // This is NaN unless all entries were finite.
  Expr poison = scale - scale;
  return {values.takeRows(order) + poison.spreadBehind(values),
          vectors + poison.spreadBehind(vectors)};
}

/// Gives the operands of a matrix op the same types wherever their extents are
/// the same, as the carries of a loop need.
static void shareExtents(Operation *op, Exprs &x) {
  Lengths shape = x[0].getShape();
  auto share = [](Length &extent, const Length &other) {
    extent = other.isStatic() ? other : extent;
  };
  if (x.size() == 2)
    for (int64_t axis : llvm::seq(x[0].getRank() - 1))
      share(shape[axis], x[1].getExtent(axis));
  if (!isa<QrOp>(op)) {
    share(shape.end()[-2], shape.back());
    shape.back() = shape.end()[-2];
  }
  x[0] = expect(x[0], shape);
  if (x.size() == 2) {
    shape.back() = x[1].getExtent(-1);
    x[1] = expect(x[1], shape);
  }
}

SmallVector<Value> topos::expand(OpBuilder &builder, Operation *op,
                                 ValueRange operands) {
  if (operands.empty() || failed(ShapeFormulas::of(op)))
    return {};
  Exprs x = wrap({builder, op->getLoc(), operands.front()}, operands);
  if (isa<CholeskyOp, EighOp, LuOp, QrOp, SolveLowerOp, SolveOp>(op))
    shareExtents(op, x);
  return llvm::to_vector_of<Value>(
      TypeSwitch<Operation *, Exprs>(op)
          .Case<CumsumOp, RecurrenceOp>(
              [&](auto op) { return Exprs{scan(op, x)}; })
          .Case([&](PutOp) { return Exprs{put(x[0], x[1], x[2])}; })
          .Case([&](SolveOp op) {
            return Exprs{
                solve(op, LuOp::create(builder, op.getLoc(), x[0]), x[1])};
          })
          .Case([&](SolveLowerOp op) {
            return Exprs{solveLower(x[0], x[1], op.getUnitDiagonal())};
          })
          .Case([&](CholeskyOp) { return Exprs{cholesky(x[0])}; })
          .Case([&](LuOp) { return lu(x[0]); })
          .Case([&](QrOp) { return qr(x[0]); })
          .Case([&](EighOp) { return eigh(x[0]); })
          .Default(Exprs()));
}

/// `x` with a `type` that may say more about its extents, or less.
static Value castTo(Expr x, RankedTensorType type) {
  Lengths shape = x.getShape();
  for (auto [extent, entry] : llvm::zip_equal(shape, type.getShape()))
    extent = ShapedType::isStatic(entry) ? entry : extent;
  x = expect(x, shape);
  return x.getType() == type ? x : x.with(x.create<tensor::CastOp>(type, x));
}

void topos::expandSolves(Operation *root) {
  DenseMap<std::pair<Block *, Value>, LuOp> known;
  root->walk([&](Operation *op) {
    if (!isa<LuOp, SolveOp>(op) || failed(ShapeFormulas::of(op)))
      return;
    LuOp &factors = known[{op->getBlock(), op->getOperand(0)}];
    IRRewriter rewriter(op);
    Exprs x = wrap({rewriter, op->getLoc(), nullptr}, op->getOperands());
    if (!factors)
      factors = x[0].create<LuOp>(x[0]);
    SmallVector<Value> results(factors->getResults());
    if (auto system = dyn_cast<SolveOp>(op)) {
      shareExtents(op, x);
      results = {solve(system, factors, x[1])};
    }
    for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
      result = castTo(x[0].with(result), cast<RankedTensorType>(type));
    rewriter.replaceOp(op, results);
  });
}
