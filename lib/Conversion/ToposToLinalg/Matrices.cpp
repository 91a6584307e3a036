//===- Matrices.cpp - Lowers the ops that factorize and solve -------------===//
//
// A large matrix is halved until its blocks fit a strip of registers, so nearly
// all the work is in products. Those subtract their terms one by one, as the
// interpreter does. Every matrix here is [batch, rows, columns], and its rows
// are static. A matrix of a dynamic order is expanded instead.
//
//===----------------------------------------------------------------------===//

#include "Conversion/Expansions.h"
#include "Conversion/ToposToLinalg/Loops.h"
#include "Conversion/ToposToLinalg/Lowerings.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace topos;
using namespace topos::lowering;
using arith::CmpIPredicate;

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

/// Where to cut `axis` into whole leaves and the rest, or 0 if it is a leaf.
static int64_t findCut(Expr matrix, int64_t axis) {
  int64_t extent = matrix.getType().getDimSize(axis);
  int64_t leaf = getStripWidth(matrix.getType().getElementType());
  return llvm::divideCeilSigned(extent, leaf) / 2 * leaf;
}

static std::pair<Expr, Expr> split(Expr x, int64_t axis, int64_t cut) {
  return {x.narrow(axis, 0, cut), x.narrow(axis, cut, x.getExtent(axis) - cut)};
}

static Expr subtractProduct(LinalgBuilder &b, Expr from, Expr left,
                            Expr right) {
  auto getMap = [&](unsigned rows, unsigned columns) {
    return AffineMap::getMultiDimMapWithTargets(4, {0, rows, columns},
                                                b.getContext());
  };
  return from.with(b.update(
      {{-left, getMap(1, 3)}, {right, getMap(3, 2)}}, {from, getMap(1, 2)},
      /*reductionLoops=*/3, [&](ValueRange x) {
        return b.add(x[2], arith::MulFOp::create(b, x[0], x[1]));
      }));
}

/// `Expr::takeRows`, without a check of what is known to be a permutation.
static Expr permuteRows(LinalgBuilder &b, Expr x, Expr order) {
  int64_t rank = x.getRank();
  return x.with(b.map(
      x.getShape(), x.getType().getElementType(),
      {{order, b.getMultiDimIdentityMap(rank).getMajorSubMap(2)}},
      [&](ValueRange row) {
        Values position = {linalg::IndexOp::create(b, 0), b.toIndex(row[0])};
        if (rank == 3)
          position.push_back(linalg::IndexOp::create(b, 2));
        return tensor::ExtractOp::create(b, x, position);
      }));
}

//===----------------------------------------------------------------------===//
// Leaves
//===----------------------------------------------------------------------===//

/// `row`, less `getFactor(j)` times each of the first `count` rows of `done`.
static Value eliminate(LinalgBuilder &b, Value row, Value done, Value count,
                       function_ref<Value(Value)> getFactor) {
  Value zero = b.index(0);
  return repeat(b, zero, count, row, [&](Value j, ValueRange held) -> Values {
    Value other =
        readRow(b, done, {zero, j, zero}, getTensorType(done).getDimSize(2));
    Value term = arith::MulFOp::create(b, splat(b, getFactor(j), row), other);
    return {arith::SubFOp::create(b, held[0], term)};
  })[0];
}

/// The lanes of `before` up to `column`, then `at`, and then those of `after`.
static Value joinAt(LinalgBuilder &b, Value column, Value before, Value at,
                    Value after) {
  auto type = cast<VectorType>(after.getType()).clone(b.getI32Type());
  Value lanes = arith::ConstantOp::create(
      b, b.getI32VectorAttr(
             llvm::to_vector(llvm::seq<int32_t>(type.getNumElements()))));
  Value here =
      splat(b, arith::IndexCastOp::create(b, b.getI32Type(), column), after);
  Value isAt = arith::CmpIOp::create(b, CmpIPredicate::eq, lanes, here);
  Value isAfter = arith::CmpIOp::create(b, CmpIPredicate::sgt, lanes, here);
  return arith::SelectOp::create(
      b, isAfter, after,
      arith::SelectOp::create(b, isAt, splat(b, at, after), before));
}

static Value solveLeaf(LinalgBuilder &b, Value lower, Value rhs,
                       bool hasUnitDiagonal) {
  int64_t n = getTensorType(rhs).getDimSize(1);
  return buildInStrips(
      b, rhs, /*cycles=*/2 * n * n,
      [&](Value entry, StripReader read, Value strip) {
        // The rows of the strip itself may all compete for one set of the
        // cache.
        RankedTensorType type = getTensorType(strip);
        Value zero = b.index(0),
              copy = allocate(b, b.getShape(strip), type.getElementType());
        return repeat(
            b, n, {strip, copy}, [&](Value i, ValueRange held) -> Values {
              auto getFactor = [&](Value j) -> Value {
                return tensor::ExtractOp::create(b, lower,
                                                 ValueRange{entry, i, j});
              };
              Value row = eliminate(b, read(0, i), held[1], i, getFactor);
              if (!hasUnitDiagonal)
                row =
                    arith::DivFOp::create(b, row, splat(b, getFactor(i), row));
              return {writeRow(b, row, held[0], {zero, i, zero}),
                      writeRow(b, row, held[1], {zero, i, zero})};
            })[0];
      });
}

