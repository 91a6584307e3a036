//===- ComplexFormulas.cpp - The complex ops ------------------------------===//
//
// The dialect defines these ops as functions, and does not say how they round.
// Here each is its usual formula in real arithmetic, every step of which
// rounds, with the limits of C's Annex G where that formula breaks down.
//
//===----------------------------------------------------------------------===//

#include "Interpreter/Scalars/Formulas.h"
#include "Interpreter/Values/Elements.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>
#include <complex>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

namespace {
template <typename T>
struct ComplexMath {
  using Z = std::complex<T>;

  static bool isFinite(Z z) {
    return std::isfinite(z.real()) && std::isfinite(z.imag());
  }
  static Z fromPolar(T radius, T angle) {
    return {radius * std::cos(angle), radius * std::sin(angle)};
  }

  /// A modulus as `largest * sqrt(1 + ratio²)`, where no square overflows.
  struct Modulus {
    explicit Modulus(Z z)
        : largest(maximum(std::abs(z.real()), std::abs(z.imag()))),
          least(-maximum(-std::abs(z.real()), -std::abs(z.imag()))),
          ratioSquared((least / largest) * (least / largest)) {}

    /// Equal parts of 0 or infinity have no ratio.
    T orLimit(T value) const { return std::isnan(value) ? least : value; }

    T largest, least, ratioSquared;
  };

  static T abs(Z z) {
    Modulus m(z);
    return m.orLimit(m.largest * std::sqrt(m.ratioSquared + 1));
  }

  static Z mul(Z a, Z b) {
    return {a.real() * b.real() - a.imag() * b.imag(),
            a.imag() * b.real() + a.real() * b.imag()};
  }

  /// Smith's algorithm, which scales by the divisor's larger part.
  static Z div(Z a, Z b) {
    if (std::abs(b.real()) < std::abs(b.imag())) {
      a = {a.imag(), -a.real()};
      b = {b.imag(), -b.real()};
    }
    T ratio = b.imag() / b.real(), scale = b.real() + ratio * b.imag();
    Z quotient((a.real() + a.imag() * ratio) / scale,
               (a.imag() - a.real() * ratio) / scale);
    return std::isnan(quotient.real()) && std::isnan(quotient.imag())
               ? a / b
               : quotient;
  }

  static Z exp(Z z) {
    T radius = std::exp(z.real()), root = std::exp(z.real() / 2);
    Z power = std::isinf(radius) ? fromPolar(root, z.imag()) * root
                                 : fromPolar(radius, z.imag());
    return {power.real(), z.imag() == 0 ? 0 : power.imag()};
  }

  static Z expm1(Z z) {
    T grown = std::expm1(z.real()), half = std::sin(z.imag() / 2);
    return {grown * std::cos(z.imag()) - 2 * half * half,
            z.imag() == 0 ? 0 : (grown + 1) * std::sin(z.imag())};
  }

  static Z log(Z z) { return {std::log(abs(z)), std::arg(z)}; }

  static Z log1p(Z z) {
    Z shifted(z.real() + 1, z.imag());
    Modulus m(shifted);
    T excess = shifted.real() > std::abs(z.imag()) ? z.real() : m.largest - 1;
    return {m.orLimit(std::log1p(m.ratioSquared) / 2 + std::log1p(excess)),
            std::arg(shifted)};
  }

  static Z sqrt(Z z) {
    if (!isFinite(z))
      return std::sqrt(z);
    if (z == Z())
      return {};
    Modulus m(z);
    Z root =
        fromPolar(std::sqrt(m.largest) * std::pow(m.ratioSquared + 1, T(0.25)),
                  std::arg(z) / 2);
    return {root.real(), root.imag() + 0};
  }

  static Z rsqrt(Z z) {
    if (!isFinite(z) || z == Z())
      return Z(1) / std::sqrt(z);
    Modulus m(z);
    return fromPolar(1 / std::sqrt(m.largest) *
                         std::sqrt(1 / std::sqrt(m.ratioSquared + 1)),
                     -std::arg(z) / 2);
  }

  static Z pow(Z base, Z exponent) {
    if (exponent == Z() || base == Z(1))
      return 1;
    if (exponent.imag() == 0 &&
        (base == Z(INFINITY) || (base == Z() && exponent.real() > 0)))
      return std::pow(std::abs(base.real()), exponent.real());
    T radius = abs(base), angle = std::arg(base);
    return fromPolar(
        std::pow(radius, exponent.real()) * std::exp(-exponent.imag() * angle),
        exponent.real() * angle + exponent.imag() * std::log(radius));
  }

