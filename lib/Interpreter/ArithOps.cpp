//===- ArithOps.cpp - The arith and math ops ------------------------------===//

#include "Elements.h"
#include "Kernels.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <optional>
#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;
using llvm::Error;
using llvm::Expected;

/// The value of an op from floats to a float. It ignores the operands that it
/// does not have.
template <typename T>
static std::optional<T> computeFloat(Operation *op, T a, T b, T c) {
  return TypeSwitch<Operation *, std::optional<T>>(op)
      .Case([&](arith::AddFOp) { return a + b; })
      .Case([&](arith::SubFOp) { return a - b; })
      .Case([&](arith::MulFOp) { return a * b; })
      .Case([&](arith::DivFOp) { return a / b; })
      .Case([&](arith::NegFOp) { return -a; })
      .Case([&](arith::RemFOp) { return std::fmod(a, b); })
      .Case([&](arith::MaximumFOp) { return maximum(a, b); })
      .Case([&](arith::MinimumFOp) { return -maximum(-a, -b); })
      .Case([&](arith::MaxNumFOp) { return std::fmax(a, b); })
      .Case([&](arith::MinNumFOp) { return std::fmin(a, b); })
      .Case([&](math::AbsFOp) { return std::abs(a); })
      .Case([&](math::AcosOp) { return std::acos(a); })
      .Case([&](math::AcoshOp) { return std::acosh(a); })
      .Case([&](math::AsinOp) { return std::asin(a); })
      .Case([&](math::AsinhOp) { return std::asinh(a); })
      .Case([&](math::AtanOp) { return std::atan(a); })
      .Case([&](math::Atan2Op) { return std::atan2(a, b); })
      .Case([&](math::AtanhOp) { return std::atanh(a); })
      .Case([&](math::CbrtOp) { return std::cbrt(a); })
      .Case([&](math::CeilOp) { return std::ceil(a); })
      .Case([&](math::CopySignOp) { return std::copysign(a, b); })
      .Case([&](math::CosOp) { return std::cos(a); })
      .Case([&](math::CoshOp) { return std::cosh(a); })
      .Case([&](math::ErfOp) { return std::erf(a); })
      .Case([&](math::ErfcOp) { return std::erfc(a); })
      .Case([&](math::ExpOp) { return std::exp(a); })
      .Case([&](math::Exp2Op) { return std::exp2(a); })
      .Case([&](math::ExpM1Op) { return std::expm1(a); })
      .Case([&](math::FloorOp) { return std::floor(a); })
      .Case([&](math::FmaOp) { return std::fma(a, b, c); })
      .Case([&](math::LogOp) { return std::log(a); })
      .Case([&](math::Log10Op) { return std::log10(a); })
      .Case([&](math::Log1pOp) { return std::log1p(a); })
      .Case([&](math::Log2Op) { return std::log2(a); })
      .Case([&](math::PowFOp) { return std::pow(a, b); })
      .Case([&](math::RoundOp) { return std::round(a); })
      .Case([&](math::RoundEvenOp) { return std::nearbyint(a); })
      .Case([&](math::RsqrtOp) { return 1 / std::sqrt(a); })
      .Case([&](math::SinOp) { return std::sin(a); })
      .Case([&](math::SinhOp) { return std::sinh(a); })
      .Case([&](math::SqrtOp) { return std::sqrt(a); })
      .Case([&](math::TanOp) { return std::tan(a); })
      .Case([&](math::TanhOp) { return std::tanh(a); })
      .Case([&](math::TruncOp) { return std::trunc(a); })
      .Default(std::nullopt);
}

static bool isDivision(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op);
}

static APFloat toFloat(Value value, const APInt &bits) {
  return {cast<FloatType>(getElementTypeOrSelf(value)).getFloatSemantics(),
          bits};
}