/// Lᵀ, from the upper triangle of `a`.
static Value choleskyLeaf(LinalgBuilder &b, Value a) {
  RankedTensorType type = getTensorType(a);
  int64_t n = type.getDimSize(1);
  return buildInParts(
      b, b.empty(b.getShape(a), type.getElementType()), /*width=*/std::nullopt,
      /*cycles=*/2 * n * n, [&](Value entry, Value, ValueRange part) {
        Value zero = b.index(0);
        return repeat(b, n, part, [&](Value i, ValueRange upper) -> Values {
          auto getFactor = [&](Value j) -> Value {
            return tensor::ExtractOp::create(b, upper[0],
                                             ValueRange{zero, j, i});
          };
          Value row = eliminate(b, readRow(b, a, {entry, i, zero}, n), upper[0],
                                i, getFactor);
          Value root =
              math::SqrtOp::create(b, vector::ExtractOp::create(b, row, i));
          Value zeros = splat(b, b.constant(type.getElementType(), 0), row);
          row = joinAt(b, i, zeros, root,
                       arith::DivFOp::create(b, row, splat(b, root, row)));
          return {writeRow(b, row, upper[0], {zero, i, zero})};
        });
      })[0];
}

/// The factors of a tall `a`, and the order of its rows.
static Values luLeaf(LinalgBuilder &b, Value a) {
  RankedTensorType type = getTensorType(a);
  int64_t m = type.getDimSize(1), n = type.getDimSize(2);
  Value zero = b.index(0), end = b.index(m);
  auto get = [&](Value x, Value i, Value j) -> Value {
    return tensor::ExtractOp::create(b, x, ValueRange{zero, i, j});
  };
  auto getRow = [&](Value x, Value i) {
    return readRow(b, x, {zero, i, zero}, n);
  };
  auto setRow = [&](Value x, Value i, Value row) {
    return writeRow(b, row, x, {zero, i, zero});
  };
  auto setOrder = [&](Value order, Value i, Value source) -> Value {
    return tensor::InsertOp::create(b, source, order, ValueRange{zero, i});
  };

  auto eliminateColumn = [&](Value j, ValueRange held) -> Values {
    Value x = held[0], order = held[1], next = b.add(j, b.index(1));
    auto getSize = [&](Value i) {
      return math::AbsFOp::create(b, get(x, i, j));
    };
    Value best = repeat(
        b, next, end, {j, getSize(j)}, [&](Value i, ValueRange held) -> Values {
          Value size = getSize(i);
          Value wins = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, size,
                                             held[1]);
          return {arith::SelectOp::create(b, wins, i, held[0]),
                  arith::SelectOp::create(b, wins, size, held[1])};
        })[0];
    Value pivot = get(x, best, j), pivotRow = getRow(x, best);
    x = setRow(setRow(x, best, getRow(x, j)), j, pivotRow);
    Value source = tensor::ExtractOp::create(b, order, ValueRange{zero, best});
    order = setOrder(order, best,
                     tensor::ExtractOp::create(b, order, ValueRange{zero, j}));

    Value isZero = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, pivot,
                                         b.constant(pivot.getType(), 0));
    pivot = arith::SelectOp::create(b, isZero, b.constant(pivot.getType(), 1),
                                    pivot);
    x = repeat(b, next, end, x, [&](Value i, ValueRange held) -> Values {
      Value factor = arith::DivFOp::create(b, get(held[0], i, j), pivot),
            row = getRow(held[0], i);
      Value term = arith::MulFOp::create(b, splat(b, factor, row), pivotRow);
      return {setRow(
          held[0], i,
          joinAt(b, j, row, factor, arith::SubFOp::create(b, row, term)))};
    })[0];
    return {x, setOrder(order, j, source)};
  };
  Lengths shape = b.getShape(a);
  Values outputs = {b.empty(shape, type.getElementType()),
                    b.empty(ArrayRef(shape).drop_back(), b.getI32Type())};
  return buildInParts(
      b, outputs, /*width=*/std::nullopt,
      /*cycles=*/8 * m * n, [&](Value entry, Value, ValueRange parts) {
        Values start =
            repeat(b, m, parts, [&](Value i, ValueRange held) -> Values {
              return {
                  setRow(held[0], i, readRow(b, a, {entry, i, zero}, n)),
                  setOrder(held[1], i,
                           arith::IndexCastOp::create(b, b.getI32Type(), i))};
            });
        return repeat(b, n, start, eliminateColumn);
      });
}

//===----------------------------------------------------------------------===//
// Halving
//===----------------------------------------------------------------------===//

