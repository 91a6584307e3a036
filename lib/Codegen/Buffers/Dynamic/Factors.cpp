//===- Factors.cpp - An extent as a product of earlier ones ---------------===//

#include "Codegen/Buffers/Dynamic/Factors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Each product or branch doubles the work of tracing.
constexpr int kMaxDepth = 8;

Value kernel::getSource(const Extent &extent) {
  return extent.size ? dyn_cast<Value>(extent.size) : extent.shaped;
}

static bool isPermutation(const Factors &a, const Factors &b) {
  return std::is_permutation(a.begin(), a.end(), b.begin(), b.end());
}

static bool isSureToRun(scf::ForOp loop) {
  std::optional<int64_t> first = getConstantIntValue(loop.getLowerBound());
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  return first && end && 0 <= *first && *first < *end;
}

static Factors trace(const Extent &extent, int depth) {
  auto result = dyn_cast_if_present<OpResult>(getSource(extent));
  if (!result || depth-- == 0)
    return {extent};
  auto of = [&](auto... source) { return trace(Extent::of(source...), depth); };
  if (extent.size) {
    auto product = dyn_cast<arith::MulIOp>(result.getOwner());
    if (!product)
      return {extent};
    Factors all = of(product.getLhs());
    llvm::append_range(all, of(product.getRhs()));
    return all;
  }
  int64_t axis = extent.axis;
  unsigned position = result.getResultNumber();
  return TypeSwitch<Operation *, Factors>(result.getOwner())
      .Case([&](memref::ExpandShapeOp op) {
        return of(op.getMixedOutputShape()[axis]);
      })
      .Case([&](memref::ReinterpretCastOp op) {
        return of(op.getMixedSizes()[axis]);
      })
      .Case([&](memref::CollapseShapeOp op) {
        Factors all;
        ReassociationIndices group = op.getReassociationIndices()[axis];
        for (int64_t part : group)
          llvm::append_range(all, of(Value(op.getSrc()), part));
        return all;
      })
      .Case([&](scf::IfOp op) {
        Factors first = of(op.thenYield().getOperand(position), axis);
        return isPermutation(first,
                             of(op.elseYield().getOperand(position), axis))
                   ? first
                   : Factors{extent};
      })
      .Case([&](scf::ForOp op) {
        Factors last = of(op.getYieldedValues()[position], axis);
        auto isInvariant = [&](const Extent &factor) {
          return !getSource(factor) ||
                 op.isDefinedOutsideOfLoop(getSource(factor));
        };
        return isSureToRun(op) && llvm::all_of(last, isInvariant)
                   ? last
                   : Factors{extent};
      })
      .Default(Factors{extent});
}

Factors kernel::findFactors(const Extent &extent) {
  return trace(extent, kMaxDepth);
}

bool kernel::areSame(const Extent &a, const Extent &b) {
  return a == b || isPermutation(findFactors(a), findFactors(b));
}

static Value materialize(ImplicitLocOpBuilder &b, const Extent &extent) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                         extent.materialize(b, b.getLoc()));
}

Value kernel::isExactProduct(ImplicitLocOpBuilder &b, Value lhs, Value rhs) {
  auto widen = [&](Value index) -> Value {
    return arith::IndexCastOp::create(b, b.getIntegerType(128), index);
  };
  Value wrapped = widen(arith::MulIOp::create(b, lhs, rhs));
  Value left = widen(lhs), right = widen(rhs);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                               arith::MulIOp::create(b, left, right), wrapped);
}

Value kernel::multiply(ImplicitLocOpBuilder &b, ArrayRef<Extent> factors,
                       bool isChecked) {
  Value product = materialize(b, factors.front());
  for (const Extent &extent : factors.drop_front()) {
    Value factor = materialize(b, extent);
    if (isChecked)
      cf::AssertOp::create(b, isExactProduct(b, product, factor),
                           "an extent of a result overflows");
    product = arith::MulIOp::create(b, product, factor);
  }
  return product;
}

void kernel::traceExtents(Operation *root) {
  root->walk([](memref::DimOp dim) {
    Extent extent = Extent::of(dim.getResult());
    Factors factors = findFactors(extent);
    if (extent.size || factors == Factors{extent})
      return;
    ImplicitLocOpBuilder b(dim.getLoc(), dim);
    dim.replaceAllUsesWith(multiply(b, factors, /*isChecked=*/false));
    dim.erase();
  });
}
