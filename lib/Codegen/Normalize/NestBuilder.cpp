//===- NestBuilder.cpp - Builds the nest that replaces one op -------------===//

#include "Codegen/Normalize/NestBuilder.h"

#include "Codegen/CostModel.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

bool kernel::isSupportedScalar(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignless() &&
           llvm::is_contained({1U, 8U, 16U, 32U, 64U}, integer.getWidth());
  return isa<IndexType, BFloat16Type, Float16Type, Float32Type, Float64Type>(
      type);
}

bool kernel::isAddressable(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && isSupportedScalar(type.getElementType()) &&
         !llvm::is_contained(type.getShape(), 0);
}

bool kernel::isLoopSpace(ArrayRef<Size> extents) {
  return llvm::all_of(extents,
                      [](const Size &size) { return isLess(0, size); }) &&
         (areStatic(extents) ||
          countPoints(extents) <= cost::kMaxEstimatedPoints);
}

NestBuilder::NestBuilder(Operation *op, Symbols &symbols,
                         ArrayRef<Size> extents, unsigned numOrdered)
    : ImplicitLocOpBuilder(op->getLoc(), op), op(op), symbols(symbols),
      nest(startNest(*this, op->getLoc(), extents, numOrdered)) {}

Value NestBuilder::getLoop(unsigned loop) {
  return createIndex(*this, getLoc(), Access::loop(loop, nest.getNumLoops()));
}

Position NestBuilder::locate(Value tensor, ValueRange indices) {
  Position position{Access::zero(nest.getNumLoops())};
  for (auto [index, stride] :
       llvm::zip_equal(indices, Access::rowMajor(getShape(tensor)).strides))
    position.add(*this, index, stride);
  return position;
}

Position NestBuilder::locate(Value tensor,
                             OffsetSizeAndStrideOpInterface slice) {
  auto materialize = [&](OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(*this, getLoc(), index);
  };
  SmallVector<Value> indices;
  for (auto [axis, offset, step] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getMixedStrides()))
    indices.push_back(arith::AddIOp::create(
        *this, materialize(offset),
        arith::MulIOp::create(*this, getLoop(axis), materialize(step))));
  return locate(tensor, indices);
}

Value NestBuilder::load(Value tensor, const Position &position) {
  return createLoad(*this, getLoc(), tensor, position.access, position.offset);
}

void NestBuilder::store(Value value, Value destination,
                        const Position &position) {
  stores.push_back(createStore(*this, getLoc(), value, destination,
                               position.access, position.offset));
}

void NestBuilder::storeAll(Value value) {
  store(value, createEmptyLike(op->getResult(0)), getRowMajor());
}

void NestBuilder::finish() {
  nest = finishNest(nest, stores);
  // What is overwritten whole need not be computed first.
  for (StoreOp store : nest.getStores())
    if (writesEachOnce(store, multiply(getShape(store.getTensor()))))
      store.getTensorMutable().assign(createEmptyLike(store.getTensor()));
  symbols.replace(op, nest);
  op->replaceAllUsesWith(nest);
  op->erase();
}

Value NestBuilder::createEmptyLike(Value tensor) {
  OpBuilder outside(nest);
  Sizes shape = getShape(tensor);
  Value empty = createEmpty(outside, getLoc(), tensor.getType(), shape);
  symbols.setShape(empty, shape);
  return empty;
}