/// The bits of any other op's value, from those of its first and last operands.
static std::optional<APInt> computeBits(Operation *op, const APInt &a,
                                        const APInt &b) {
  using Rounding = APInt::Rounding;
  using namespace llvm::APIntOps;
  Type type = getElementTypeOrSelf(op->getResult(0));
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  return TypeSwitch<Operation *, std::optional<APInt>>(op)
      .Case([&](arith::AddIOp) { return a + b; })
      .Case([&](arith::SubIOp) { return a - b; })
      .Case([&](arith::MulIOp) { return a * b; })
      .Case([&](arith::DivSIOp) { return a.sdiv(b); })
      .Case([&](arith::DivUIOp) { return a.udiv(b); })
      .Case([&](arith::RemSIOp) { return a.srem(b); })
      .Case([&](arith::RemUIOp) { return a.urem(b); })
      .Case(
          [&](arith::CeilDivSIOp) { return RoundingSDiv(a, b, Rounding::UP); })
      .Case(
          [&](arith::CeilDivUIOp) { return RoundingUDiv(a, b, Rounding::UP); })
      .Case([&](arith::FloorDivSIOp) {
        return RoundingSDiv(a, b, Rounding::DOWN);
      })
      .Case([&](arith::AndIOp) { return a & b; })
      .Case([&](arith::OrIOp) { return a | b; })
      .Case([&](arith::XOrIOp) { return a ^ b; })
      .Case([&](arith::ShLIOp) { return a.shl(b); })
      .Case([&](arith::ShRSIOp) { return a.ashr(b); })
      .Case([&](arith::ShRUIOp) { return a.lshr(b); })
      .Case([&](arith::MaxSIOp) { return smax(a, b); })
      .Case([&](arith::MaxUIOp) { return umax(a, b); })
      .Case([&](arith::MinSIOp) { return smin(a, b); })
      .Case([&](arith::MinUIOp) { return umin(a, b); })
      .Case<arith::ExtSIOp, arith::IndexCastOp>(
          [&](auto) { return a.sextOrTrunc(width); })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp, arith::TruncIOp,
            arith::BitcastOp>([&](auto) { return a.zextOrTrunc(width); })
      .Case([&](arith::CmpIOp op) {
        return APInt(1, arith::applyCmpPredicate(op.getPredicate(), a, b));
      })
      .Case([&](arith::CmpFOp op) {
        return APInt(1, arith::applyCmpPredicate(op.getPredicate(),
                                                 toFloat(op.getLhs(), a),
                                                 toFloat(op.getRhs(), b)));
      })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto op) {
        APFloat number = toFloat(op.getIn(), a);
        bool losesInfo = false;
        number.convert(cast<FloatType>(type).getFloatSemantics(),
                       APFloat::rmNearestTiesToEven, &losesInfo);
        return number.bitcastToAPInt();
      })
      .Case<arith::SIToFPOp, arith::UIToFPOp>([&](auto) {
        APFloat number(cast<FloatType>(type).getFloatSemantics());
        number.convertFromAPInt(a, isa<arith::SIToFPOp>(op),
                                APFloat::rmNearestTiesToEven);
        return number.bitcastToAPInt();
      })
      .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto cast) -> APInt {
        APSInt integer(width, isa<arith::FPToUIOp>(op));
        bool isExact = false;
        toFloat(cast.getIn(), a)
            .convertToInteger(integer, APFloat::rmTowardZero, &isExact);
        return std::move(integer);
      })
      .Default(std::nullopt);
}

static Error writeResult(Operation *op, ArrayRef<Tensor> x, const Tensor &y) {
  bool isOnFloats = llvm::all_of(x, [&](const Tensor &operand) {
    return isFloat(y.getElementType()) &&
           operand.getElementType() == y.getElementType();
  });
  if (isOnFloats && computeFloat(op, 1.0, 1.0, 1.0)) {
    return computeWide(x, y, [&](ArrayRef<Tensor> wide, const Tensor &result) {
      withFloatType(result, [&](auto zero) {
        using T = decltype(zero);
        for (auto [i, element] : llvm::enumerate(result.getValues<T>())) {
          auto get = [&, i = i](size_t operand) {
            return operand < wide.size() ? wide[operand].getValues<T>()[i]
                                         : zero;
          };
          element = computeFloat(op, get(0), get(1), get(2)).value_or(zero);
        }
      });
    });
  }

  for (int64_t i = 0; i < y.getNumElements(); ++i) {
    APInt last = readBits(x.back(), i);
    if (isDivision(op) && last.isZero())
      return failAt(op, "divides by zero");
    std::optional<APInt> bits;
    if (isa<arith::SelectOp>(op))
      bits = readInteger(x[0], i) ? readBits(x[1], i) : last;
    else
      bits = computeBits(op, readBits(x[0], i), last);
    if (!bits)
      return refuse(op);
    writeBits(y, i, bits->getZExtValue());
  }
  return Error::success();
}

Expected<Tensor> interpreter::runArithOrMathOp(Operation *op, TensorSpec spec,
                                               ArrayRef<Tensor> operands) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return readConstant(constant.getValue(), std::move(spec));
  if (isa<arith::SelectOp>(op) && operands[0].getRank() == 0)
    return operands[readInteger(operands[0]) ? 1 : 2];
  auto truncation = dyn_cast<arith::TruncFOp>(op);
  if (truncation && truncation.getRoundingmode())
    return refuse(op);

  for (const Tensor &operand : operands)
    if (operand.getShape() != operands[0].getShape())
      return failAt(op, "has operands of different shapes: " +
                            operands[0].getSpec().str() + " and " +
                            operand.getSpec().str());
  Expected<Tensor> result =
      Tensor::allocate({spec.elementType, operands[0].getShape()});
  if (!result)
    return result;
  if (Error error = writeResult(op, operands, *result))
    return error;
  return result;
}
