//===- Arithmetic.cpp - The topos ops that compute ------------------------===//

#include "Interpreter/Topos/Kernels.h"
#include "Interpreter/Values/Elements.h"
#include "topos/Dialect/Ops.h"
#include "topos/Support/Interrupts.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>
#include <vector>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

template <typename T>
static T applyMap(MapKind kind, T x) {
  switch (kind) {
  case MapKind::Exp:
    return std::exp(x);
  case MapKind::Ln:
    return std::log(x);
  case MapKind::Sqrt:
    return std::sqrt(x);
  case MapKind::Tanh:
    return std::tanh(x);
  case MapKind::Sin:
    return std::sin(x);
  case MapKind::Cos:
    return std::cos(x);
  case MapKind::Log1p:
    return std::log1p(x);
  case MapKind::Expm1:
    return std::expm1(x);
  case MapKind::Erf:
    return std::erf(x);
  case MapKind::ErfDerivative:
    return static_cast<T>(2 * llvm::numbers::inv_sqrtpi) * std::exp(-(x * x));
  }
  llvm_unreachable("unknown map kind");
}

namespace {
/// A tensor seen as [outer, extent, inner] around one axis.
struct Axis {
  Axis(const Tensor &tensor, int64_t axis)
      : outer(llvm::product_of(tensor.getShape().take_front(axis))),
        extent(tensor.getShape()[axis]),
        inner(llvm::product_of(tensor.getShape().drop_front(axis + 1))) {}

  /// The number of lines along the axis.
  int64_t getNumLines() const { return outer * inner; }
  /// The row-major position of entry `index` of a line.
  int64_t at(int64_t line, int64_t index) const {
    return (line / inner * extent + index) * inner + line % inner;
  }

  int64_t outer, extent, inner;
};

/// One op's loops, on elements of type `T`.
template <typename T>
class Kernel {
public:
  Kernel(ArrayRef<Tensor> operands, const Tensor &result)
      : operands(operands), result(result), x(operands[0].getValues<T>()) {}

  bool run(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](AddOp) { binary([](T a, T b) { return a + b; }); })
        .Case([&](SubOp) { binary([](T a, T b) { return a - b; }); })
        .Case([&](MulOp) { binary([](T a, T b) { return a * b; }); })
        .Case([&](NegOp) { unary([](T a) { return -a; }); })
        .Case([&](SumOp) {
          sum(Axis(operands[0].reshape(operands[0].getNumElements()), 0));
        })
        .Case([&](SumAlongOp op) { sum(getAxis(op)); })
        .Case([&](MaxAlongOp op) { maxAlong(getAxis(op)); })
        .Case([&](ArgmaxAlongOp op) { argmaxAlong(getAxis(op)); })
        .Case([&](FoldOp op) { fold(op); })
        .Case([&](ScatterOp) { scatter(); })
        .Case([&](ScatterMaxOp) { scatterMax(); })
        .Case([&](ArgsortOp op) { argsort(op); })
        .Case([&](CumsumOp op) {
          scan(op, [](T held, int64_t) { return held; });
        })
        .Case([&](RecurrenceOp op) {
          scan(op,
               [&](T held, int64_t position) { return x[position] * held; });
        })
        .Default([&](Operation *) {
          if constexpr (std::is_floating_point_v<T>)
            runOnFloats(op);
          else
            hasFormula = false;
        });
    return hasFormula;
  }

