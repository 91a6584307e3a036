//===- Arithmetic.cpp - The checks of divisors and of steps ---------------===//

#include "Codegen/Checks/CheckBuilder.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Builds `check` for each pair of elements of a binary elementwise op.
static void forEachPair(CheckBuilder &b, Operation *op,
                        function_ref<void(Value, Value)> check) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  if (auto type = dyn_cast<VectorType>(lhs.getType())) {
    b.forEachPoint(
        getAsIndexOpFoldResult(b.getContext(), type.getShape()),
        [&](ValueRange lane) {
          Value x = vector::ExtractOp::create(b, lhs, getAsOpFoldResult(lane));
          check(x, vector::ExtractOp::create(b, rhs, getAsOpFoldResult(lane)));
        });
  } else if (isa<RankedTensorType>(lhs.getType())) {
    b.forEachPoint(b.getExtents(lhs), [&](ValueRange point) {
      Value x = tensor::ExtractOp::create(b, lhs, point);
      check(x, tensor::ExtractOp::create(b, rhs, point));
    });
  } else if (!isa<ShapedType>(lhs.getType())) {
    check(lhs, rhs);
  }
}

static Value createInteger(CheckBuilder &b, Type type, const APInt &value) {
  return arith::ConstantOp::create(b, b.getIntegerAttr(type, value));
}

static Value createZeroLike(CheckBuilder &b, Value integer) {
  return arith::ConstantOp::create(b, b.getZeroAttr(integer.getType()));
}

static void checkDivisor(CheckBuilder &b, Value divisor) {
  b.require(Predicate::ne, divisor, createZeroLike(b, divisor),
            "divides by zero");
}

static void checkSignedQuotient(CheckBuilder &b, Value lhs, Value rhs) {
  checkDivisor(b, rhs);
  if (!b.getRange(rhs).contains(-1))
    return;
  Type type = lhs.getType();
  unsigned width = getIntegerWidth(type);
  Value negates = arith::CmpIOp::create(
      b, Predicate::eq, rhs, createInteger(b, type, APInt::getAllOnes(width)));
  Value negated =
      arith::SelectOp::create(b, negates, lhs, createZeroLike(b, lhs));
  b.require(Predicate::ne, negated,
            createInteger(b, type, APInt::getSignedMinValue(width)),
            "overflows in dividing {} by -1");
}

/// A negative power divides by its base.
static void checkPower(CheckBuilder &b, Value base, Value power) {
  if (b.getRange(power).min >= 0)
    return;
  b.when(
      arith::CmpIOp::create(b, Predicate::slt, power, createZeroLike(b, power)),
      [&] { checkDivisor(b, base); });
}

static void checkAffineDivisor(CheckBuilder &b, Value divisor) {
  b.require(Predicate::sgt, divisor, b.number(0), "divisor {} is not positive");
}

/// The strides are products of the basis, and are divided by.
static void checkBasis(CheckBuilder &b, affine::AffineDelinearizeIndexOp op) {
  for (Value extent : op.getDynamicBasis())
    checkAffineDivisor(b, extent);
  b.require(Predicate::ne, b.multiply(op.getEffectiveBasis()),
            b.number(std::numeric_limits<int64_t>::max()),
            "has a basis that overflows");
}

static void checkDivisors(CheckBuilder &b, AffineMap map, ValueRange operands) {
  for (AffineExpr result : map.getResults()) {
    result.walk([&](AffineExpr part) {
      auto binary = dyn_cast<AffineBinaryOpExpr>(part);
      if (!binary || part.getKind() == AffineExprKind::Add ||
          part.getKind() == AffineExprKind::Mul)
        return;
      Value divisor = affine::AffineApplyOp::create(
          b,
          AffineMap::get(map.getNumDims(), map.getNumSymbols(),
                         binary.getRHS()),
          operands);
      checkAffineDivisor(b, divisor);
    });
  }
}

static void checkStep(CheckBuilder &b, OpFoldResult step,
                      bool isUnsigned = false) {
  Value value = b.materialize(step);
  b.require(isUnsigned ? Predicate::ne : Predicate::sgt, value,
            createZeroLike(b, value), "step {} is not positive");
}

void kernel::checkArithmetic(CheckBuilder &b, Operation *op) {
  using namespace affine;
  TypeSwitch<Operation *>(op)
      .Case<arith::CeilDivUIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
            index::CeilDivUOp, index::DivUOp, index::RemSOp, index::RemUOp>(
          [&](auto) {
            forEachPair(b, op, [&](Value, Value y) { checkDivisor(b, y); });
          })
      .Case<arith::CeilDivSIOp, arith::DivSIOp, arith::FloorDivSIOp,
            index::CeilDivSOp, index::DivSOp, index::FloorDivSOp>([&](auto) {
        forEachPair(b, op,
                    [&](Value x, Value y) { checkSignedQuotient(b, x, y); });
      })
      .Case([&](math::IPowIOp) {
        forEachPair(b, op, [&](Value x, Value n) { checkPower(b, x, n); });
      })
      .Case<AffineApplyOp, AffineMaxOp, AffineMinOp, AffineReadOpInterface,
            AffineWriteOpInterface>([&](auto op) {
        checkDivisors(b, op.getAffineMap(), op.getMapOperands());
      })
      .Case([&](AffineDelinearizeIndexOp op) { checkBasis(b, op); })
      .Case([&](AffineForOp loop) {
        checkDivisors(b, loop.getLowerBoundMap(), loop.getLowerBoundOperands());
        checkDivisors(b, loop.getUpperBoundMap(), loop.getUpperBoundOperands());
      })
      .Case([&](AffineParallelOp loop) {
        checkDivisors(b, loop.getLowerBoundsMap(),
                      loop.getLowerBoundsOperands());
        checkDivisors(b, loop.getUpperBoundsMap(),
                      loop.getUpperBoundsOperands());
      })
      .Case([&](AffineIfOp branch) {
        IntegerSet set = branch.getIntegerSet();
        checkDivisors(b,
                      AffineMap::get(set.getNumDims(), set.getNumSymbols(),
                                     set.getConstraints(), b.getContext()),
                      branch.getOperands());
      })
      .Case([&](scf::ForOp loop) {
        checkStep(b, loop.getStep(), loop.getUnsignedCmp());
      })
      .Case<scf::ForallOp, scf::ParallelOp>([&](auto loop) {
        std::optional<SmallVector<OpFoldResult>> steps = loop.getLoopSteps();
        for (OpFoldResult step : *steps)
          checkStep(b, step);
      });
}
