//===- Formulas.h - What the ops on scalars compute -------------*- C++ -*-===//
//
// An op is looked up once, and its formulas then run for each element.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_INTERPRETER_FORMULAS_H
#define TOPOS_LIB_INTERPRETER_FORMULAS_H

#include "Datum.h"

#include "llvm/ADT/APFloat.h"

#include <functional>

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
  /// If set, it fails on the first two operands where the formulas have no
  /// value.
  llvm::Error (*check)(mlir::Operation *, Bits, Bits) = nullptr;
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
/// `name` is that of the C library's function for doubles.
Formula getLibraryFormula(llvm::StringRef name, mlir::FloatType type);
/// An op that takes or gives floats, and whose types may differ.
Formula getMixedFloatFormula(mlir::Operation *op);
Formula getComplexFormula(mlir::Operation *op);

inline llvm::APInt makeBool(bool value) { return {1, value}; }

/// Converts between the bits of a float and `T`, which is float or double.
template <typename T>
class FloatCodec {
public:
  explicit FloatCodec(mlir::FloatType type)
      : semantics(&type.getFloatSemantics()) {}

  T read(Bits bits) const {
    if (semantics == &llvm::APFloat::IEEEsingle())
      return bits.bitsToFloat();
    if (semantics == &llvm::APFloat::IEEEdouble())
      return static_cast<T>(bits.bitsToDouble());
    if (semantics == &llvm::APFloat::BFloat())
      return (bits.zext(32) << 16).bitsToFloat();
    return llvm::APFloat(*semantics, bits).convertToFloat();
  }

  /// Rounds once, to nearest even.
  llvm::APInt write(T value) const {
    if (semantics == &llvm::APFloat::IEEEsingle())
      return llvm::APInt::floatToBits(static_cast<float>(value));
    if (semantics == &llvm::APFloat::IEEEdouble())
      return llvm::APInt::doubleToBits(value);
    llvm::APFloat number(value);
    bool losesInfo = false;
    number.convert(*semantics, llvm::APFloat::rmNearestTiesToEven, &losesInfo);
    return number.bitcastToAPInt();
  }

private:
  const llvm::fltSemantics *semantics;
};

/// Whether `type` can hold whatever a computation gives.
inline bool hasSignAndNaN(mlir::FloatType type) {
  return llvm::APFloat::semanticsHasNaN(type.getFloatSemantics()) &&
         llvm::APFloat::semanticsHasSignedRepr(type.getFloatSemantics());
}

/// Calls `build` with the codec in which `type` computes: that of double for
/// f64, and of float for narrower types. Is null for wider ones.
template <typename Build>
Formula withCodec(mlir::FloatType type, Build build) {
  if (type.getWidth() > 64 || !hasSignAndNaN(type))
    return nullptr;
  return type.isF64() ? build(FloatCodec<double>(type))
                      : build(FloatCodec<float>(type));
}

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_FORMULAS_H
