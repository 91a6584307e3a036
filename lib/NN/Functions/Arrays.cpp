//===- Arrays.cpp - What the layers are written with ----------------------===//

#include "NN/Functions/Arrays.h"

#include "llvm/ADT/StringExtras.h"

using namespace topos;
using namespace topos::nn;

Error nn::composeAll(ArrayRef<Given> arguments, CallSite site,
                     llvm::function_ref<Error()> steps) {
  for (Given argument : arguments)
    if (argument.value && !*argument.value)
      return argument.value->check();
  return Graph::of(*arguments.front().value)->compose(site, steps);
}

TapeValue nn::compose(ArrayRef<Given> arguments, CallSite site,
                      llvm::function_ref<TapeValue()> steps) {
  TapeValue result;
  Error error =
      composeAll(arguments, site, [&] { return (result = steps()).check(); });
  return error ? TapeValue(std::move(error)) : result;
}

std::string nn::shapeOf(const TapeValue &x) {
  auto format = [&](int64_t code) { return Size(code, x).str(); };
  return llvm::formatv("({0}{1})",
                       llvm::join(llvm::map_range(x.getShape(), format), ", "),
                       x.getRank() == 1 ? "," : "");
}

Error nn::checkFloats(llvm::StringRef layer, ArrayRef<Given> values) {
  const TapeValue &first = *values.front().value;
  if (!isFloat(first.getElementType()))
    return refusal("{0} takes floats, not {1}", layer, first.getSpec().str());
  for (Given other : values)
    if (other.value && other.value->getElementType() != first.getElementType())
      return refusal("{0}: cannot mix {1} and {2}; convert one", layer,
                     first.getSpec().str(), other.value->getSpec().str());
  return Error::success();
}

TapeValue nn::cast(const TapeValue &x, ElementType type) {
  return x.getElementType() == type ? x : x.convert(type);
}

TapeValue nn::widen(const TapeValue &x) {
  if (!isFloat(x.getElementType()))
    return refuse("expected floats, not {0}", x.getSpec().str());
  return cast(x, widened(x.getElementType()));
}

TapeValue nn::toIndices(const TapeValue &x) {
  ElementType type = x.getElementType();
  if (x && (isFloat(type) || type == ElementType::I1))
    return refuse("indices must be integers, not {0}", x.getSpec().str());
  bool fits = type == ElementType::I32 || getByteWidth(type) < 4;
  return cast(x, fits ? ElementType::I32 : ElementType::I64);
}

TapeValue nn::toValue(const TapeOperand &operand, ElementType type,
                      const TapeValue &like) {
  if (!operand.number)
    return cast(operand.value, type);
  return like ? Graph::of(like)->recordScalar(type, *operand.number, {}) : like;
}

TapeOperand nn::fitted(const TapeOperand &operand, const TapeValue &like) {
  if (operand.number)
    return operand;
  return spread(cast(operand.value, like.getElementType()), like);
}

static int64_t fromFirst(const TapeValue &x, int64_t axis) {
  return axis < 0 ? axis + x.getRank() : axis;
}

Size nn::extent(const TapeValue &x, int64_t axis) {
  auto position = static_cast<size_t>(fromFirst(x, axis));
  return {position < x.getShape().size() ? x.getShape()[position] : 1, x};
}

Size nn::productOf(ArrayRef<int64_t> extents, const TapeValue &like) {
  Size product = 1;
  for (int64_t code : extents)
    product = product * Size(code, like);
  return product;
}

Extents nn::toShape(ArrayRef<Size> extents) {
  return llvm::map_to_vector<8>(extents, std::mem_fn(&Size::getCode));
}

bool nn::mayMatch(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  return llvm::equal(a, b, [](int64_t lhs, int64_t rhs) {
    return lhs == rhs || !isStatic({lhs, rhs});
  });
}

Extents nn::join(ArrayRef<int64_t> head, ArrayRef<int64_t> tail) {
  Extents joined(head);
  llvm::append_range(joined, tail);
  return joined;
}

Extents nn::broadcastShapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  Extents shape = join(b.drop_back(std::min(a.size(), b.size())), a);
  for (auto [own, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(b)))
    if (own == 1)
      own = other;
  return shape;
}

