//===- ToposOps.cpp - The topos ops in StableHLO --------------------------===//

#include "Conversion/ToposToStableHLO/Translations.h"

#include "topos/Dialect/Ops.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

#include <cmath>

using namespace mlir;
using namespace topos;
using namespace topos::hlo;

static Value applyKind(HloBuilder &b, MapKind kind, Value x) {
  switch (kind) {
  case MapKind::Exp:
    return b.map("exponential", x);
  case MapKind::Ln:
    return b.map("log", x);
  case MapKind::Sqrt:
    return b.map("sqrt", x);
  case MapKind::Tanh:
    return b.map("tanh", x);
  case MapKind::Sin:
    return b.map("sine", x);
  case MapKind::Cos:
    return b.map("cosine", x);
  case MapKind::Log1p:
    return b.map("log_plus_one", x);
  case MapKind::Expm1:
    return b.map("exponential_minus_one", x);
  case MapKind::Erf:
    // StableHLO has none, and its readers all take this one from JAX.
    return b.map("chlo.erf", x);
  case MapKind::ErfDerivative:
    Value bell =
        b.map("exponential", b.map("negate", b.map("multiply", {x, x})));
    return b.map("multiply",
                 {b.real(getType(x), 2 * llvm::numbers::inv_sqrtpi), bell});
  }
  llvm_unreachable("the switch has every kind");
}

/// Repeats `reduced` along the `axis` that it lacks of `x`.
static Value spread(HloBuilder &b, Value reduced, Value x, int64_t axis) {
  return b.broadcast(reduced, getShape(x),
                     listAxes(getType(x).getRank(), axis));
}

/// `x - top`, and the logarithm of the sum of its exponentials.
static std::pair<Value, Value> sumExponentials(HloBuilder &b, Value x,
                                               Value top, int64_t axis) {
  Value shifted = b.map("subtract", {x, spread(b, top, x, axis)});
  return {shifted,
          b.map("log", b.reduce("add", b.map("exponential", shifted), axis))};
}

static Value takeMaximum(HloBuilder &b, Value x, int64_t axis) {
  Value top = b.reduce("maximum", x, axis);
  if (!getType(x).getElementType().isFloat())
    return top;
  Value hasNaN = b.reduce("or", b.compare("NE", x, x), axis);
  return b.select(hasNaN, b.real(getType(top), std::nan("")), top);
}

static Value findMaximum(HloBuilder &b, Value x, int64_t axis, Type element) {
  Value top = spread(b, takeMaximum(b, x, axis), x, axis);
  Value wins = b.map("or", {b.compare("EQ", x, top), b.compare("NE", x, x)});
  RankedTensorType type = getType(x).clone(element);
  Value last = b.integer(type, type.getDimSize(axis) - 1);
  return b.reduce("minimum", b.select(wins, b.iota(type, axis), last), axis);
}

