//===- Crop.cpp - Computes only the part of a tensor that is read ---------===//
//
// The gradient of a pad is a slice. So the convolution that gives the gradient
// of a padded image need not compute the border, and then reads less of its own
// padding too.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Fusion/Temporaries.h"

#include "Codegen/CostModel.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos::kernel;

namespace {
/// A run of indices along each axis.
struct Box {
  SmallVector<int64_t> begins, extents;
};
} // namespace

/// The smallest box around all that `loads` read.
static std::optional<Box> findReadBox(ArrayRef<LoadOp> loads,
                                      const Axes &axes) {
  SmallVector<int64_t> begins = getStatic(axes.extents), ends(begins.size());
  for (LoadOp load : loads) {
    std::optional<Composition> place = axes.compose(load);
    if (!place)
      return std::nullopt;
    for (auto [index, begin, end] :
         llvm::zip_equal(place->writer.oldLoops, begins, ends)) {
      auto [least, greatest] = index.getBounds(place->writer.extents);
      begin = std::min(begin, least.getStatic());
      end = std::max(end, greatest.getStatic() + 1);
    }
  }
  for (auto [begin, end] : llvm::zip_equal(begins, ends))
    end -= begin;
  return Box{begins, ends};
}

/// The steps of `nest` in which its store at `place` stays within `box`, if the
/// others can be left out.
static std::optional<LoopMap> clip(NestOp nest, const LoopMap &place,
                                   const Box &box) {
  LoopMap steps = LoopMap::identity(place.extents);
  for (auto [whole, begin, extent] :
       llvm::zip_equal(place.oldLoops, box.begins, box.extents)) {
    Access index = steps.apply(whole);
    auto [least, greatest] = index.getBounds(steps.extents);
    if (isAtMost(begin, least) && isLess(greatest, begin + extent))
      continue;
    if (!llvm::has_single_bit(index.getLoops()) || nest.getNumResults() != 1)
      return std::nullopt;
    unsigned loop = llvm::countr_zero(index.getLoops());
    int64_t stride = index.strides[loop].getStatic();
    if (stride < 0 || loop >= nest.getNumParallel())
      return std::nullopt;
    auto countStepsBefore = [&](int64_t position) {
      return std::clamp<int64_t>(
          llvm::divideCeilSigned(position - index.start.getStatic(), stride), 0,
          steps.extents[loop].getStatic());
    };
    int64_t skipped = countStepsBefore(begin);
    int64_t kept = countStepsBefore(begin + extent) - skipped;
    // A map is faster through all of a tensor than through short rows of it.
    bool readsRows = nest.getOrdered() == 0 &&
                     llvm::any_of(nest.getOps<LoadOp>(), [&](LoadOp load) {
                       return load.getStrides()[loop] == 1;
                     });
    if (kept < (readsRows ? cost::kMinVectorLoop : 1))
      return std::nullopt;
    steps.oldLoops[loop].start += skipped;
    steps.extents[loop] = kept;
  }
  return steps;
}

static void setShape(const Temporary &temporary, ArrayRef<int64_t> shape) {
  StoreOp first = temporary.stores.back();
  RankedTensorType type = first.getType().clone(shape);
  OpBuilder builder(getNest(first));
  first.getTensorMutable().assign(
      tensor::EmptyOp::create(builder, first.getLoc(), type, ValueRange()));
  for (StoreOp store : temporary.stores) {
    store.getResult().setType(type);
    getStoredResult(store).setType(type);
  }
}

/// The loops around the accesses of `temporary` must not cross its `axes`.
static bool cropTo(const Temporary &temporary, const Axes &axes,
                   const Box &box) {
  SmallVector<AccessOpInterface> accesses = temporary.getAccesses();
  std::optional<SmallVector<LoopMap, 0>> places = axes.locate(accesses);
  if (!places)
    return false;
  SmallVector<LoopMap, 0> clips;
  for (auto [store, place] : llvm::zip_first(temporary.stores, *places)) {
    std::optional<LoopMap> steps = clip(getNest(store), place, box);
    if (!steps)
      return false;
    clips.push_back(std::move(*steps));
  }

  Access layout = Access::rowMajor(Sizes(ArrayRef(box.extents)));
  for (auto [stride, begin] : llvm::zip_equal(layout.strides, box.begins))
    layout.start -= stride * begin;
  for (auto [op, place] : llvm::zip_equal(accesses, *places))
    op.setAccess(place.apply(layout));
  for (auto [store, steps] : llvm::zip_equal(temporary.stores, clips))
    reindex(getNest(store), steps);
  setShape(temporary, box.extents);
  return true;
}

/// Erases `nest` if it copies all of `tensor` as it lies.
static void eraseIfCopy(NestOp nest, Value tensor) {
  StoreOp store = nest.getStore(0);
  auto load = store.getValue().getDefiningOp<LoadOp>();
  if (!isView(nest) || !isComplete(store) || !load ||
      load.getTensor() != tensor || tensor.getType() != store.getType() ||
      load.getAccess() != store.getAccess())
    return;
  nest.getResult(0).replaceAllUsesWith(tensor);
  eraseNest(nest);
}

bool topos::kernel::crop(const Temporary &temporary) {
  if (!temporary.isStatic() || temporary.size == 0 || temporary.loads.empty() ||
      llvm::any_of(temporary.loads, readsAllOnce))
    return false;
  SmallVector<AccessOpInterface> accesses = temporary.getAccesses();
  SetVector<NestOp> nests;
  for (AccessOpInterface op : accesses)
    nests.insert(getNest(op));
  StoreOp last = temporary.stores.front();
  Axes axes = Axes::rowMajor(temporary.shape);
  std::optional<Box> box = findReadBox(temporary.loads, axes);
  if (!box || Sizes(ArrayRef(box->extents)) == axes.extents ||
      llvm::any_of(nests, findRange) || failed(axes.splitLoops(accesses)))
    return false;
  bool isCropped = cropTo(temporary, axes, *box);
  llvm::for_each(nests, simplify);
  if (isCropped)
    for (NestOp nest : nests)
      eraseIfCopy(nest, getStoredResult(last));
  return isCropped;
}
