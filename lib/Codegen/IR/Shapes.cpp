//===- Shapes.cpp - The extents of the tensors that nests write -----------===//

#include "Codegen/IR/Shapes.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Nest.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

bool kernel::hasStaticShape(Value shaped) {
  return cast<ShapedType>(shaped.getType()).hasStaticShape();
}

std::optional<Sizes> kernel::findShape(Value tensor) {
  if (hasStaticShape(tensor))
    return Sizes(cast<ShapedType>(tensor.getType()).getShape());
  // Tracing each step of a long chain of updates would take quadratic time.
  constexpr unsigned kMaxSteps = 64;
  for (unsigned step = 0; step < kMaxSteps; ++step) {
    if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
      return llvm::map_to_vector<6>(empty.getMixedSizes(), Size::of);
    if (auto store = tensor.getDefiningOp<StoreOp>())
      tensor = store.getTensor();
    else if (tensor.getDefiningOp<NestOp>())
      tensor = getStore(tensor).getTensor();
    else
      break;
  }
  return std::nullopt;
}

std::optional<Size> kernel::countElements(Value tensor) {
  if (hasStaticShape(tensor))
    return cast<ShapedType>(tensor.getType()).getNumElements();
  std::optional<Sizes> shape = findShape(tensor);
  return shape ? std::optional(multiply(*shape)) : std::nullopt;
}

bool kernel::keepsShape(scf::ForOp loop, BlockArgument carried) {
  Value init = loop.getTiedLoopInit(carried)->get();
  Value next = loop.getTiedLoopYieldedValue(carried)->get();
  auto isSteady = [&](int64_t axis) {
    Extent before = Extent::of(init, axis), after = Extent::of(next, axis);
    return after == before || after == Extent::of(carried, axis) ||
           (before.size && after.size &&
            Size::of(before.size) == Size::of(after.size));
  };
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  return llvm::all_of(llvm::seq(rank), isSteady);
}

int64_t kernel::countBytes(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  std::optional<Sizes> shape = findShape(tensor);
  if (!shape)
    shape = llvm::map_to_vector<6>(type.getShape(), [](int64_t extent) {
      return Size(ShapedType::isStatic(extent) ? extent : cost::kUsualExtent);
    });
  // Sums and small multiples of such sizes must not overflow either.
  return std::min(countPoints(*shape), int64_t{1} << 48) *
         getStorageBytes(type.getElementType());
}

Value kernel::createEmpty(OpBuilder &builder, Location loc, Type type,
                          ArrayRef<Size> shape) {
  SmallVector<Value> sizes;
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (cast<ShapedType>(type).isDynamicDim(axis))
      sizes.push_back(extent.materialize(builder, loc));
  return tensor::EmptyOp::create(builder, loc, type, sizes);
}

Value kernel::createEmptyLike(OpBuilder &builder, Location loc, Value tensor) {
  std::optional<Sizes> shape = findShape(tensor);
  assert(shape && "the shape of the tensor is unknown");
  return createEmpty(builder, loc, tensor.getType(), *shape);
}

Type kernel::getTensorType(ArrayRef<Size> shape, Type element) {
  auto getExtent = [](const Size &size) {
    return size.isStatic() ? size.getStatic() : ShapedType::kDynamic;
  };
  return RankedTensorType::get(llvm::map_to_vector(shape, getExtent), element);
}
