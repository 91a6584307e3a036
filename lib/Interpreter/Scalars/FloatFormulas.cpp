//===- FloatFormulas.cpp - The arith and math ops on floats ---------------===//

#include "Interpreter/Scalars/Formulas.h"
#include "Interpreter/Values/Elements.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;
using llvm::fltSemantics;
using llvm::RoundingMode;

double interpreter::widenFloat(const fltSemantics &semantics, Bits bits) {
  if (&semantics == &APFloat::IEEEsingle())
    return bits.bitsToFloat();
  if (&semantics == &APFloat::BFloat())
    return (bits.zext(32) << 16).bitsToFloat();
  return APFloat(semantics, bits).convertToDouble();
}

APInt interpreter::roundFloat(const fltSemantics &semantics, double value) {
  APFloat number(value);
  bool losesInfo = false;
  number.convert(semantics, RoundingMode::NearestTiesToEven, &losesInfo);
  return number.bitcastToAPInt();
}

//===----------------------------------------------------------------------===//
// From floats to a float of their type
//===----------------------------------------------------------------------===//

template <typename T>
using Function = T (*)(T, T, T);

template <typename T>
static T raiseTen(T power, T, T) {
  if constexpr (std::is_same_v<T, float>)
    return exp10f(power);
  return std::is_same_v<T, double> ? exp10(power) : exp10l(power);
}

template <typename T>
static Function<T> getLibraryFunction(StringRef name, FloatCodec<T>) {
#define UNARY(NAME) Case(#NAME, [](T a, T, T) { return std::NAME(a); })
#define BINARY(NAME) Case(#NAME, [](T a, T b, T) { return std::NAME(a, b); })
  // clang-format off
  return llvm::StringSwitch<Function<T>>(name)
      .UNARY(acos).UNARY(acosh).UNARY(asin).UNARY(asinh).UNARY(atan)
      .UNARY(atanh).UNARY(cbrt).UNARY(ceil).UNARY(cos).UNARY(cosh).UNARY(erf)
      .UNARY(erfc).UNARY(exp).UNARY(exp2).UNARY(expm1).UNARY(fabs).UNARY(floor)
      .UNARY(lgamma).UNARY(log).UNARY(log10).UNARY(log1p).UNARY(log2)
      .UNARY(logb).UNARY(nearbyint).UNARY(rint).UNARY(round).UNARY(sin)
      .UNARY(sinh).UNARY(sqrt).UNARY(tan).UNARY(tanh).UNARY(tgamma).UNARY(trunc)
      .BINARY(atan2).BINARY(copysign).BINARY(fdim).BINARY(fmax).BINARY(fmin)
      .BINARY(fmod).BINARY(hypot).BINARY(nextafter).BINARY(pow)
      .BINARY(remainder)
      .Case("exp10", raiseTen<T>)
      .Case("fma", [](T a, T b, T c) { return std::fma(a, b, c); })
      .Default(nullptr);
  // clang-format on
#undef BINARY
#undef UNARY
}

template <typename T>
static T minimum(T a, T b) {
  return -maximum(-a, -b);
}

/// Applies `Choose` unless just one operand is a number.
template <typename T, T (*Choose)(T, T)>
static T chooseNumber(T a, T b, T) {
  return std::isnan(a) ? b : std::isnan(b) ? a : Choose(a, b);
}

template <typename T>
static Function<T> getFunction(StringRef name, FloatCodec<T> codec) {
  return llvm::StringSwitch<Function<T>>(name)
      .Cases({"addf", "add"}, [](T a, T b, T) { return a + b; })
      .Cases({"mulf", "mul"}, [](T a, T b, T) { return a * b; })
      .Case("subf", [](T a, T b, T) { return a - b; })
      .Case("divf", [](T a, T b, T) { return a / b; })
      .Case("negf", [](T a, T, T) { return -a; })
      .Case("absf", [](T a, T, T) { return std::abs(a); })
      .Case("remf", [](T a, T b, T) { return std::fmod(a, b); })
      .Case("powf", [](T a, T b, T) { return std::pow(a, b); })
      .Case("rsqrt", [](T a, T, T) { return 1 / std::sqrt(a); })
      .Case("roundeven", [](T a, T, T) { return std::nearbyint(a); })
      .Case("maximumf", [](T a, T b, T) { return maximum(a, b); })
      .Case("minimumf", [](T a, T b, T) { return minimum(a, b); })
      .Case("maxnumf", chooseNumber<T, maximum<T>>)
      .Case("minnumf", chooseNumber<T, minimum<T>>)
      .Case("clampf", [](T a, T b, T c) { return minimum(maximum(a, b), c); })
      .Default(getLibraryFunction(name, codec));
}

