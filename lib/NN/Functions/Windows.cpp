//===- Windows.cpp - The windows of convolutions and pools ----------------===//

#include "NN/Functions/Windows.h"

using namespace topos;
using namespace topos::nn;

/// Keeps the arithmetic below far from overflowing.
static constexpr int64_t kLargest = INT32_MAX;

static Error checkRange(llvm::StringRef name, Pair pair, int64_t least) {
  auto [low, high] = std::minmax(pair.height, pair.width);
  if (low >= least && high <= kLargest)
    return Error::success();
  return refusal("the {0} must be from {1} to {2}, not {3}", name, least,
                 kLargest, format(pair));
}

static TapeValue padAlong(const TapeValue &x, int64_t axis, Size before,
                          Size after, double fill) {
  if (!x || before + after == 0)
    return x;
  if (fill == 0)
    return x.pad(axis, before.getCode(),
                 (before + extent(x, axis) + after).getCode());
  auto margin = [&](Size width) {
    Extents shape(x.getShape());
    shape.end()[axis] = width.getCode();
    return toValue(fill, x.getElementType(), x).broadcast(shape);
  };
  // "Same" puts an odd entry last, so only the first margin can be empty.
  if (before == 0)
    return x.concat(margin(after), axis);
  TapeValue head = margin(before);
  return head.concat({x, margin(after)}, axis);
}

TapeValue Windows::pad(const TapeValue &x, const Padding &padding,
                       double fill) const {
  for (auto [name, pair, least] :
       {std::tuple("size", size, 1), std::tuple("stride", stride, 1),
        std::tuple("dilation", dilation, 1),
        std::tuple("padding", padding.amounts, 0)})
    if (Error error = checkRange(name, pair, least))
      return TapeValue(std::move(error));

  TapeValue padded = x;
  for (auto [axis, part] : {std::pair(-2, &Pair::height), {-1, &Pair::width}}) {
    Size length = extent(x, axis);
    int64_t step = stride.*part;
    int64_t span = dilation.*part * (size.*part - 1) + 1;
    Size total = 2 * (padding.amounts.*part);
    if (padding.isSame)
      total = ((length - 1) / step * step + span - length).atLeast(0);
    // The op that unfolds checks a dynamic length.
    if (x &&
        (x.getRank() < 2 || span > (length + total).getNumber().value_or(span)))
      return refuse(
          "a window of {0} with dilation {1} does not fit {2} with padding {3}",
          format(size), format(dilation), shapeOf(x),
          padding.isSame ? "same" : format(padding.amounts));
    padded = padAlong(padded, axis, total / 2, total - total / 2, fill);
  }
  return padded;
}
