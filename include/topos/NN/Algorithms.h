//===- Algorithms.h - Sorting, products and determinants --------*- C++ -*-===//
//
// Compositions of the dialect's ops. An axis may be negative. The ops
// themselves, such as "topos.cumsum" and "topos.solve", are recorded by
// `apply`.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_NN_ALGORITHMS_H
#define TOPOS_NN_ALGORITHMS_H

#include "topos/Tape/TapeValue.h"

#include <utility>

namespace topos::nn {

/// The first `count` entries of each line along `axis` once it is sorted, and
/// their positions. Equal entries keep their order, and a NaN is the greatest.
std::pair<TapeValue, TapeValue> sort(const TapeValue &x, int64_t axis,
                                     int64_t count, bool isDescending = false,
                                     CallSite site = {});

/// For each of `values`, how many entries of the ascending vector `sorted` are
/// less, or with `isRight` not greater.
TapeValue searchSorted(const TapeValue &sorted, const TapeValue &values,
                       bool isRight = false, CallSite site = {});

/// The gradients of these two divide by nothing, so they are right at zeros.
TapeValue cumprod(const TapeValue &x, int64_t axis, CallSite site = {});
TapeValue prod(const TapeValue &x, int64_t axis, CallSite site = {});

// These take square matrices in the last two axes.

TapeValue inv(const TapeValue &a, CallSite site = {});
TapeValue det(const TapeValue &a, CallSite site = {});
/// The determinant's sign, and the logarithm of its magnitude.
std::pair<TapeValue, TapeValue> slogdet(const TapeValue &a, CallSite site = {});

} // namespace topos::nn

#endif // TOPOS_NN_ALGORITHMS_H
