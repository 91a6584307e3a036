//===- Elements.h - Reading, writing and converting elements ----*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_VALUES_ELEMENTS_H
#define TOPOS_LIB_INTERPRETER_VALUES_ELEMENTS_H

#include "topos/Tensor/Tensor.h"

#include "llvm/ADT/APInt.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <cmath>
#include <cstdint>

namespace topos::interpreter {

/// An element's bits. There are as many as its type has: one for an i1.
llvm::APInt readBits(const Tensor &tensor, int64_t position);
void writeBits(const Tensor &tensor, int64_t position, uint64_t bits);

/// An integer element, extended by its type's signedness. An i1 is 0 or 1.
int64_t readInteger(const Tensor &tensor, int64_t position = 0);

/// Converts each element as `topos.convert` does.
void convertElements(const Tensor &input, const Tensor &result);

/// Runs `compute` with 16-bit floats widened to f32, in the operands and in the
/// result, which is then rounded once.
llvm::Error computeWide(
    llvm::ArrayRef<Tensor> operands, const Tensor &result,
    llvm::function_ref<llvm::Error(llvm::ArrayRef<Tensor>, const Tensor &)>
        compute);

/// The maximum of IEEE 754-2019.
template <typename T>
T maximum(T a, T b) {
  if (std::isnan(a) || std::isnan(b))
    return a + b;
  if (a == b)
    return std::signbit(a) ? b : a;
  return a > b ? a : b;
}

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_VALUES_ELEMENTS_H
