//===- DynamicResults.cpp - Results of run-time sizes ---------------------===//

#include "Codegen/Buffers/Dynamic/DynamicResults.h"

#include "Codegen/Buffers/Destinations.h"
#include "Codegen/Buffers/Dynamic/Factors.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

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
  Value value = getSource(extent);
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