static Value multiplyMatrices(HloBuilder &b, RankedTensorType type,
                              ValueRange factors) {
  int64_t rank = type.getRank();
  std::string batch = llvm::interleaved_array(listAxes(rank - 2)).str();
  // A GPU would otherwise drop digits of an f32.
  return b.op(
      "dot_general",
      type.getElementTypeBitWidth() == 16 ? type.clone(b.getF32Type()) : type,
      factors,
      {b.parse("dot_dimension_numbers",
               llvm::formatv("#stablehlo.dot<lhs_batching_dimensions = {0}, "
                             "rhs_batching_dimensions = {0}, "
                             "lhs_contracting_dimensions = [{1}], "
                             "rhs_contracting_dimensions = [{2}]>",
                             batch, rank - 1, rank - 2)),
       b.parse("precision_config", "[#stablehlo<precision HIGHEST>, "
                                   "#stablehlo<precision HIGHEST>]")});
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

namespace {
/// The two axes of windows. They are taken apart along the shorter, so that
/// each part is one strided slice.
struct Windows {
  template <typename Op>
  Windows(Op op, ArrayRef<int64_t> shape)
      : axis(op.getAxis()), partAxis(axis + 1), partStep(op.getDilation()),
        step(op.getStep()), partShape(shape) {
    if (shape[axis] < shape[axis + 1]) {
      partAxis = axis;
      std::swap(partStep, step);
    }
    numParts = std::exchange(partShape[partAxis], 1);
    sliceShape = partShape;
    sliceShape.erase(sliceShape.begin() + partAxis);
  }

  int64_t axis, partAxis, partStep, step, numParts;
  Axes partShape, sliceShape;
};
} // namespace

static Value unfold(HloBuilder &b, const Windows &windows, Value x) {
  SmallVector<Value> parts;
  for (int64_t part : llvm::seq(windows.numParts)) {
    Value slice = b.slice(x, windows.axis, part * windows.partStep,
                          windows.sliceShape[windows.axis], windows.step);
    parts.push_back(b.reshape(slice, windows.partShape));
  }
  return b.concatenate(parts, windows.partAxis);
}

static Value fold(HloBuilder &b, const Windows &windows, Value x,
                  int64_t extent) {
  Value sum;
  for (int64_t part : llvm::seq(windows.numParts)) {
    Value slice =
        b.reshape(b.slice(x, windows.partAxis, part, 1), windows.sliceShape);
    Value term = b.pad(slice, windows.axis, part * windows.partStep, extent,
                       windows.step);
    sum = sum ? b.map("add", {sum, term}) : term;
  }
  return sum;
}

/// The start of a window along every axis of `x`.
static SmallVector<Value> locate(HloBuilder &b, Value x, int64_t axis,
                                 Value start) {
  SmallVector<Value> starts(getType(x).getRank(), b.integer(getType(start), 0));
  starts[axis] = start;
  return starts;
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

static std::string listRowAxes(Value rows) {
  return llvm::interleaved_array(listAxes(getType(rows).getRank(), 0)).str();
}

static Value gather(HloBuilder &b, RankedTensorType type, Value table,
                    Value indices) {
  Axes row = getShape(table);
  row.front() = 1;
  return b.op("gather", type, {table, indices},
              {b.parse("dimension_numbers",
                       "#stablehlo.gather<offset_dims = " + listRowAxes(table) +
                           ", collapsed_slice_dims = [0], start_index_map = "
                           "[0], index_vector_dim = 1>"),
               b.list("slice_sizes", row)});
}

static Value scatter(HloBuilder &b, StringRef combiner, Value table, Value rows,
                     Value indices) {
  RankedTensorType type = getType(table);
  Operation *op = b.createOp(
      "scatter", type, {table, indices, rows},
      b.parse("scatter_dimension_numbers",
              "#stablehlo.scatter<update_window_dims = " + listRowAxes(rows) +
                  ", inserted_window_dims = [0], scatter_dims_to_operand_dims "
                  "= [0], index_vector_dim = 1>"),
      /*regions=*/1);
  b.fillWithCombiner(op->getRegion(0), combiner, type.getElementType());
  return op->getResult(0);
}

static Value scatterMax(HloBuilder &b, Value table, Value rows, Value indices) {
  Value top = scatter(b, "maximum", table, rows, indices);
  if (!getType(table).getElementType().isFloat())
    return top;
  Value hasNaN = scatter(b, "or", b.compare("NE", table, table),
                         b.compare("NE", rows, rows), indices);
  return b.select(hasNaN, b.real(getType(top), std::nan("")), top);
}

//===----------------------------------------------------------------------===//
// Order and matrices
//===----------------------------------------------------------------------===//

static Value argsort(HloBuilder &b, ArgsortOp op, Value x) {
  Value positions = b.iota(getType(x).clone(b.getI32Type()), op.getAxis());
  Operation *sort =
      b.createOp("sort", {x.getType(), positions.getType()}, {x, positions},
                 {{"dimension", b.getI64IntegerAttr(op.getAxis())},
                  {"is_stable", b.getBoolAttr(true)}},
                 /*regions=*/1);
  Type key = getType(x).clone(ArrayRef<int64_t>()),
       position = getType(positions).clone(ArrayRef<int64_t>());
  b.fill(sort->getRegion(0), {key, key, position, position},
         [&](ValueRange pair) -> SmallVector<Value> {
           Value low = pair[op.getDescending()],
                 high = pair[!op.getDescending()];
           Value isBelowNaN = b.map(
               "and", {b.compare("EQ", low, low), b.compare("NE", high, high)});
           return {b.map("or", {b.compare("LT", low, high), isBelowNaN})};
         });
  return b.slice(sort->getResult(1), op.getAxis(), 0, op.getCount());
}

static Value cholesky(HloBuilder &b, Value a) {
  RankedTensorType type = getType(a), positions = type.clone(b.getI32Type());
  Value isLower = b.compare("GE", b.iota(positions, type.getRank() - 2),
                            b.iota(positions, type.getRank() - 1));
  return b.select(
      isLower,
      b.op("cholesky", type, a, NamedAttribute("lower", b.getBoolAttr(true))),
      b.integer(type, 0));
}

static Value solveLower(HloBuilder &b, SolveLowerOp op, ValueRange x) {
  return b.op("triangular_solve", x[1].getType(), x,
              {{"left_side", b.getBoolAttr(true)},
               {"lower", b.getBoolAttr(true)},
               {"unit_diagonal", b.getBoolAttr(op.getUnitDiagonal())},
               b.parse("transpose_a", "#stablehlo<transpose NO_TRANSPOSE>")});
}

//===----------------------------------------------------------------------===//
// Any op
//===----------------------------------------------------------------------===//

/// The result may have another element type than `type`.
static Value translate(HloBuilder &b, Operation *op, RankedTensorType type,
                       ValueRange x) {
  ArrayRef<int64_t> shape = type.getShape();
  auto mapTo = [&](StringRef name) {
    return [&, name](Operation *) { return b.map(name, x); };
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<AddOp>(mapTo("add"))
      .Case<SubOp>(mapTo("subtract"))
      .Case<MulOp>(mapTo("multiply"))
      .Case<DivOp>(mapTo("divide"))
      .Case<NegOp>(mapTo("negate"))
      .Case<PowfOp>(mapTo("power"))
      .Case([&](MaximumOp) { return b.extremum("maximum", x[0], x[1]); })
      .Case<ConvertOp, DetachOp, ExpectOp, SelectionOp>(
          [&](auto) { return x[0]; })
      .Case(
          [&](MapOp map) { return applyKind(b, map.getKind(), b.widen(x[0])); })
      .Case([&](StepOp) { return b.compare("GE", x[0], x[1]); })
      .Case([&](CompareOp compare) {
        return b.compare(stringifyPredicate(compare.getPredicate()).upper(),
                         x[0], x[1]);
      })
      .Case([&](WhereOp) { return b.select(b.isNonzero(x[0]), x[1], x[2]); })

      .Case([&](IotaOp) { return b.iota(type, 0); })
      .Case([&](RandomOp) { return drawRandom(b, x[0], type); })

      .Case([&](SumOp) {
        return b.reduce("add", b.widen(x[0]),
                        listAxes(getType(x[0]).getRank()));
      })
      .Case([&](SumAlongOp sum) {
        return b.reduce("add", b.widen(x[0]), sum.getAxis());
      })
      .Case([&](MaxAlongOp max) { return takeMaximum(b, x[0], max.getAxis()); })
      .Case([&](ArgmaxAlongOp max) {
        return findMaximum(b, x[0], max.getAxis(), type.getElementType());
      })
      .Case([&](LogSoftmaxOp softmax) {
        Value wide = b.widen(x[0]);
        int64_t axis = softmax.getAxis();
        auto [shifted, log] =
            sumExponentials(b, wide, b.reduce("maximum", wide, axis), axis);
        return b.map("subtract", {shifted, spread(b, log, wide, axis)});
      })
      .Case([&](LogsumexpOp sum) {
        Value wide = b.widen(x[0]);
        Value top = b.reduce("maximum", wide, sum.getAxis());
        Value isFinite = b.op("is_finite", type.clone(b.getI1Type()), top);
        top = b.select(isFinite, top, b.integer(getType(top), 0));
        return b.map(
            "add", {top, sumExponentials(b, wide, top, sum.getAxis()).second});
      })
      .Case([&](MatmulOp) { return multiplyMatrices(b, type, x); })

      .Case([&](ReshapeOp) { return b.reshape(x[0], shape); })
      .Case([&](PermuteOp permute) {
        return b.op("transpose", type, x,
                    b.list("permutation", permute.getOrder()));
      })
      .Case([&](ReverseOp reverse) {
        return b.op("reverse", type, x,
                    b.list("dimensions", reverse.getAxis()));
      })
      .Case([&](BroadcastOp) {
        return b.broadcast(b.reshape(x[0], {}), shape, {});
      })
      .Case([&](BroadcastAlongOp along) {
        return b.broadcast(x[0], shape,
                           listAxes(type.getRank(), along.getAxis()));
      })
      .Case([&](ConcatOp concat) { return b.concatenate(x, concat.getAxis()); })
      .Case([&](NarrowOp narrow) {
        return b.slice(x[0], narrow.getAxis(), narrow.getStart(),
                       narrow.getLen());
      })
      .Case([&](PadOp pad) {
        return b.pad(x[0], pad.getAxis(), pad.getStart(), pad.getFullExtent());
      })
      .Case([&](NarrowAtOp at) {
        return b.readAt(x[0], locate(b, x[0], at.getAxis(), x[1]), shape);
      })
      .Case([&](UpdateAtOp at) {
        return b.writeAt(x[0], x[1], locate(b, x[0], at.getAxis(), x[2]));
      })
      .Case([&](UnfoldOp windows) { return unfold(b, {windows, shape}, x[0]); })
      .Case([&](FoldOp windows) {
        return fold(b, {windows, getShape(x[0])}, b.widen(x[0]),
                    windows.getExtent());
      })

      .Case([&](GatherOp) { return gather(b, type, x[0], x[1]); })
      .Case([&](ScatterOp) {
        Value rows = b.widen(x[0]);
        return scatter(b, "add", b.integer(getType(rows).clone(shape), 0), rows,
                       x[1]);
      })
      .Case([&](ScatterMaxOp) { return scatterMax(b, x[0], x[1], x[2]); })
      .Case([&](OneHotOp) {
        Value indices = b.broadcast(x[0], shape, 0);
        return b.compare("EQ", indices, b.iota(getType(indices), 1));
      })

      .Case([&](ArgsortOp sort) { return argsort(b, sort, x[0]); })
      .Case([&](CholeskyOp) { return cholesky(b, x[0]); })
      .Case([&](SolveLowerOp solve) { return solveLower(b, solve, x); })
      .Default(Value());
}

Value hlo::translateToposOp(HloBuilder &b, Operation *op, RankedTensorType type,
                            ValueRange operands) {
  Value result = translate(b, op, type, operands);
  return result ? b.convert(result, type.getElementType()) : Value();
}
