//===- Formulas.h - What the ops on scalars compute -------------*- C++ -*-===//
//
// An op is looked up once, and its formulas then run for each element.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_INTERPRETER_SCALARS_FORMULAS_H
#define TOPOS_LIB_INTERPRETER_SCALARS_FORMULAS_H

#include "Interpreter/Values/Datum.h"

#include "llvm/ADT/APFloat.h"

#include <array>
#include <cstring>
#include <functional>
#include <limits>

namespace topos::interpreter {

using Bits = const llvm::APInt &;

/// The bits of a result from those of up to three operands. The last operand
/// stands in for those that the op does not have.
using Formula = std::function<llvm::APInt(Bits, Bits, Bits)>;

/// An op that works element by element.
struct ScalarOp {
  explicit operator bool() const { return !formulas.empty(); }

  /// One per result.
  llvm::SmallVector<Formula, 1> formulas;
  /// If set, it refuses the first two operands where no formula has a value.
  Error (*check)(mlir::Operation *, Bits, Bits) = nullptr;
};

/// The meaning of an op of the arith, math, index or complex dialect on one
/// element of its operands, or none.
ScalarOp getScalarOp(mlir::Operation *op);

/// Runs `scalar` on each element of tensors, or on each lane of vectors.
Results runElementwise(mlir::Operation *op, const ScalarOp &scalar,
                       llvm::ArrayRef<Datum> operands);

/// These are null for what they do not know. `name` is that of an op without
/// its dialect, or of a kind of reduction, and its operands have one type.
Formula getIntegerFormula(llvm::StringRef name);
Formula getFloatFormula(llvm::StringRef name, mlir::FloatType type);
Formula getFormula(llvm::StringRef name, mlir::Type type);
/// A function of <math.h> on floats or on doubles.
Formula getLibraryFormula(llvm::StringRef name, mlir::FunctionType signature);
/// An op that takes or gives floats, and whose types may differ.
Formula getMixedFloatFormula(mlir::Operation *op);
Formula getComplexFormula(mlir::Operation *op);

inline llvm::APInt makeBool(bool value) { return {1, value}; }

/// For floats that are narrower than f64.
double widenFloat(const llvm::fltSemantics &semantics, Bits bits);
llvm::APInt roundFloat(const llvm::fltSemantics &semantics, double value);

/// Converts between the bits of a float and `T`, which is at least as precise.
template <typename T>
class FloatCodec {
public:
  explicit FloatCodec(mlir::FloatType type)
      : semantics(&type.getFloatSemantics()),
        isNative(llvm::APFloat::semanticsPrecision(*semantics) ==
                 std::numeric_limits<T>::digits) {}

  T read(Bits bits) const {
    if (!isNative)
      return static_cast<T>(widenFloat(*semantics, bits));
    T value;
    std::memcpy(&value, bits.getRawData(), sizeof(T));
    return value;
  }

  /// Rounds once, to nearest even.
  llvm::APInt write(T value) const {
    if (!isNative)
      return roundFloat(*semantics, static_cast<double>(value));
    std::array<uint64_t, 2> words = {};
    std::memcpy(words.data(), &value, sizeof(T));
    if constexpr (sizeof(T) > sizeof(uint64_t))
      return {llvm::APFloat::getSizeInBits(*semantics), words};
    return {8 * sizeof(T), words[0]};
  }

private:
  const llvm::fltSemantics *semantics;
  bool isNative;
};

/// Whether `type` can hold whatever a computation gives.
inline bool hasSignAndNaN(mlir::FloatType type) {
  return llvm::APFloat::semanticsHasNaN(type.getFloatSemantics()) &&
         llvm::APFloat::semanticsHasSignedRepr(type.getFloatSemantics());
}

/// Calls `build` with the codec in which `type` computes: that of its own C++
/// type, or of float for a narrower one. Is null if there is none.
template <typename Build>
Formula withCodec(mlir::FloatType type, Build build) {
  if (type.isF64())
    return build(FloatCodec<double>(type));
  if (type.getFPMantissaWidth() == std::numeric_limits<long double>::digits)
    return build(FloatCodec<long double>(type));
  if (type.getWidth() <= 32 && hasSignAndNaN(type))
    return build(FloatCodec<float>(type));
  return nullptr;
}

/// Whether the cast `op` takes its integer to be signed.
bool isSignedCast(mlir::Operation *op);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_SCALARS_FORMULAS_H
