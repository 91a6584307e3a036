//===- DynamicResults.cpp - Results of run-time sizes ---------------------===//

#include "Codegen/Buffers/DynamicResults.h"

#include "Codegen/Buffers/Destinations.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

//===----------------------------------------------------------------------===//
// Extents
//===----------------------------------------------------------------------===//

/// An extent is the product of these.
using Factors = SmallVector<Extent, 2>;

/// Each branch doubles the work of tracing.
constexpr int kMaxDepth = 8;

static Factors findFactors(Extent extent, int depth = kMaxDepth) {
  auto result = dyn_cast_if_present<OpResult>(extent.shaped);
  if (!result || depth-- == 0)
    return {extent};
  auto of = [&](auto... source) {
    return findFactors(Extent::of(source...), depth);
  };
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
        return first == of(op.elseYield().getOperand(position), axis)
                   ? first
                   : Factors{extent};
      })
      .Default(Factors{extent});
}

static Value materialize(ImplicitLocOpBuilder &b, const Extent &extent) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                         extent.materialize(b, b.getLoc()));
}

/// With `isChecked`, a product that wraps around fails the call.
static Value multiply(ImplicitLocOpBuilder &b, ArrayRef<Extent> factors,
                      bool isChecked) {
  Value product = materialize(b, factors.front());
  for (const Extent &extent : factors.drop_front()) {
    Value factor = materialize(b, extent);
    if (isChecked) {
      auto widen = [&](Value index) {
        return arith::IndexCastOp::create(b, b.getI64Type(), index);
      };
      Value high =
          arith::MulUIExtendedOp::create(b, widen(product), widen(factor))
              .getHigh();
      Value zero = arith::ConstantIntOp::create(b, 0, 64);
      cf::AssertOp::create(
          b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, high, zero),
          "an extent of a result overflows");
    }
    product = arith::MulIOp::create(b, product, factor);
  }
  return product;
}

void kernel::traceExtents(Operation *root) {
  root->walk([](memref::DimOp dim) {
    Extent extent = Extent::of(dim.getResult());
    Factors factors = findFactors(extent);
    if (factors == Factors{extent})
      return;
    ImplicitLocOpBuilder b(dim.getLoc(), dim);
    dim.replaceAllUsesWith(multiply(b, factors, /*isChecked=*/false));
    dim.erase();
  });
}

//===----------------------------------------------------------------------===//
// Allocations
//===----------------------------------------------------------------------===//

/// The allocation whose elements `buffer` has, all of them and in their order.
static memref::AllocOp findReshaped(Value buffer) {
  while (isa_and_present<memref::CastOp, memref::CollapseShapeOp,
                         memref::ExpandShapeOp>(buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  return alloc && alloc.getType().getLayout().isIdentity() ? alloc : nullptr;
}

/// `op` and the definition of `extent` must lie in one block.
static bool isKnownBefore(const Extent &extent, Operation *op) {
  Value value = extent.size ? dyn_cast<Value>(extent.size) : extent.shaped;
  Operation *definition = value ? value.getDefiningOp() : nullptr;
  return !definition || definition->isBeforeInBlock(op);
}

/// Allocates the shape of `result` instead of `alloc`, which becomes a view.
/// Returns null if that shape is not known in time.
static Value allocateInstead(Value result, memref::AllocOp alloc) {
  auto type = cast<MemRefType>(result.getType());
  SmallVector<Factors> extents;
  for (int64_t axis : llvm::seq(type.getRank()))
    if (type.isDynamicDim(axis))
      extents.push_back(findFactors(Extent::of(result, axis)));
  for (const Factors &factors : extents)
    for (const Extent &factor : factors)
      if (!isKnownBefore(factor, alloc))
        return nullptr;

  ImplicitLocOpBuilder b(alloc.getLoc(), alloc);
  auto dynamicSizes = llvm::map_to_vector(extents, [&](const Factors &factors) {
    return multiply(b, factors, /*isChecked=*/true);
  });
  Value whole = memref::AllocOp::create(b, type, dynamicSizes);

  SmallVector<OpFoldResult> sizes = alloc.getMixedSizes(), strides;
  for (int64_t stride : alloc.getType().getStridesAndOffset().first)
    strides.push_back(b.getIndexAttr(stride));
  for (size_t axis = strides.size(); axis-- > 1;)
    if (getConstantIntValue(strides[axis - 1]) == ShapedType::kDynamic)
      strides[axis - 1] =
          multiply(b, {{strides[axis]}, {sizes[axis]}}, /*isChecked=*/false);
  alloc->replaceAllUsesWith(memref::ReinterpretCastOp::create(
      b, alloc.getType(), whole, b.getIndexAttr(0), sizes, strides));
  alloc.erase();
  return whole;
}

void kernel::ownResults(ArrayRef<OpOperand *> results) {
  DenseSet<Value> taken;
  for (OpOperand *result : results) {
    Value own;
    if (memref::AllocOp alloc = findReshaped(result->get());
        alloc && !taken.contains(alloc))
      own = alloc.getResult() == result->get()
                ? result->get()
                : allocateInstead(result->get(), alloc);
    if (!own) {
      OpBuilder builder(result->getOwner());
      own = cloneBuffer(builder, result->getOwner()->getLoc(), result->get());
    }
    taken.insert(own);
    result->set(own);
  }
}