template <typename T>
static Formula makeFormula(Function<T> function, FloatCodec<T> codec) {
  if (!function)
    return nullptr;
  return [=](Bits a, Bits b, Bits c) {
    return codec.write(function(codec.read(a), codec.read(b), codec.read(c)));
  };
}

/// The host has a type for just one of f80 and f128.
static Formula getWideFormula(StringRef name, const fltSemantics &semantics) {
  using Wide = const APFloat &;
  auto function =
      llvm::StringSwitch<APFloat (*)(Wide, Wide)>(name)
          .Cases({"addf", "add"}, [](Wide a, Wide b) { return a + b; })
          .Cases({"mulf", "mul"}, [](Wide a, Wide b) { return a * b; })
          .Case("subf", [](Wide a, Wide b) { return a - b; })
          .Case("divf", [](Wide a, Wide b) { return a / b; })
          .Case("negf", [](Wide a, Wide) { return -a; })
          .Case("absf", [](Wide a, Wide) { return llvm::abs(a); })
          .Case("copysign",
                [](Wide a, Wide b) { return APFloat::copySign(a, b); })
          .Case("maximumf", llvm::maximum)
          .Case("minimumf", llvm::minimum)
          .Case("maxnumf", llvm::maximumnum)
          .Case("minnumf", llvm::minimumnum)
          .Default(nullptr);
  if (!function)
    return nullptr;
  return [function, &semantics](Bits a, Bits b, Bits) {
    return function({semantics, a}, {semantics, b}).bitcastToAPInt();
  };
}

Formula interpreter::getFloatFormula(StringRef name, FloatType type) {
  Formula formula = withCodec(type, [&](auto codec) {
    return makeFormula(getFunction(name, codec), codec);
  });
  if (!formula && type.getWidth() > 64)
    return getWideFormula(name, type.getFloatSemantics());
  return formula;
}

Formula interpreter::getLibraryFormula(StringRef name, FunctionType signature) {
  ArrayRef<Type> inputs = signature.getInputs();
  if (inputs.empty() || inputs.size() > 3 ||
      signature.getResults() != inputs.take_front())
    return nullptr;
  auto type = dyn_cast<FloatType>(inputs.front());
  if (!type || !(type.isF64() || (type.isF32() && name.consume_back("f"))))
    return nullptr;
  if ((name == "ldexp" || name == "scalbn") && inputs.back().isInteger(32))
    return [codec = FloatCodec<double>(type)](Bits a, Bits, Bits power) {
      return codec.write(
          std::ldexp(codec.read(a), static_cast<int>(power.getSExtValue())));
    };
  if (!llvm::all_equal(inputs))
    return nullptr;
  return withCodec(type, [&](auto codec) {
    return makeFormula(getLibraryFunction(name, codec), codec);
  });
}

//===----------------------------------------------------------------------===//
// Conversions, comparisons and integer powers
//===----------------------------------------------------------------------===//

static RoundingMode getRounding(Operation *op) {
  auto truncation = dyn_cast<arith::TruncFOp>(op);
  if (!truncation || !truncation.getRoundingmode())
    return RoundingMode::NearestTiesToEven;
  switch (*truncation.getRoundingmode()) {
  case arith::RoundingMode::to_nearest_even:
    return RoundingMode::NearestTiesToEven;
  case arith::RoundingMode::downward:
    return RoundingMode::TowardNegative;
  case arith::RoundingMode::upward:
    return RoundingMode::TowardPositive;
  case arith::RoundingMode::toward_zero:
    return RoundingMode::TowardZero;
  case arith::RoundingMode::to_nearest_away:
    return RoundingMode::NearestTiesToAway;
  }
  llvm_unreachable("unknown rounding mode");
}