private:
  void runOnFloats(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](DivOp) { binary([](T a, T b) { return a / b; }); })
        .Case([&](PowfOp) { binary([](T a, T b) { return std::pow(a, b); }); })
        .Case([&](MaximumOp) { binary(maximum<T>); })
        .Case([&](StepOp) { binary([](T a, T b) { return T(a >= b); }); })
        .Case([&](MapOp op) {
          unary([kind = op.getKind()](T a) { return applyMap(kind, a); });
        })
        .Case([&](MatmulOp) { matmul(); })
        .Case([&](LogSoftmaxOp op) { logSoftmax(getAxis(op)); })
        .Case([&](LogsumexpOp op) { logsumexp(getAxis(op)); })
        .Default([&](Operation *) { hasFormula = false; });
  }

  template <typename Op>
  Axis getAxis(Op op) const {
    return {operands[0], op.getAxis()};
  }

  T &y(int64_t position) { return result.getValues<T>()[position]; }

  template <typename Function>
  void unary(Function function) {
    MutableArrayRef<T> values = result.getValues<T>();
    for (int64_t i = 0, end = x.size(); i < end && !isInterruptedAt(i); ++i)
      values[i] = function(x[i]);
  }

  template <typename Function>
  void binary(Function function) {
    std::transform(x.begin(), x.end(), operands[1].getValues<T>().begin(),
                   result.getValues<T>().begin(), function);
  }

  /// Combines a line's entries in ascending order, starting from the first.
  template <typename Term, typename Combine>
  T reduce(const Axis &axis, int64_t line, Term term, Combine combine,
           T ofNone = 0) const {
    if (axis.extent == 0)
      return ofNone;
    int64_t first = axis.at(line, 0);
    T held = term(x[first]);
    for (int64_t i = 1; i < axis.extent; ++i)
      held = combine(held, term(x[first + i * axis.inner]));
    return held;
  }

  /// An integer is held unsigned, so that it wraps, but is ordered as signed.
  static auto toSigned(T value) {
    if constexpr (std::is_integral_v<T>)
      return static_cast<std::make_signed_t<T>>(value);
    else
      return value;
  }

  static T getGreater(T a, T b) { return maximum(toSigned(a), toSigned(b)); }

  T getMaximum(const Axis &axis, int64_t line) const {
    using Limits = std::numeric_limits<decltype(toSigned(T()))>;
    return reduce(axis, line, llvm::identity(), getGreater,
                  Limits::has_infinity ? -Limits::infinity() : Limits::min());
  }

  T getLogSumOfShifted(const Axis &axis, int64_t line, T shift) const {
    auto term = [&](T entry) { return std::exp(entry - shift); };
    return std::log(reduce(axis, line, term, std::plus<T>()));
  }

  void sum(const Axis &axis) {
    for (int64_t line = 0; line < axis.getNumLines(); ++line)
      y(line) = reduce(axis, line, llvm::identity(), std::plus<T>());
  }

  void maxAlong(const Axis &axis) {
    for (int64_t line = 0; line < axis.getNumLines(); ++line)
      y(line) = getMaximum(axis, line);
  }

  void argmaxAlong(const Axis &axis) {
    for (int64_t line = 0; line < axis.getNumLines(); ++line) {
      int64_t best = axis.extent == 0 ? -1 : 0;
      for (int64_t i = 1; i < axis.extent; ++i) {
        auto held = toSigned(x[axis.at(line, best)]);
        auto entry = toSigned(x[axis.at(line, i)]);
        if (!std::isnan(held) && (std::isnan(entry) || entry > held))
          best = i;
      }
      writeBits(result, line, best);
    }
  }

  void argsort(ArgsortOp op) {
    Axis axis = getAxis(op), kept(result, op.getAxis());
    std::vector<int64_t> order(axis.extent);
    for (int64_t line = 0; line < axis.getNumLines() && !isInterrupted();
         ++line) {
      std::iota(order.begin(), order.end(), 0);
      auto isLess = [&](int64_t i, int64_t j) {
        auto a = toSigned(x[axis.at(line, i)]),
             b = toSigned(x[axis.at(line, j)]);
        return !std::isnan(a) && (std::isnan(b) || a < b);
      };
      llvm::sort(order, [&](int64_t i, int64_t j) {
        return isLess(i, j) == isLess(j, i)
                   ? i < j
                   : isLess(i, j) != op.getDescending();
      });
      for (int64_t i = 0; i < kept.extent; ++i)
        writeBits(result, kept.at(line, i), order[i]);
    }
  }

  /// Adds each term to what `carry` makes of the entry before it.
  template <typename Op, typename Carry>
  void scan(Op op, Carry carry) {
    Axis axis = getAxis(op);
    ArrayRef<T> terms = operands.back().getValues<T>();
    for (int64_t line = 0; line < axis.getNumLines(); ++line) {
      T held = 0;
      for (int64_t i = 0; i < axis.extent; ++i) {
        int64_t at = axis.at(line, op.getReverse() ? axis.extent - 1 - i : i);
        y(at) = held = i == 0 ? terms[at] : carry(held, at) + terms[at];
      }
    }
  }

  void logSoftmax(const Axis &axis) {
    for (int64_t line = 0; line < axis.getNumLines(); ++line) {
      T shift = getMaximum(axis, line);
      T logSum = getLogSumOfShifted(axis, line, shift);
      for (int64_t i = 0; i < axis.extent; ++i)
        y(axis.at(line, i)) = (x[axis.at(line, i)] - shift) - logSum;
    }
  }

  void logsumexp(const Axis &axis) {
    for (int64_t line = 0; line < axis.getNumLines(); ++line) {
      T shift = getMaximum(axis, line);
      if (!std::isfinite(shift))
        shift = 0;
      y(line) = shift + getLogSumOfShifted(axis, line, shift);
    }
  }

  void matmul() {
    ArrayRef<int64_t> shape = operands[0].getShape();
    int64_t m = shape[shape.size() - 2], k = shape.back();
    int64_t n = result.getShape().back();
    if (k == 0)
      return llvm::fill(result.getValues<T>(), T{0});
    for (int64_t row = 0; row < result.getNumElements() / n && !isInterrupted();
         ++row) {
      const T *a = &x[row * k];
      const T *b = &operands[1].getValues<T>()[row / m * k * n];
      T *c = &y(row * n);
      for (int64_t j = 0; j < n; ++j)
        c[j] = a[0] * b[j];
      for (int64_t p = 1; p < k; ++p)
        for (int64_t j = 0; j < n; ++j)
          c[j] = c[j] + a[p] * b[p * n + j];
    }
  }

  /// Adds `count` consecutive elements of the operand to the result.
  void addRun(int64_t from, int64_t to, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      y(to + i) = y(to + i) + x[from + i];
  }

  void fold(FoldOp op) {
    llvm::fill(result.getValues<T>(), T{0});
    Axis axis(result, op.getAxis());
    int64_t count = operands[0].getShape()[op.getAxis()], size = op.getSize();
    int64_t step = op.getStep(), dilation = op.getDilation();
    for (int64_t outer = 0; outer < axis.outer; ++outer)
      for (int64_t j = 0; j < size; ++j)
        for (int64_t w = 0; w < count; ++w)
          addRun(((outer * count + w) * size + j) * axis.inner,
                 (outer * axis.extent + w * step + j * dilation) * axis.inner,
                 axis.inner);
  }

  void scatter() {
    llvm::fill(result.getValues<T>(), T{0});
    int64_t width = Axis(result, 0).inner;
    for (int64_t row = 0; row < operands[1].getNumElements(); ++row)
      addRun(row * width, readInteger(operands[1], row) * width, width);
  }

  void scatterMax() {
    llvm::copy(x, result.getValues<T>().begin());
    int64_t width = Axis(result, 0).inner;
    for (auto [i, entry] : llvm::enumerate(operands[1].getValues<T>())) {
      T &held = y(readInteger(operands[2], i / width) * width + i % width);
      held = getGreater(held, entry);
    }
  }

  ArrayRef<Tensor> operands;
  const Tensor &result;
  /// The first operand's elements.
  ArrayRef<T> x;
  bool hasFormula = true;
};
} // namespace

bool interpreter::computeToposOp(Operation *op, ArrayRef<Tensor> operands,
                                 const Tensor &result) {
  if (operands.empty())
    return false;
  ElementType type = operands[0].getElementType();
  if (type == ElementType::I32)
    return Kernel<uint32_t>(operands, result).run(op);
  if (type == ElementType::I64)
    return Kernel<uint64_t>(operands, result).run(op);
  return type == ElementType::F32 ? Kernel<float>(operands, result).run(op)
                                  : Kernel<double>(operands, result).run(op);
}
