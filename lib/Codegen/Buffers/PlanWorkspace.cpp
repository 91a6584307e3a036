//===- PlanWorkspace.cpp - Places temporaries in one workspace ------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Buffers/Arena.h"
#include "Codegen/Buffers/Dynamic/DynamicWorkspace.h"
#include "Codegen/Buffers/SharedLoop.h"
#include "Codegen/IR/KernelOps.h"

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"

#define DEBUG_TYPE "topos-plan-workspace"

ALWAYS_ENABLED_STATISTIC(numPlaced, "Temporaries in a workspace");
ALWAYS_ENABLED_STATISTIC(numBytes, "Bytes of workspace");
ALWAYS_ENABLED_STATISTIC(numLiveBytes, "Bytes of it that are live at once");

namespace topos {
#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// No machine has this much, and sums of such sizes do not overflow.
constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 60;

namespace {
/// A stretch of a function, in a numbering of its ops.
struct Interval {
  int64_t begin, end;
};

struct Temporary {
  memref::AllocOp alloc;
  Interval live;
};

class Liveness {
public:
  explicit Liveness(func::FuncOp function) : aliases(function) {
    int64_t count = 0;
    function->walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions())
        intervals[op].begin = count++;
      if (stage.isAfterAllRegions())
        intervals[op].end = count++;
    });
  }

  /// When the contents of `alloc` matter. There is no answer if they outlive
  /// the function or an iteration, since the next would use the same place.
  std::optional<Interval> getLiveInterval(memref::AllocOp alloc) const {
    Interval live{std::numeric_limits<int64_t>::max(), 0};
    for (Value alias : aliases.resolve(alloc)) {
      for (Operation *user : alias.getUsers()) {
        Operation *parent = user->getParentOp();
        // An address may be used for longer than its buffer is.
        if (isa<memref::DeallocOp, memref::ExtractAlignedPointerAsIndexOp>(
                user) ||
            (user->hasTrait<OpTrait::IsTerminator>() &&
             isa<LoopLikeOpInterface, func::FuncOp>(parent) &&
             parent->isAncestor(alloc)))
          return std::nullopt;
        // A use in a loop that the allocation is outside of lasts the loop.
        while (!user->getParentRegion()->isAncestor(alloc->getParentRegion()))
          user = user->getParentOp();
        Interval use = intervals.lookup(user);
        live = {std::min(live.begin, use.begin), std::max(live.end, use.end)};
      }
    }
    return live.end == 0 ? intervals.lookup(alloc) : live;
  }

private:
  BufferViewFlowAnalysis aliases;
  DenseMap<Operation *, Interval> intervals;
};
} // namespace

static int64_t countStaticBytes(MemRefType type) {
  uint64_t bytes = llvm::SaturatingMultiply<uint64_t>(
      countPoints(Sizes(type.getShape())),
      getStorageBytes(type.getElementType()));
  return static_cast<int64_t>(
      std::clamp<uint64_t>(bytes, 1, kMaxWorkspaceBytes));
}

static SmallVector<Temporary> findTemporaries(func::FuncOp function) {
  Liveness liveness(function);
  SmallVector<Temporary> temporaries;
  function.walk([&](memref::AllocOp alloc) {
    MemRefType type = alloc.getType();
    if (SharedLoop::match(alloc->getParentOp()))
      return DECLINE(alloc, "each thread needs its own");
    if (!type.getLayout().isIdentity() || type.getMemorySpace() ||
        !alloc->getParentRegion()->hasOneBlock())
      return DECLINE(alloc, "it is no plain buffer");
    std::optional<Interval> live = liveness.getLiveInterval(alloc);
    if (!live)
      return DECLINE(alloc, "it is freed, or outlives its function or trip");
    temporaries.push_back({alloc, *live});
  });
  llvm::stable_sort(temporaries, [](const Temporary &a, const Temporary &b) {
    return a.live.begin < b.live.begin;
  });
  return temporaries;
}

namespace {
struct PlanWorkspacePass
    : topos::impl::PlanWorkspacePassBase<PlanWorkspacePass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration())
      return;
    SmallVector<Temporary> temporaries = findTemporaries(function);
    DynamicWorkspace growing(function);
    llvm::erase_if(temporaries, [&](Temporary &temporary) {
      if (temporary.alloc.getType().hasStaticShape())
        return false;
      if (growing.add(temporary.alloc, temporary.live.begin,
                      temporary.live.end))
        ++numPlaced;
      else
        DECLINE(temporary.alloc, "its size is not known on entry");
      return true;
    });
    growing.place();
    if (temporaries.empty())
      return;

    Arena arena;
    SmallVector<Placement> places;
    for (Temporary &temporary : temporaries) {
      auto [first, last] = temporary.live;
      int64_t bytes = countStaticBytes(temporary.alloc.getType());
      places.push_back(
          {bytes, first, last, arena.allocate(bytes, first, last)});
      if (arena.getSize() >= kMaxWorkspaceBytes) {
        temporary.alloc.emitError("a temporary of type ")
            << temporary.alloc.getType() << " needs a workspace of over "
            << kMaxWorkspaceBytes << " bytes";
        return signalPassFailure();
      }
    }
    int64_t size = tighten(places, arena.getSize());

    numPlaced += temporaries.size();
    numBytes += size;
    numLiveBytes += arena.getPeak();
    OpBuilder builder(function);
    if (failed(function.insertArgument(
            function.getNumArguments(),
            MemRefType::get(size, builder.getI8Type()),
            builder.getDictionaryAttr(
                {{kWorkspaceAttr, builder.getUnitAttr()}}),
            function.getLoc())))
      return signalPassFailure();
    for (auto [temporary, place] : llvm::zip_equal(temporaries, places)) {
      memref::AllocOp alloc = temporary.alloc;
      LOG_AT(alloc) << place.bytes << " bytes at " << place.offset
                    << " are live from " << place.first << " to " << place.last;
      builder.setInsertionPoint(alloc);
      alloc->replaceAllUsesWith(memref::ViewOp::create(
          builder, alloc.getLoc(), alloc.getType(),
          function.getArguments().back(),
          arith::ConstantIndexOp::create(builder, alloc.getLoc(), place.offset),
          ValueRange()));
      alloc.erase();
    }
  }
};
} // namespace
