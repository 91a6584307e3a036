//===- Elements.h - Reading, writing and moving elements --------*- C++ -*-===//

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

/// `tensor` if nothing else can see it, and otherwise a copy.
llvm::Expected<Tensor> makeWritable(Tensor tensor);

/// Runs `compute` with 16-bit floats widened to f32, in the operands and in the
/// result, which is then rounded once.
llvm::Error computeWide(
    llvm::ArrayRef<Tensor> operands, const Tensor &result,
    llvm::function_ref<void(llvm::ArrayRef<Tensor>, const Tensor &)> compute);

/// Calls `function` with a zero of the C++ type for f32 or f64.
template <typename Function>
void withFloatType(const Tensor &tensor, Function function) {
  if (tensor.getElementType() == ElementType::F32)
    function(float{});
  else
    function(double{});
}

/// Likewise, and for i32 and i64 with an unsigned type, which wraps.
template <typename Function>
void withNumberType(const Tensor &tensor, Function function) {
  if (tensor.getElementType() == ElementType::I32)
    function(uint32_t{});
  else if (tensor.getElementType() == ElementType::I64)
    function(uint64_t{});
  else
    withFloatType(tensor, function);
}

/// The maximum of IEEE 754-2019.
template <typename T>
T maximum(T a, T b) {
  if (std::isnan(a) || std::isnan(b))
    return a + b;
  if (a == b)
    return std::signbit(a) ? b : a;
  return a > b ? a : b;
}

/// A strided view of a tensor's elements. Strides wrap, so they may be
/// negative, and one that is never taken may overflow.
struct View {
  View(const Tensor &tensor);

  /// Keeps `size` entries of `axis`, from `start` and `step` apart.
  View &slice(int64_t axis, int64_t start, int64_t size, int64_t step = 1);
  void insertAxis(int64_t axis, int64_t size, uint64_t stride);

  char *data;
  size_t elementBytes;
  llvm::SmallVector<int64_t, 4> shape;
  /// In bytes.
  llvm::SmallVector<uint64_t, 4> strides;
};

/// Copies elements in row-major order between views of equal volume.
void copy(const View &from, const View &to);

/// Copies `parts` one after another along `axis` of `result`.
void concatenate(llvm::ArrayRef<Tensor> parts, int64_t axis,
                 const Tensor &result);

/// A tensor seen as [outer, extent, inner] around one axis.
struct Axis {
  Axis(const Tensor &tensor, int64_t axis);

  /// The number of lines along the axis.
  int64_t getNumLines() const { return outer * inner; }
  /// The row-major position of entry `index` of a line.
  int64_t at(int64_t line, int64_t index) const {
    return (line / inner * extent + index) * inner + line % inner;
  }

  int64_t outer, extent, inner;
};

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_VALUES_ELEMENTS_H
