//===- Buffers.cpp - Between tensors and buffers that stay in memory ------===//

#include "Autodiff/Buffers/Buffers.h"

#include "topos/Autodiff/Interfaces.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace topos;

RankedTensorType topos::getContentsType(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || !TensorType::isValidElementType(buffer.getElementType()))
    return nullptr;
  return RankedTensorType::get(buffer.getShape(), buffer.getElementType());
}

bool topos::isFloatingBuffer(Type type) {
  RankedTensorType contents = getContentsType(type);
  return contents && getCotangentType(contents);
}

Value topos::copyBuffer(OpBuilder &builder, Location loc, Value buffer,
                        Attribute memorySpace) {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<Value> extents;
  for (int64_t axis : llvm::seq(type.getRank()))
    if (type.isDynamicDim(axis))
      extents.push_back(memref::DimOp::create(builder, loc, buffer, axis));
  type = MemRefType::Builder(type).setLayout({}).setMemorySpace(memorySpace);
  Value copy = memref::AllocOp::create(builder, loc, type, extents);
  memref::CopyOp::create(builder, loc, buffer, copy);
  return copy;
}

Value topos::readBuffer(OpBuilder &builder, Location loc, Value buffer,
                        bool snapshot) {
  auto type = cast<MemRefType>(buffer.getType());
  // Bufferization wants all tensors that meet in a slot to lie alike.
  snapshot |= !type.getLayout().isIdentity() || type.getMemorySpace();
  if (snapshot)
    buffer = copyBuffer(builder, loc, buffer);
  return bufferization::ToTensorOp::create(builder, loc, getContentsType(type),
                                           buffer, /*restrict=*/true,
                                           /*writable=*/snapshot);
}

void topos::writeBuffer(OpBuilder &builder, Location loc, Value tensor,
                        Value buffer) {
  bufferization::MaterializeInDestinationOp::create(
      builder, loc, TypeRange(), tensor, buffer, /*restrict=*/false,
      /*writable=*/true);
}