static Expr solveLower(LinalgBuilder &b, Expr lower, Expr rhs,
                       bool hasUnitDiagonal) {
  int64_t cut = findCut(lower, 1);
  if (cut == 0)
    return rhs.with(solveLeaf(b, lower, rhs, hasUnitDiagonal));
  auto [above, below] = split(lower, 1, cut);
  auto [left, corner] = split(below, 2, cut);
  auto [first, second] = split(rhs, 1, cut);
  first = solveLower(b, above.narrow(2, 0, cut), first, hasUnitDiagonal);
  second = solveLower(b, corner, subtractProduct(b, second, left, first),
                      hasUnitDiagonal);
  return Expr::concat({first, second}, 1);
}

/// Lᵀ, from the upper triangle of `a`. That way a leaf works along rows.
static Expr cholesky(LinalgBuilder &b, Expr a) {
  int64_t n = a.getType().getDimSize(1), cut = findCut(a, 1);
  if (cut == 0)
    return a.with(choleskyLeaf(b, a));
  auto [above, below] = split(a, 1, cut);
  auto [first, right] = split(above, 2, cut);
  first = cholesky(b, first);
  right = solveLower(b, first.transpose(), right, /*hasUnitDiagonal=*/false);
  Expr corner = cholesky(b, subtractProduct(b, below.narrow(2, cut, n - cut),
                                            right.transpose(), right));
  Expr top = Expr::concat({first, right}, 2);
  return Expr::concat({top, corner.pad(2, cut, n)}, 1);
}

static std::pair<Expr, Expr> lu(LinalgBuilder &b, Expr a) {
  int64_t cut = findCut(a, 2);
  if (cut == 0) {
    Values results = luLeaf(b, a);
    return {a.with(results[0]), a.with(results[1])};
  }
  auto [leftColumns, rightColumns] = split(a, 2, cut);
  auto [factors, order] = lu(b, leftColumns);
  auto [first, left] = split(factors, 1, cut);
  auto [right, rest] = split(permuteRows(b, rightColumns, order), 1, cut);
  right = solveLower(b, first, right, /*hasUnitDiagonal=*/true);
  auto [corner, laterOrder] = lu(b, subtractProduct(b, rest, left, right));

  auto [settled, unsettled] = split(order, 1, cut);
  Expr top = Expr::concat({first, right}, 2);
  Expr bottom = Expr::concat({permuteRows(b, left, laterOrder), corner}, 2);
  return {Expr::concat({top, bottom}, 1),
          Expr::concat({settled, permuteRows(b, unsettled, laterOrder)}, 1)};
}

static Expr getMatrices(LinalgBuilder &b, Value value) {
  Lengths shape = b.getShape(value);
  return Expr(b, b.getLoc(), value)
      .reshape({getVolume(ArrayRef(shape).drop_back(2)), shape.end()[-2],
                shape.back()});
}

/// Whether the types say the order of the matrix, wherever that counts.
static bool hasStaticOrder(ValueRange operands) {
  return ShapedType::isStatic(getTensorType(operands[0]).getShape().back()) &&
         llvm::all_of(operands, [](Value x) {
           return ShapedType::isStatic(getTensorType(x).getShape().end()[-2]);
         });
}

static Values lowerSolve(LinalgBuilder &b, SolveLowerOp op, ValueRange x) {
  Expr lower = getMatrices(b, x[0]);
  return {solveLower(b, lower, getMatrices(b, x[1]), op.getUnitDiagonal())
              .reshape(b.getResultShape())};
}

static Values lowerCholesky(LinalgBuilder &b, CholeskyOp, ValueRange x) {
  Expr upper = cholesky(b, getMatrices(b, x[0]).transpose());
  // After a pivot that is not positive, no later one is.
  Length n = upper.getExtent(1);
  Expr last = upper.narrow(1, n - 1, 1).narrow(2, n - 1, 1).mergeFirst(3);
  Expr lower = last.compare(Predicate::Gt, 0)
                   .spreadBehind(upper)
                   .where(upper.transpose(), std::nan(""));
  return {lower.keep(Predicate::Ge).reshape(b.getResultShape())};
}

static Values lowerLu(LinalgBuilder &b, LuOp, ValueRange x) {
  auto [factors, order] = lu(b, getMatrices(b, x[0]));
  return {factors.reshape(b.getResultShape(0)),
          order.reshape(b.getResultShape(1))};
}

void lowering::addMatrices(const Lowerings &lowerings) {
  auto addHalving = [&](auto lower) {
    using Op =
        typename llvm::function_traits<decltype(lower)>::template arg_t<1>;
    lowerings.add([=](LinalgBuilder &b, Op op, ValueRange x) {
      return hasStaticOrder(x) ? lower(b, op, x) : expand(b, op, x);
    });
  };
  addHalving(lowerSolve);
  addHalving(lowerCholesky);
  addHalving(lowerLu);
  for (StringRef name : {SolveOp::getOperationName(), QrOp::getOperationName(),
                         EighOp::getOperationName()})
    lowerings.add(name, [](LinalgBuilder &b, ValueRange x) {
      return expand(b, b.op, x);
    });
}