  /// The halves of exp(y) and exp(-y), whose sum is cosh(y).
  static std::pair<T, T> getHalves(T y) {
    return {std::exp(y) / 2, T(0.5) / std::exp(y)};
  }
  static Z sin(Z z) {
    auto [up, down] = getHalves(z.imag());
    return {(up + down) * std::sin(z.real()), (up - down) * std::cos(z.real())};
  }
  static Z cos(Z z) {
    auto [up, down] = getHalves(z.imag());
    return {(up + down) * std::cos(z.real()), (down - up) * std::sin(z.real())};
  }

  static Z tanh(Z z) {
    if (!isFinite(z))
      return std::tanh(z);
    T up = std::expm1(2 * z.real()), down = std::expm1(-2 * z.real());
    T cosine = std::cos(z.imag()), scale = up + down + 4 * (cosine * cosine);
    return {std::isinf(scale) ? std::copysign(T(1), z.real())
                              : (up - down) / scale,
            z.imag() == 0 ? 0 : 4 * (cosine * std::sin(z.imag())) / scale};
  }
  static Z tan(Z z) {
    Z turned = tanh({-z.imag(), z.real()});
    return {turned.imag(), -turned.real()};
  }

  static Z atan2(Z y, Z x) {
    Z i(0, 1), minusI(0, -1);
    return mul(minusI, log(div(x + mul(i, y), sqrt(mul(x, x) + mul(y, y)))));
  }

  /// A real result is the real part.
  static auto find(StringRef name) {
    return llvm::StringSwitch<Z (*)(Z, Z)>(name)
        .Case("add", [](Z a, Z b) { return a + b; })
        .Case("sub", [](Z a, Z b) { return a - b; })
        .Case("mul", mul)
        .Case("div", div)
        .Cases({"pow", "powi"}, pow)
        .Case("atan2", atan2)
        .Case("neg", [](Z a, Z) { return -a; })
        .Case("conj", [](Z a, Z) { return std::conj(a); })
        .Case("abs", [](Z a, Z) { return Z(abs(a)); })
        .Case("angle", [](Z a, Z) { return Z(std::arg(a)); })
        .Case("sign", [](Z a, Z) { return a == Z() ? a : a / abs(a); })
        .Case("exp", [](Z a, Z) { return exp(a); })
        .Case("expm1", [](Z a, Z) { return expm1(a); })
        .Case("log", [](Z a, Z) { return log(a); })
        .Case("log1p", [](Z a, Z) { return log1p(a); })
        .Case("sqrt", [](Z a, Z) { return sqrt(a); })
        .Case("rsqrt", [](Z a, Z) { return rsqrt(a); })
        .Case("sin", [](Z a, Z) { return sin(a); })
        .Case("cos", [](Z a, Z) { return cos(a); })
        .Case("tan", [](Z a, Z) { return tan(a); })
        .Case("tanh", [](Z a, Z) { return tanh(a); })
        .Default(nullptr);
  }
};
} // namespace

static APInt getPart(Bits number, unsigned part) {
  unsigned width = number.getBitWidth() / 2;
  return number.extractBits(width, part * width);
}

template <typename T>
static Formula getArithmetic(Operation *op, FloatCodec<T> codec) {
  auto read = [codec](Bits number) {
    return std::complex<T>(codec.read(getPart(number, 0)),
                           codec.read(getPart(number, 1)));
  };
  if (isa<complex::EqualOp, complex::NotEqualOp>(op))
    return [read, wanted = isa<complex::EqualOp>(op)](Bits a, Bits b, Bits) {
      return makeBool((read(a) == read(b)) == wanted);
    };
  auto function = ComplexMath<T>::find(op->getName().stripDialect());
  if (!function)
    return nullptr;
  bool takesInteger = isa<complex::PowiOp>(op);
  bool givesReal = isa<complex::AbsOp, complex::AngleOp>(op);
  return [=](Bits a, Bits b, Bits) {
    std::complex<T> result =
        function(read(a), takesInteger ? static_cast<T>(b.signedRoundToDouble())
                                       : read(b));
    APInt real = codec.write(result.real());
    return givesReal ? real : joinLanes({real, codec.write(result.imag())});
  };
}

Formula interpreter::getComplexFormula(Operation *op) {
  if (isa<complex::CreateOp>(op))
    return [](Bits real, Bits imag, Bits) { return joinLanes({real, imag}); };
  if (isa<complex::ReOp, complex::ImOp>(op))
    return [part = isa<complex::ImOp>(op)](Bits number, Bits, Bits) {
      return getPart(number, part);
    };
  auto type = dyn_cast<ComplexType>(getElementTypeOrSelf(op->getOperand(0)));
  auto part = type ? dyn_cast<FloatType>(type.getElementType()) : nullptr;
  if (!part)
    return nullptr;
  return withCodec(part, [&](auto codec) { return getArithmetic(op, codec); });
}
