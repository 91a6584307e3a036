//===- Loops.h - Loops on scalars and vectors -------------------*- C++ -*-===//
//
// For the algorithms in which a step needs the one before it.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LOOPS_H
#define TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LOOPS_H

#include "Conversion/ToposToLinalg/LinalgBuilder.h"

namespace topos::lowering {

using Values = llvm::SmallVector<mlir::Value>;

/// The columns that a loop takes at once: enough registers to hide the latency
/// of a sum, and few enough for AVX2 to hold.
inline int64_t getStripWidth(mlir::Type element) {
  return 256 * 8 / element.getIntOrFloatBitWidth();
}

/// An `scf.for` from `begin` up to `end`.
Values repeat(LinalgBuilder &b, mlir::Value begin, mlir::Value end,
              mlir::ValueRange carried,
              llvm::function_ref<Values(mlir::Value, mlir::ValueRange)> body);
Values repeat(LinalgBuilder &b, const Length &count, mlir::ValueRange carried,
              llvm::function_ref<Values(mlir::Value, mlir::ValueRange)> body);

/// A tensor of unset elements that is its trip's own. Equal `tensor.empty`s
/// might be merged.
mlir::Value allocate(LinalgBuilder &b, llvm::ArrayRef<Length> shape,
                     mlir::Type element);

/// A vector along the last axis, from `position` on. If that axis is dynamic,
/// the lanes past its end are 0.
mlir::Value readRow(LinalgBuilder &b, mlir::Value tensor,
                    mlir::ValueRange position, int64_t width);
mlir::Value writeRow(LinalgBuilder &b, mlir::Value row, mlir::Value tensor,
                     mlir::ValueRange position);
/// `scalar` in each lane of a vector that is as long as `row`.
mlir::Value splat(LinalgBuilder &b, mlir::Value scalar, mlir::Value row);

/// What the extent of a line is taken to be, for its cost, if it is dynamic.
inline constexpr int64_t kUsualLine = 256;

/// Fills the empty `outputs` from independent parts, of which each takes about
/// `cycles`. A part has one entry of the first axis, and all of the last or a
/// strip of `width`, which divides it. The body gets the numbers of the entry
/// and of the strip, and the unset parts.
Values buildInParts(
    LinalgBuilder &b, mlir::ValueRange outputs, std::optional<int64_t> width,
    int64_t cycles,
    llvm::function_ref<Values(mlir::Value, mlir::Value, mlir::ValueRange)>
        body);

/// Reads a row of an operand's strip.
using StripReader =
    llvm::function_ref<mlir::Value(unsigned operand, mlir::Value row)>;

/// Builds a tensor like the `operands`, which are [batch, rows, columns], from
/// strips of columns. The body gets the batch's entry and the unset strip.
mlir::Value buildInStrips(
    LinalgBuilder &b, mlir::ValueRange operands, int64_t cycles,
    llvm::function_ref<mlir::Value(mlir::Value, StripReader, mlir::Value)>
        body);

} // namespace topos::lowering

#endif // TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LOOPS_H
