//===- ChooseLayouts.cpp - Picks each temporary's contiguous axis ---------===//
//
// Only nests see a temporary, so its elements may lie in any order. Keeping the
// axis that its writer reads contiguously spares a transposition; this is what
// leaves images channels-last from one convolution to the next.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Reduction.h"

#define DEBUG_TYPE "topos-choose-layouts"

ALWAYS_ENABLED_STATISTIC(numChanged,
                         "Temporaries with another contiguous axis");

namespace topos {
#define GEN_PASS_DEF_CHOOSELAYOUTSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

namespace {
/// The positions `0, stride, …` below `stride · extent` of a tensor.
struct Axis {
  int64_t stride;
  int64_t extent;
};

/// A tensor through all its versions, from the empty one to the last.
struct Temporary {
  int64_t size;
  SmallVector<StoreOp, 2> stores;
  SmallVector<LoadOp> loads;

  SmallVector<AccessOpInterface> getAccesses() const {
    SmallVector<AccessOpInterface> accesses;
    for (StoreOp store : stores)
      accesses.push_back(store);
    for (LoadOp load : loads)
      accesses.push_back(load);
    return accesses;
  }
};
} // namespace

/// The temporary whose last version `last` stores, if only nests use it.
static std::optional<Temporary> findTemporary(StoreOp last) {
  if (!last.getType().hasStaticShape())
    return std::nullopt;
  Temporary temporary{last.getType().getNumElements(), {}, {}};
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

/// Moves `axis` last, if every access can follow.
static void makeContiguous(const Temporary &temporary, Axis axis) {
  int64_t outerStride = axis.stride * axis.extent;
  if (axis.stride == 1 || temporary.size % outerStride != 0)
    return;
  SmallVector<int64_t> digits = {temporary.size / outerStride, axis.extent,
                                 axis.stride};
  Access before{{outerStride, axis.stride, 1}};
  Access after{{outerStride, 1, axis.extent}};

  // Split loops for all accesses first, since several may share a nest.
  SmallVector<AccessOpInterface> accesses = temporary.getAccesses();
  auto composeWith = [&](AccessOpInterface op) {
    return compose(op.getAccess(), getNest(op).getExtents(), before, digits);
  };
  if (!llvm::all_of(accesses, composeWith))
    return DECLINE(temporary.stores.front(), "an access could not follow");
  for (AccessOpInterface op : accesses)
    if (std::optional<Composition> composition = composeWith(op))
      reindex(getNest(op), composition->reader);
  SmallVector<Access> moved;
  for (AccessOpInterface op : accesses) {
    std::optional<Composition> composition = composeWith(op);
    if (!composition || composition->reader.extents != getNest(op).getExtents())
      return;
    moved.push_back(composition->writer.apply(after));
  }
  for (auto [op, access] : llvm::zip_equal(accesses, moved))
    op.setAccess(access);
  LOG_AT(temporary.stores.front())
      << "the axis of stride " << axis.stride << " becomes contiguous";
  ++numChanged;
}

/// The loop along which `nest` reads the most elements contiguously.
static std::optional<unsigned> findContiguousLoop(NestOp nest,
                                                  Value ignored = {}) {
  SmallVector<int64_t> votes(nest.getNumLoops());
  for (LoadOp load : nest.getOps<LoadOp>()) {
    // A vector that is broadcast suits either order: it is a scalar in the
    // other.
    LoopSet loops = load.getAccess().getLoops();
    if (load.getTensor() == ignored ||
        (llvm::has_single_bit(loops) && nest.getNumLoops() > 1))
      continue;
    for (auto [loop, stride] : llvm::enumerate(load.getStrides()))
      if (stride == 1 && nest.getExtents()[loop] >= cost::kMinVectorLoop)
        votes[loop] += countPoints(nest.getExtents(), loops);
  }
  const int64_t *best = llvm::max_element(votes);
  if (best == votes.end() || *best == 0)
    return std::nullopt;
  return best - votes.begin();
}

/// The axis of the tensor that `loop` walks in `op`. That may be longer than
/// the loop, as in padding, so the tensor's type has the last word.
static std::optional<Axis> findAxis(AccessOpInterface op, unsigned loop,
                                    ShapedType type) {
  Axis axis{op.getAccess().strides[loop], getNest(op).getExtents()[loop]};
  if (axis.stride <= 0)
    return std::nullopt;
  for (auto [stride, extent] : llvm::zip_equal(
           Access::rowMajor(type.getShape()).strides, type.getShape()))
    if (stride == axis.stride && extent > axis.extent &&
        extent % axis.extent != 0)
      axis.extent = extent;
  return axis;
}

/// The axis that suits `load`, of what a contraction's `store` writes. Packing
/// makes any order of its columns as good as another.
static std::optional<Axis> findAxisForReader(StoreOp store, LoadOp load) {
  NestOp writer = getNest(store);
  SmallVector<unsigned> loops = store.getAccess().getLoopsByStride();
  if (loops.empty())
    return std::nullopt;
  int64_t columns = writer.getExtents()[loops.front()];
  NestOp reader = getNest(load);
  if (isContraction(reader))
    return std::nullopt;

  auto isWithinColumns = [&](unsigned loop) {
    int64_t span = load.getStrides()[loop] * reader.getExtents()[loop];
    return span > 0 && columns % span == 0;
  };
  std::optional<unsigned> wanted = findContiguousLoop(reader, load.getTensor());
  if (!wanted && !findContiguousLoop(reader))
    for (unsigned loop : llvm::seq(reader.getNumLoops()))
      if (isWithinColumns(loop) &&
          reader.getExtents()[loop] >=
              (wanted ? reader.getExtents()[*wanted] : cost::kMinVectorLoop))
        wanted = loop;
  if (!wanted || !isWithinColumns(*wanted))
    return std::nullopt;
  return Axis{load.getStrides()[*wanted], reader.getExtents()[*wanted]};
}

static void chooseLayout(StoreOp store) {
  std::optional<Temporary> temporary = findTemporary(store);
  if (!temporary)
    return;
  std::optional<Axis> axis;
  if (std::optional<unsigned> loop = findContiguousLoop(getNest(store)))
    axis = findAxis(store, *loop, store.getType());
  if (axis)
    makeContiguous(*temporary, *axis);
}

namespace {
struct ChooseLayoutsPass
    : topos::impl::ChooseLayoutsPassBase<ChooseLayoutsPass> {
  void runOnOperation() override {
    SmallVector<NestOp> nests = collectNests(getOperation());
    DenseSet<Operation *> decided;
    for (NestOp nest : nests) {
      // A contraction's result waits for its first reader, whose other operands
      // have their layouts by then.
      for (LoadOp load : nest.getOps<LoadOp>()) {
        auto writer = load.getTensor().getDefiningOp<NestOp>();
        if (!writer || !isContraction(writer) || !decided.insert(writer).second)
          continue;
        if (std::optional<Temporary> temporary =
                findTemporary(writer.getStore(0)))
          if (std::optional<Axis> axis =
                  findAxisForReader(writer.getStore(0), load))
            makeContiguous(*temporary, *axis);
      }
      if (!isContraction(nest))
        for (StoreOp store : nest.getStores())
          chooseLayout(store);
    }
    for (NestOp nest : nests)
      simplify(nest);
  }
};
} // namespace
