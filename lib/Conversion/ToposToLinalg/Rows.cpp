//===- Rows.cpp - Lowers ops that select rows -----------------------------===//

#include "Conversion/ToposToLinalg/Lowerings.h"
#include "topos/Conversion/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

static Value checkIndices(LinalgBuilder &b, SelectionOp op, ValueRange x) {
  Length vocab = b.getFirstSize(op.getVocab());
  std::string range = vocab.isStatic()
                          ? "[0, " + std::to_string(vocab.getEntry()) + ")"
                          : "a vocab of " + kRightSide.str();
  Value end = b.index(vocab);
  forEachRow(b, x[0], {}, [&](Value, Value index, ValueRange) {
    // As an unsigned number, a negative index is past any end.
    b.check(arith::CmpIPredicate::ult, index, end,
            "index {} is outside " + range);
    return ValueRange();
  });
  return b.round(x[0], b.getResultElement());
}

/// Builds the result with a generic whose body gets the index of its row.
static Value mapRows(LinalgBuilder &b, Value indices,
                     LinalgBuilder::Body body) {
  auto row = AffineMap::get(b.getResultShape().size(), /*symbolCount=*/0,
                            b.getAffineDimExpr(0));
  return b.map({{indices, row}}, body);
}

static Value oneHot(LinalgBuilder &b, OneHotOp, ValueRange x) {
  Type element = b.getResultElement();
  return mapRows(b, x[0], [&](ValueRange index) {
    Value column = arith::IndexCastOp::create(b, index[0].getType(),
                                              linalg::IndexOp::create(b, 1));
    Value isHot =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, index[0], column);
    Value one = b.constant(element, 1);
    return arith::SelectOp::create(b, isHot, one, b.constant(element, 0));
  });
}

static Value gather(LinalgBuilder &b, GatherOp op, ValueRange x) {
  return mapRows(b, x[1], [&](ValueRange index) {
    SmallVector<Value> position{b.toIndex(index[0])};
    for (int64_t axis = 1; axis < op.getType().getRank(); ++axis)
      position.push_back(linalg::IndexOp::create(b, axis));
    return tensor::ExtractOp::create(b, x[0], position);
  });
}

/// Updates `table` with each of `rows` in turn. `combine` gets an element of
/// the row, and then that of the table.
static Value combineRows(LinalgBuilder &b, Value table, Value rows,
                         Value indices, LinalgBuilder::Body combine) {
  auto updateRow = [&](Value row, Value index, ValueRange current) {
    Value term = b.extractWindow(rows, /*axis=*/0, row);
    Value held = b.extractWindow(current[0], /*axis=*/0, index);
    Value updated = b.update({term}, held, {}, combine);
    return b.insertWindow(updated, current[0], /*axis=*/0, index);
  };
  return forEachRow(b, indices, table, updateRow)[0];
}

static Value scatterIn(LinalgBuilder &b, Type sumType, Value rows,
                       Value indices) {
  Type element = b.getResultElement();
  Value zeros = b.fill(b.getResultShape(), b.constant(sumType, 0));
  Value sums = combineRows(b, zeros, rows, indices, [&](ValueRange x) {
    return b.add(x[1], b.cast(x[0], sumType));
  });
  return b.round(b.round(sums, getComputeType(element)), element);
}

static Value scatter(LinalgBuilder &b, Value rows, Value indices, bool widens) {
  Type plain = getComputeType(b.getResultElement()), wide = b.getF64Type();
  Length count = b.getExtent(indices, 0);
  if (!widens || !plain.isF32())
    return scatterIn(b, plain, rows, indices);
  if (count.isStatic())
    return scatterIn(b, count.getEntry() > kMostPlainTerms ? wide : plain, rows,
                     indices);

  auto sumIn = [&](Type type) {
    return [&, type](OpBuilder &, Location) {
      scf::YieldOp::create(b, scatterIn(b, type, rows, indices));
    };
  };
  Value terms = b.index(count);
  Value isLong = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, terms,
                                       b.index(kMostPlainTerms));
  return scf::IfOp::create(b, isLong, sumIn(wide), sumIn(plain)).getResult(0);
}

static Value put(LinalgBuilder &b, PutOp, ValueRange x) {
  return forEachRow(
      b, x[2], x[0], [&](Value row, Value index, ValueRange table) {
        return b.insertWindow(b.extractWindow(x[1], /*axis=*/0, row), table[0],
                              /*axis=*/0, index);
      })[0];
}

static Value scatterMax(LinalgBuilder &b, ScatterMaxOp op, ValueRange x) {
  arith::AtomicRMWKind kind = getMaximumKind(op.getType().getElementType());
  return combineRows(b, x[0], x[1], x[2], [&](ValueRange pair) {
    return getReductionOp(kind, b, b.getLoc(), pair[1], pair[0]);
  });
}

void lowering::addRows(const Lowerings &lowerings, bool widenLongScatters) {
  lowerings.add(checkIndices);
  lowerings.add(oneHot);
  lowerings.add(gather);
  lowerings.add(put);
  lowerings.add(scatterMax);
  lowerings.add([=](LinalgBuilder &b, ScatterOp, ValueRange x) {
    return scatter(b, x[0], x[1], widenLongScatters);
  });
}