TapeValue nn::reshaped(const TapeValue &x, ArrayRef<int64_t> shape) {
  return x.getShape() == shape ? x : x.reshape(shape);
}

TapeValue nn::expected(const TapeValue &x, ArrayRef<int64_t> shape) {
  return x.getShape() == shape ? x
                               : apply("topos.expect", {x}, {{"shape", shape}});
}

TapeValue nn::swapped(const TapeValue &x, int64_t axis, int64_t other) {
  if (!x)
    return x;
  Extents order = axesFrom(0, x.getRank());
  std::swap(order[fromFirst(x, axis)], order[fromFirst(x, other)]);
  return x.permute(order);
}

TapeValue nn::take(const TapeValue &x, int64_t axis, Size index) {
  TapeValue slice = x.narrow(axis, index.getCode(), 1);
  if (!slice)
    return slice;
  Extents shape(x.getShape());
  shape.erase(shape.begin() + fromFirst(x, axis));
  return slice.reshape(shape);
}

TapeValue nn::iota(Size count, const TapeValue &like) {
  if (!like)
    return like;
  return Graph::of(like)->apply(
      "topos.iota", {},
      {{"extent", count.getCode()}, {"element_type", ElementType::I32}}, {});
}

/// The shape of `x` with an extent of 1 for each of `axes`.
static Extents collapse(const TapeValue &x, ArrayRef<int64_t> axes) {
  Extents shape(x.getShape());
  for (int64_t axis : axes)
    shape[fromFirst(x, axis)] = 1;
  return shape;
}

static Size countOver(const TapeValue &x, ArrayRef<int64_t> axes) {
  Size count = 1;
  for (int64_t axis : axes)
    count = count * extent(x, axis);
  return count;
}

TapeValue nn::sumOver(const TapeValue &x, ArrayRef<int64_t> axes) {
  if (!x)
    return x;
  if (axes.size() == x.getShape().size())
    return reshaped(x.sum(), collapse(x, axes));
  TapeValue total = x;
  for (int64_t axis : llvm::reverse(axes))
    total = total.sumAlong(fromFirst(x, axis));
  return reshaped(total, collapse(x, axes));
}

TapeValue nn::meanOver(const TapeValue &x, ArrayRef<int64_t> axes) {
  TapeValue total = sumOver(x, axes);
  return total / asTerm(countOver(x, axes), total);
}

TapeValue nn::maxOver(const TapeValue &x, ArrayRef<int64_t> axes) {
  if (!x)
    return x;
  if (axes.size() == 1)
    return x.maxAlong(axes.front()).reshape(collapse(x, axes));

  // One step, so that all of a tie's entries get the same share of a gradient.
  Extents last, order, merged;
  for (int64_t axis : axes)
    last.push_back(fromFirst(x, axis));
  for (auto [axis, size] : llvm::enumerate(x.getShape())) {
    if (llvm::is_contained(last, static_cast<int64_t>(axis)))
      continue;
    order.push_back(axis);
    merged.push_back(size);
  }
  llvm::append_range(order, last);
  merged.push_back(countOver(x, axes).getCode());
  TapeValue rows =
      reshaped(llvm::is_sorted(order) ? x : x.permute(order), merged);
  return reshaped(rows.maxAlong(-1), collapse(x, axes));
}

TapeValue nn::multiply(const TapeValue &a, const TapeValue &b) {
  if (!a || !b)
    return a ? b : a;
  ArrayRef<int64_t> left = a.getShape(), right = b.getShape();
  if (right.size() == 2) {
    // One tall product, so that the gradient of `b` is one product too.
    TapeValue rows =
        reshaped(a, {productOf(left.drop_back(), a).getCode(), left.back()});
    return reshaped(rows.matmul(b), join(left.drop_back(), right.back()));
  }
  Extents batch = broadcastShapes(left.drop_back(2), right.drop_back(2));
  TapeValue first = a.broadcastTo(join(batch, left.take_back(2)));
  return first.matmul(b.broadcastTo(join(batch, right.take_back(2))));
}
