//===- Windows.h - The windows of convolutions and pools --------*- C++ -*-===//

#ifndef TOPOS_LIB_NN_FUNCTIONS_WINDOWS_H
#define TOPOS_LIB_NN_FUNCTIONS_WINDOWS_H

#include "NN/Functions/Arrays.h"

namespace topos::nn {

struct Windows {
  /// Surrounds the last two axes of `x` with `fill`. Refuses windows that make
  /// no sense, or do not fit even then.
  TapeValue pad(const TapeValue &x, const Padding &padding, double fill) const;

  /// [..., height, width] becomes [..., rows, size.height, columns,
  /// size.width].
  TapeValue unfold(const TapeValue &x) const {
    return x.unfold(-2, size.height, stride.height, dilation.height)
        .unfold(-1, size.width, stride.width, dilation.width);
  }

  Pair size;
  Pair stride;
  Pair dilation = 1;
};

inline std::string format(Pair pair) {
  return detail::formatShape({pair.height, pair.width});
}

} // namespace topos::nn

#endif // TOPOS_LIB_NN_FUNCTIONS_WINDOWS_H
