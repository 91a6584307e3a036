//===- Rebase.cpp - Moves a kernel's offsets into its operands ------------===//

#include "Codegen/Buffers/Rebase.h"

#include "Codegen/IR/Nest.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The loads and stores of all versions of `tensor`, or none unless every
/// position is known.
static SmallVector<MemoryOpInterface> findAccesses(Value tensor) {
  SmallVector<MemoryOpInterface> accesses;
  SmallVector<Value> versions = {tensor};
  while (!versions.empty()) {
    for (Operation *user : versions.pop_back_val().getUsers()) {
      if (isa<YieldOp>(user))
        continue;
      auto access = dyn_cast<MemoryOpInterface>(user);
      if (!access || access.getOffset() ||
          !getNest(access).getSymbols().empty())
        return {};
      accesses.push_back(access);
      if (auto store = dyn_cast<StoreOp>(user))
        versions.push_back(getStoredResult(store));
    }
  }
  return accesses;
}

static Value rebaseOperand(OpBuilder &builder, LaunchOp launch,
                           OpOperand &operand) {
  auto type = dyn_cast<MemRefType>(operand.get().getType());
  if (!type || !type.hasStaticShape())
    return operand.get();
  SmallVector<MemoryOpInterface> accesses =
      findAccesses(launch.getArgument(operand));
  int64_t first = type.getNumElements();
  for (MemoryOpInterface op : accesses)
    first = std::min(
        first,
        op.getAccess().getBounds(getNest(op).getExtents()).first.getStatic());
  if (first <= 0 || first == type.getNumElements())
    return operand.get();

  for (MemoryOpInterface op : accesses) {
    Access access = op.getAccess();
    access.start -= first;
    op.setAccess(access);
  }
  int64_t length = type.getNumElements() - first, stride = 1;
  auto rest = MemRefType::get(
      length, type.getElementType(),
      builder.getAttr<StridedLayoutAttr>(first, ArrayRef(stride)),
      type.getMemorySpace());
  return memref::ReinterpretCastOp::create(builder, launch.getLoc(), rest,
                                           operand.get(), first,
                                           ArrayRef(length), ArrayRef(stride));
}

SmallVector<Value> kernel::rebase(OpBuilder &builder, LaunchOp launch) {
  return llvm::map_to_vector(launch->getOpOperands(), [&](OpOperand &operand) {
    return rebaseOperand(builder, launch, operand);
  });
}
