//===- Expr.h - Formulas in topos ops ---------------------------*- C++ -*-===//
//
// For code that stands in for an op: the rules of the matrix ops, batching
// rules, and the expansions of ops into simpler ones.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_DIALECT_TRANSFORMS_EXPR_H
#define TOPOS_LIB_DIALECT_TRANSFORMS_EXPR_H

#include "Support/Length.h"
#include "topos/Dialect/Ops.h"

namespace topos {

/// A tensor whose methods build ops. A negative axis counts from the end.
class Expr {
public:
  Expr(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value)
      : builder(&builder), loc(loc), value(value) {}

  operator mlir::Value() const { return value; }
  /// Another value, with the same builder.
  Expr with(mlir::Value other) const { return {*builder, loc, other}; }

  mlir::RankedTensorType getType() const {
    return mlir::cast<mlir::RankedTensorType>(value.getType());
  }
  Lengths getShape() const { return getLengths(*builder, value); }
  int64_t getRank() const { return getType().getRank(); }
  Length getExtent(int64_t axis) const {
    return {*builder, value, fromFirst(axis)};
  }

  /// Lengths among `arguments` give the entries and the sizes of an op that has
  /// those.
  template <typename Op, typename... Arguments>
  Op create(const Arguments &...arguments) const {
    if constexpr (Op::template hasTrait<trait::Sized>()) {
      Lengths lengths;
      (collect(lengths, arguments), ...);
      return Op::create(*builder, loc, unwrap(arguments)...,
                        mlir::ValueRange(getDynamicSizes(lengths)));
    } else {
      return Op::create(*builder, loc, unwrap(arguments)...);
    }
  }
  /// Builds `Op`, which has one result, on this value and then `arguments`.
  template <typename Op, typename... Arguments>
  Expr apply(const Arguments &...arguments) const {
    return with(create<Op>(value, arguments...)->getResult(0));
  }

  // Elements.
  /// A tensor of this type whose entries are all `number`.
  Expr constant(double number) const;
  Expr filled(const Length &number) const;
  Expr convert(mlir::Type element) const;
  Expr compare(Predicate predicate, Expr other) const {
    return with(create<CompareOp>(predicate, value, other));
  }
  Expr compare(Predicate predicate, double number) const {
    return compare(predicate, constant(number));
  }
  /// With this value as the mask.
  Expr where(Expr onTrue, Expr onFalse) const {
    return apply<WhereOp>(onTrue, onFalse);
  }
  Expr where(Expr onTrue, double number) const {
    return where(onTrue, onTrue.constant(number));
  }
  Expr where(double number, Expr onFalse) const {
    return where(onFalse.constant(number), onFalse);
  }
  Expr sqrt() const { return with(create<MapOp>(MapKind::Sqrt, value)); }
  Expr abs() const { return apply<MaximumOp>(-*this); }

  Expr operator-() const { return apply<NegOp>(); }
#define TOPOS_EXPR_OPERATOR(symbol, Op)                                        \
  Expr operator symbol(Expr b) const { return apply<Op>(b); }                  \
  Expr operator symbol(double b) const { return *this symbol constant(b); }    \
  friend Expr operator symbol(double a, Expr b) {                              \
    return b.constant(a) symbol b;                                             \
  }
  TOPOS_EXPR_OPERATOR(+, AddOp)
  TOPOS_EXPR_OPERATOR(-, SubOp)
  TOPOS_EXPR_OPERATOR(*, MulOp)
  TOPOS_EXPR_OPERATOR(/, DivOp)
#undef TOPOS_EXPR_OPERATOR

  // Axes.
  Expr reshape(const Lengths &shape) const;
  Expr moveAxis(int64_t from, int64_t to) const;
  /// Adds `axis`, which counts in the result.
  Expr spread(int64_t axis, const Length &extent) const;
  /// Repeats this along further axes, so that it has the shape of `like`.
  Expr spreadBehind(Expr like) const;
  Expr narrow(int64_t axis, const Length &start, const Length &length) const {
    return apply<NarrowOp>(fromFirst(axis), start, length);
  }
  Expr pad(int64_t axis, const Length &start, const Length &extent) const {
    return apply<PadOp>(fromFirst(axis), start, extent);
  }
  Expr reverse(int64_t axis) const { return apply<ReverseOp>(fromFirst(axis)); }
  Expr sum(int64_t axis) const { return apply<SumAlongOp>(fromFirst(axis)); }
  Expr max(int64_t axis) const { return apply<MaxAlongOp>(fromFirst(axis)); }
  static Expr concat(llvm::ArrayRef<Expr> parts, int64_t axis);
  /// The entries at the run-time `index` of `axis`, without that axis.
  Expr at(int64_t axis, mlir::Value index) const;
  /// A copy with `entries` in that place.
  Expr withAt(int64_t axis, mlir::Value index, Expr entries) const {
    return apply<UpdateAtOp>(entries.spread(fromFirst(axis), 1), index,
                             fromFirst(axis));
  }
  /// An index, for a loop or a window.
  mlir::Value index(const Length &number) const {
    return number.materialize(*builder, loc);
  }
  /// Each entry's position along `axis`, as an i32 or else of `type`.
  Expr positions(int64_t axis, mlir::Type type = {}) const;

  // Matrices, in the last two axes.
  Expr transpose() const { return moveAxis(-1, -2); }
  Expr matmul(Expr other) const { return apply<MatmulOp>(other); }
  /// Whether `row predicate column` holds at each entry.
  Expr isWhere(Predicate predicate) const {
    return positions(-2).compare(predicate, positions(-1));
  }
  /// Has zeros where that does not hold.
  Expr keep(Predicate predicate) const {
    return isWhere(predicate).where(*this, 0);
  }
  /// The X with T · X = `rhs`, where T is that triangle of this matrix.
  Expr solveLower(Expr rhs, bool hasUnitDiagonal = false) const {
    return apply<SolveLowerOp>(rhs, hasUnitDiagonal);
  }
  Expr solveUpper(Expr rhs, bool hasUnitDiagonal = false) const;

  /// This is [batch..., rows, ...], and `indices` is [batch..., count]. Each of
  /// those, which must be in range, picks a row of its own batch entry.
  Expr takeRows(Expr indices) const;
  /// The transpose of that, for `rows` rows.
  Expr scatterRows(Expr indices, const Length &rows) const;
  /// With this value as those indices: a selection among the `rows` rows of all
  /// batch entries together.
  mlir::Value selectRows(const Length &rows) const;
  /// Merges the first `count` axes into one.
  Expr mergeFirst(int64_t count) const;

private:
  int64_t fromFirst(int64_t axis) const {
    return axis < 0 ? axis + getRank() : axis;
  }

  static mlir::Value unwrap(const Expr &expr) { return expr.value; }
  static int64_t unwrap(const Length &length) { return length.getEntry(); }
  static llvm::SmallVector<int64_t> unwrap(const Lengths &shape) {
    return getEntries(shape);
  }
  template <typename T>
  static const T &unwrap(const T &argument) {
    return argument;
  }

  template <typename T>
  static void collect(Lengths &lengths, const T &argument) {
    if constexpr (std::is_same_v<T, Length>)
      lengths.push_back(argument);
    else if constexpr (std::is_same_v<T, Lengths>)
      llvm::append_range(lengths, argument);
  }

  mlir::OpBuilder *builder;
  mlir::Location loc;
  mlir::Value value;
};

} // namespace topos

#endif // TOPOS_LIB_DIALECT_TRANSFORMS_EXPR_H