static Formula convertFloat(FloatType from, FloatType to, RoundingMode mode) {
  return [mode, &source = from.getFloatSemantics(),
          &target = to.getFloatSemantics()](Bits a, Bits, Bits) {
    APFloat number(source, a);
    bool losesInfo = false;
    number.convert(target, mode, &losesInfo);
    return number.bitcastToAPInt();
  };
}

static Formula convertFromInteger(FloatType to, bool isSigned) {
  return [isSigned, &target = to.getFloatSemantics()](Bits a, Bits, Bits) {
    APFloat number(target);
    number.convertFromAPInt(a, isSigned, RoundingMode::NearestTiesToEven);
    return number.bitcastToAPInt();
  };
}

/// Saturates, and gives 0 for a NaN.
static Formula convertToInteger(FloatType from, unsigned width, bool isSigned) {
  return [=, &source = from.getFloatSemantics()](Bits a, Bits, Bits) -> APInt {
    APSInt integer(width, !isSigned);
    bool isExact = false;
    APFloat(source, a).convertToInteger(integer, RoundingMode::TowardZero,
                                        &isExact);
    return std::move(integer);
  };
}

/// The sign comes from the integer, whose parity a double may not keep.
static Formula raiseToInteger(FloatType type) {
  if (type.getWidth() > 64)
    return nullptr;
  return [codec = FloatCodec<double>(type)](Bits a, Bits n, Bits) {
    APFloat exponent(APFloat::IEEEdouble());
    exponent.convertFromAPInt(n, /*IsSigned=*/true,
                              RoundingMode::NearestTiesToEven);
    double base = codec.read(a);
    double magnitude = std::pow(std::abs(base), exponent.convertToDouble());
    return codec.write(std::signbit(base) && n[0] ? -magnitude : magnitude);
  };
}

static Formula compare(arith::CmpFPredicate predicate, FloatType type) {
  return
      [predicate, &semantics = type.getFloatSemantics()](Bits a, Bits b, Bits) {
        return makeBool(arith::applyCmpPredicate(
            predicate, APFloat(semantics, a), APFloat(semantics, b)));
      };
}

static Formula classify(bool (APFloat::*test)() const, FloatType type) {
  return [test, &semantics = type.getFloatSemantics()](Bits a, Bits, Bits) {
    return makeBool((APFloat(semantics, a).*test)());
  };
}

Formula interpreter::getMixedFloatFormula(Operation *op) {
  Type result = getElementTypeOrSelf(op->getResult(0));
  auto from = dyn_cast<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
  auto to = dyn_cast<FloatType>(result);
  if (to && !hasSignAndNaN(to))
    return nullptr;
  return TypeSwitch<Operation *, Formula>(op)
      .Case<arith::ExtFOp, arith::TruncFOp>(
          [&](auto) { return convertFloat(from, to, getRounding(op)); })
      .Case<arith::SIToFPOp, arith::UIToFPOp>(
          [&](auto) { return convertFromInteger(to, isSignedCast(op)); })
      .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto) {
        return convertToInteger(from, getBitWidth(result), isSignedCast(op));
      })
      .Case([&](arith::CmpFOp op) { return compare(op.getPredicate(), from); })
      .Case([&](math::FPowIOp) { return raiseToInteger(from); })
      .Case([&](math::IsNaNOp) { return classify(&APFloat::isNaN, from); })
      .Case([&](math::IsInfOp) { return classify(&APFloat::isInfinity, from); })
      .Case(
          [&](math::IsFiniteOp) { return classify(&APFloat::isFinite, from); })
      .Case(
          [&](math::IsNormalOp) { return classify(&APFloat::isNormal, from); })
      .Default(Formula());
}
