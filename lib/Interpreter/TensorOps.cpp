//===- TensorOps.cpp - The tensor ops -------------------------------------===//

#include "Elements.h"
#include "Kernels.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;
using llvm::Expected;

/// Fills the dynamic entries of `numbers` from the front of `values`, which it
/// advances.
static SmallVector<int64_t, 4> resolve(ArrayRef<int64_t> numbers,
                                       ArrayRef<Tensor> &values) {
  return llvm::map_to_vector<4>(numbers, [&](int64_t number) {
    return ShapedType::isDynamic(number) ? readInteger(values.consume_front())
                                         : number;
  });
}

static Expected<View> getSlice(Operation *op, const Tensor &tensor,
                               ArrayRef<int64_t> offsets,
                               ArrayRef<int64_t> sizes,
                               ArrayRef<int64_t> steps) {
  View view(tensor);
  for (auto [axis, extent] : llvm::enumerate(tensor.getShape())) {
    int64_t first = offsets[axis], size = sizes[axis], last = 0;
    if (size != 0 &&
        (size < 0 || first < 0 || first >= extent ||
         llvm::MulOverflow(size - 1, steps[axis], last) ||
         llvm::AddOverflow(first, last, last) || last < 0 || last >= extent))
      return failAt(op, "reaches outside axis " + Twine(axis) + " of " +
                            tensor.getSpec().str() + ", from index " +
                            Twine(first));
    view.slice(static_cast<int64_t>(axis), size ? first : 0, size, steps[axis]);
  }
  return view;
}

static Expected<View> getSlice(OffsetSizeAndStrideOpInterface op,
                               const Tensor &tensor, ArrayRef<Tensor> values) {
  SmallVector<int64_t, 4> offsets = resolve(op.getStaticOffsets(), values);
  SmallVector<int64_t, 4> sizes = resolve(op.getStaticSizes(), values);
  return getSlice(op, tensor, offsets, sizes,
                  resolve(op.getStaticStrides(), values));
}

static Expected<View> getElement(Operation *op, const Tensor &tensor,
                                 ArrayRef<Tensor> indices) {
  SmallVector<int64_t, 4> ones(indices.size(), 1);
  auto offsets = llvm::map_to_vector<4>(
      indices, [](const Tensor &index) { return readInteger(index); });
  return getSlice(op, tensor, offsets, ones, ones);
}

/// The window of a slice or an element op, whose positions are `values`.
static Expected<View> getWindow(Operation *op, const Tensor &tensor,
                                ArrayRef<Tensor> values) {
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op))
    return getSlice(slice, tensor, values);
  return getElement(op, tensor, values);
}

static Expected<Tensor> extract(Operation *op, TensorSpec spec,
                                ArrayRef<Tensor> x) {
  Expected<View> window = getWindow(op, x[0], x.drop_front());
  if (!window)
    return window.takeError();
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    ArrayRef<Tensor> sizes = x.drop_front(1 + slice.getOffsets().size());
    spec.shape = resolve(spec.shape, sizes);
  }
  Expected<Tensor> result = Tensor::allocate(std::move(spec));
  if (result)
    copy(*window, *result);
  return result;
}

static Expected<Tensor> insert(Operation *op, MutableArrayRef<Tensor> x) {
  Expected<Tensor> result = makeWritable(std::move(x[1]));
  if (!result)
    return result;
  Expected<View> window = getWindow(op, *result, x.drop_front(2));
  if (!window)
    return window.takeError();
  if (llvm::product_of(window->shape) != x[0].getNumElements())
    return failAt(op, "has a window that " + x[0].getSpec().str() +
                          " does not fit");
  copy(x[0], *window);
  return result;
}

static Expected<Tensor> reshape(Operation *op, const TensorSpec &spec,
                                const Tensor &input) {
  Expected<size_t> bytes = spec.computeByteSize();
  if (!bytes)
    return bytes.takeError();
  if (*bytes != input.getByteSize())
    return failAt(op, "cannot reshape " + input.getSpec().str() + " to " +
                          spec.str());
  return input.reshape(spec.shape);
}

static Expected<Tensor> concat(tensor::ConcatOp op, ArrayRef<Tensor> x) {
  auto axis = static_cast<int64_t>(op.getDim());
  TensorSpec spec = x[0].getSpec();
  int64_t extent = 0;
  for (const Tensor &part : x) {
    spec.shape[axis] = part.getShape()[axis];
    if (spec != part.getSpec())
      return failAt(op, "cannot join " + x[0].getSpec().str() + " and " +
                            part.getSpec().str());
    extent += spec.shape[axis];
  }
  spec.shape[axis] = extent;
  Expected<Tensor> result = Tensor::allocate(std::move(spec));
  if (result)
    concatenate(x, axis, *result);
  return result;
}

/// A tensor whose elements are `scalars`, repeated to fill it.
static Expected<Tensor> tile(TensorSpec spec, ArrayRef<Tensor> scalars) {
  Expected<Tensor> result = Tensor::allocate(std::move(spec));
  for (int64_t i = 0; result && i < result->getNumElements(); ++i)
    writeBits(*result, i,
              readBits(scalars[i % scalars.size()], 0).getZExtValue());
  return result;
}

Expected<Tensor> interpreter::runTensorOp(Operation *op, TensorSpec spec,
                                          MutableArrayRef<Tensor> operands) {
  ArrayRef<Tensor> x = operands;
  return TypeSwitch<Operation *, Expected<Tensor>>(op)
      .Case([&](tensor::CastOp) { return x[0]; })
      .Case([&](tensor::DimOp) -> Expected<Tensor> {
        int64_t axis = readInteger(x[1]);
        if (axis < 0 || axis >= x[0].getRank())
          return failAt(op, "asks for axis " + Twine(axis) + " of " +
                                x[0].getSpec().str());
        return Tensor::copyOf<int64_t>({}, x[0].getShape()[axis]);
      })
      .Case([&](tensor::EmptyOp) {
        return Tensor::zeros({spec.elementType, resolve(spec.shape, x)});
      })
      .Case([&](tensor::SplatOp) {
        ArrayRef<Tensor> sizes = x.drop_front();
        return tile({spec.elementType, resolve(spec.shape, sizes)}, x[0]);
      })
      .Case([&](tensor::FromElementsOp) { return tile(spec, x); })
      .Case<tensor::ExtractOp, tensor::ExtractSliceOp>(
          [&](auto) { return extract(op, spec, x); })
      .Case<tensor::InsertOp, tensor::InsertSliceOp>(
          [&](auto) { return insert(op, operands); })
      .Case([&](tensor::ConcatOp op) { return concat(op, x); })
      .Case([&](tensor::ExpandShapeOp op) {
        ArrayRef<Tensor> sizes = x.drop_front();
        spec.shape = resolve(op.getStaticOutputShape(), sizes);
        return reshape(op, spec, x[0]);
      })
      .Case([&](tensor::CollapseShapeOp op) {
        for (auto [extent, axes] :
             llvm::zip(spec.shape, op.getReassociationIndices()))
          extent =
              llvm::product_of(x[0].getShape().slice(axes[0], axes.size()));
        return reshape(op, spec, x[0]);
      })
      .Default(refuse);
}
