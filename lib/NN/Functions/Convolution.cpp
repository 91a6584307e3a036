//===- Convolution.cpp - A convolution as a product of patches ------------===//

#include "NN/Functions/Windows.h"

using namespace topos;
using namespace topos::nn;

static TapeValue convolveBatch(const TapeValue &x, const TapeValue &weight,
                               const OptionalValue &bias,
                               const ConvolutionOptions &options) {
  ArrayRef<int64_t> sizes = weight.getShape();
  int64_t outputs = sizes[0], channels = sizes[1];
  int64_t height = sizes[2], width = sizes[3];
  int64_t groups = options.groups, depth = channels * height * width;
  Windows windows{{height, width}, options.stride, options.dilation};
  TapeValue unfolded = windows.unfold(windows.pad(x, options.padding, 0));
  Size batch = extent(x, 0);
  Size rows = extent(unfolded, 2), columns = extent(unfolded, 4);
  int64_t pixels = (batch * rows * columns).getCode();

  // Channels go last in each patch, where they are contiguous in an image that
  // a product made.
  TapeValue y;
  if (groups == 1) {
    TapeValue patches =
        unfolded.permute({0, 2, 4, 3, 5, 1}).reshape({pixels, depth});
    y = patches.matmul(weight.permute({2, 3, 1, 0}).reshape({depth, outputs}));
  } else {
    TapeValue patches = unfolded
                            .reshape(toShape({batch, groups, channels, rows,
                                              height, columns, width}))
                            .permute({1, 0, 3, 5, 4, 6, 2})
                            .reshape({groups, pixels, depth});
    TapeValue filters =
        weight.reshape({groups, outputs / groups, channels, height, width})
            .permute({0, 3, 4, 2, 1})
            .reshape({groups, depth, outputs / groups});
    y = swapped(patches.matmul(filters), 0, 1).reshape({pixels, outputs});
  }
  if (bias)
    y = y + spread(*bias, y);
  return y.reshape(toShape({batch, rows, columns, outputs}))
      .permute({0, 3, 1, 2});
}

TapeValue nn::conv2d(const TapeValue &x, const TapeValue &weight,
                     const OptionalValue &bias,
                     const ConvolutionOptions &options, CallSite site) {
  return compose({x, weight, bias}, site, [&] {
    if (Error error = checkFloats("conv2d", {x, weight, bias}))
      return TapeValue(std::move(error));
    if (!isStatic(weight.getShape()))
      return refuse("conv2d: the weights must be static, not {0}",
                    shapeOf(weight));
    int64_t groups = options.groups;
    if ((x.getRank() != 3 && x.getRank() != 4) || weight.getRank() != 4 ||
        groups < 1 || extent(weight, 0) % groups != 0 ||
        !mayEqual(extent(x, -3) % groups, 0) ||
        !mayEqual(extent(x, -3) / groups, extent(weight, 1)))
      return refuse("conv2d: weights of {0} in {1} groups do not fit {2}",
                    shapeOf(weight), groups, shapeOf(x));
    if (bias && !mayMatch(bias->getShape(), weight.getShape().take_front()))
      return refuse("conv2d: a bias of {0} does not fit weights of {1}",
                    shapeOf(*bias), shapeOf(weight));

    // The gradient then sums its windows in f32 too, and stores none of them.
    OptionalValue offsets = bias ? OptionalValue(widen(*bias)) : std::nullopt;
    Extents shape(x.getShape());
    shape.end()[-3] = groups * weight.getShape()[1];
    TapeValue images = widen(expected(x, shape)), filters = widen(weight);
    bool isSingle = x.getRank() == 3;
    if (isSingle)
      images = images.reshape(join(1, shape));
    TapeValue y = convolveBatch(images, filters, offsets, options);
    if (y && isSingle)
      y = y.reshape(y.getShape().drop_front());
    return cast(y, x.getElementType());
  });
}
