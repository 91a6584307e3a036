//===- Expr.cpp - Formulas in topos ops -----------------------------------===//

#include "Dialect/Transforms/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;

Expr Expr::constant(double number) const {
  Type element = getType().getElementType();
  Attribute entry =
      isa<FloatType>(element)
          ? Attribute(FloatAttr::get(element, number))
          : IntegerAttr::get(element, static_cast<int64_t>(number));
  bool isStatic = getType().hasStaticShape();
  RankedTensorType type = isStatic ? getType() : getType().clone({}, element);
  Expr leaf =
      with(create<LeafOp>(ElementsAttr(DenseElementsAttr::get(type, entry))));
  return isStatic ? leaf : leaf.apply<BroadcastOp>(getShape());
}

Expr Expr::filled(const Length &number) const {
  if (number.isStatic())
    return constant(static_cast<double>(number.getEntry()));
  Type wide = builder->getI64Type();
  Value scalar = create<arith::IndexCastOp>(wide, index(number));
  return with(create<tensor::FromElementsOp>(RankedTensorType::get({}, wide),
                                             scalar))
      .convert(getType().getElementType())
      .apply<BroadcastOp>(getShape());
}

Expr Expr::convert(Type element) const {
  return getType().getElementType() == element ? *this
                                               : apply<ConvertOp>(element);
}

Expr Expr::reshape(const Lengths &shape) const {
  return getShape() == shape ? *this : apply<ReshapeOp>(shape);
}

Expr Expr::moveAxis(int64_t from, int64_t to) const {
  auto order = llvm::to_vector(llvm::seq(getRank()));
  order.erase(order.begin() + fromFirst(from));
  order.insert(order.begin() + fromFirst(to), fromFirst(from));
  return llvm::is_sorted(order) ? *this : apply<PermuteOp>(ArrayRef(order));
}

Expr Expr::spread(int64_t axis, const Length &extent) const {
  return apply<BroadcastAlongOp>(fromFirst(axis) + (axis < 0), extent);
}

Expr Expr::spreadBehind(Expr like) const {
  Expr result = *this;
  for (int64_t axis : llvm::seq(getRank(), like.getRank()))
    result = result.spread(-1, like.getExtent(axis));
  return result;
}

Expr Expr::concat(ArrayRef<Expr> parts, int64_t axis) {
  const Expr &first = parts.front();
  auto values = llvm::to_vector_of<Value>(parts);
  return first.with(
      first.create<ConcatOp>(ValueRange(values), first.fromFirst(axis)));
}

Expr Expr::at(int64_t axis, Value index) const {
  Lengths shape = getShape();
  shape.erase(shape.begin() + fromFirst(axis));
  return apply<NarrowAtOp>(index, fromFirst(axis), int64_t{1}).reshape(shape);
}

Expr Expr::positions(int64_t axis, Type type) const {
  Expr result = with(
      create<IotaOp>(getExtent(axis), type ? type : builder->getI32Type()));
  for (int64_t other : llvm::seq(getRank()))
    if (other != fromFirst(axis))
      result = result.spread(other, getExtent(other));
  return result;
}

Expr Expr::solveUpper(Expr rhs, bool hasUnitDiagonal) const {
  Expr lower = reverse(-1).reverse(-2);
  return lower.solveLower(rhs.reverse(-2), hasUnitDiagonal).reverse(-2);
}

Expr Expr::mergeFirst(int64_t count) const {
  Lengths own = getShape(),
          shape = {getVolume(ArrayRef(own).take_front(count))};
  llvm::append_range(shape, llvm::drop_begin(own, count));
  return reshape(shape);
}

Value Expr::selectRows(const Length &rows) const {
  Expr lines = mergeFirst(getRank() - 1);
  Length total = lines.getExtent(0) * rows;
  if (lines.getExtent(0) != 1) {
    Type type =
        builder->getIntegerType(llvm::isInt<32>(total.getEntry()) ? 32 : 64);
    Expr wide = lines.convert(type), numbers = lines.positions(0, type);
    lines = wide + numbers * numbers.filled(rows);
  }
  return create<SelectionOp>(lines.mergeFirst(2), total);
}

/// `leading`, and then the axes of `rows` after its first.
static Expr splitFirst(Expr rows, Lengths leading) {
  for (int64_t axis : llvm::seq<int64_t>(1, rows.getRank()))
    leading.push_back(rows.getExtent(axis));
  return rows.reshape(leading);
}

Expr Expr::takeRows(Expr indices) const {
  Value selection = indices.selectRows(getExtent(indices.getRank() - 1));
  return splitFirst(mergeFirst(indices.getRank()).apply<GatherOp>(selection),
                    indices.getShape());
}

Expr Expr::scatterRows(Expr indices, const Length &rows) const {
  Lengths leading = indices.getShape();
  leading.back() = rows;
  Value selection = indices.selectRows(rows);
  return splitFirst(mergeFirst(indices.getRank()).apply<ScatterOp>(selection),
                    leading);
}
