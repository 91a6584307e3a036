//===- StripBuilder.cpp - What writes the ops of strips -------------------===//

#include "Codegen/Schedule/Strips/StripBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

Value StripBuilder::int32(const Size &size) {
  if (size.isStatic())
    return arith::ConstantIntOp::create(*this, size.getStatic(), /*width=*/32);
  return arith::IndexCastOp::create(*this, getI32Type(), index(size));
}

Value StripBuilder::createEmpty(ArrayRef<Size> shape, Type element) {
  return kernel::createEmpty(*this, getLoc(), getTensorType(shape, element),
                             shape);
}

Value StripBuilder::dot(ArrayRef<Size> strides, ValueRange counters) {
  Value sum;
  for (auto [stride, counter] : llvm::zip_equal(strides, counters)) {
    if (stride == 0)
      continue;
    Value term = arith::MulIOp::create(*this, counter, index(stride));
    sum = sum ? arith::AddIOp::create(*this, sum, term) : term;
  }
  return sum;
}

NestOp StripBuilder::derive(NestOp nest, const LoopMap &map,
                            unsigned numOrdered, IRMapping mapping,
                            function_ref<Values(IRMapping &)> store) {
  InsertionGuard guard(*this);
  setLoc(nest.getLoc());
  NestOp derived = startNest(*this, getLoc(), map.extents, numOrdered);
  cloneBody(*this, nest, map, mapping);
  return finishNest(derived, store(mapping));
}
