//===- Temporaries.cpp - Tensors that only nests see ----------------------===//

#include "Codegen/Fusion/Temporaries.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos::kernel;

std::optional<Temporary> Temporary::find(StoreOp last) {
  std::optional<Sizes> shape = findShape(last);
  if (!shape)
    return std::nullopt;
  Temporary temporary{*shape, multiply(*shape), {}, {}};
  for (StoreOp store = last;;) {
    if (store.getOffset())
      return std::nullopt;
    for (Operation *user : getStoredResult(store).getUsers()) {
      auto load = dyn_cast<LoadOp>(user);
      if (load && !load.getOffset())
        temporary.loads.push_back(load);
      else if (temporary.stores.empty() || user != temporary.stores.back())
        return std::nullopt;
    }
    temporary.stores.push_back(store);
    Value earlier = store.getTensor();
    if (earlier.getDefiningOp<tensor::EmptyOp>())
      return temporary;
    if (!earlier.getDefiningOp<NestOp>())
      return std::nullopt;
    store = getStore(earlier);
  }
}

SmallVector<AccessOpInterface> Temporary::getAccesses() const {
  SmallVector<AccessOpInterface> accesses;
  llvm::append_range(accesses, stores);
  llvm::append_range(accesses, loads);
  return accesses;
}

bool Temporary::isStatic() const {
  return hasStaticShape(stores.front()->getResult(0)) &&
         llvm::all_of(getAccesses(), [](AccessOpInterface op) {
           return topos::kernel::isStatic(getNest(op));
         });
}

Axes Axes::rowMajor(ArrayRef<Size> extents) {
  Axes axes{Sizes(extents), Access::rowMajor(extents)};
  // An axis of one element would have its neighbour's stride.
  for (auto [stride, extent] : llvm::zip_equal(axes.layout.strides, extents))
    if (extent == 1)
      stride = 0;
  return axes;
}

std::optional<Composition> Axes::compose(AccessOpInterface op) const {
  return topos::kernel::compose(op.getAccess(), getNest(op).getExtents(),
                                layout, extents);
}

LogicalResult Axes::splitLoops(ArrayRef<AccessOpInterface> ops) const {
  if (!llvm::all_of(ops, [&](AccessOpInterface op) { return compose(op); }))
    return failure();
  for (AccessOpInterface op : ops)
    if (std::optional<Composition> composition = compose(op))
      reindex(getNest(op), composition->reader);
  return success();
}

std::optional<SmallVector<LoopMap, 0>>
Axes::locate(ArrayRef<AccessOpInterface> ops) const {
  SmallVector<LoopMap, 0> places;
  for (AccessOpInterface op : ops) {
    std::optional<Composition> composition = compose(op);
    if (!composition || composition->reader.extents != getNest(op).getExtents())
      return std::nullopt;
    places.push_back(std::move(composition->writer));
  }
  return places;
}
