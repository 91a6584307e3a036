//===- PlanWorkspace.cpp - Places temporaries in one workspace ------------===//

#include "topos/Codegen/Passes.h"

#include "Kernel/KernelOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

#include <map>
#include <queue>

namespace topos {
#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "topos/Codegen/Passes.h.inc"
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
  int64_t bytes;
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
        if (isa<memref::DeallocOp>(user) ||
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

/// Hands out offsets, from the smallest gap that fits.
class Arena {
public:
  int64_t allocate(int64_t bytes) {
    auto best = gaps.end();
    for (auto gap = gaps.begin(); gap != gaps.end(); ++gap)
      if (gap->second >= bytes &&
          (best == gaps.end() || gap->second < best->second))
        best = gap;
    // Failing that, a gap at the end needs the least growth.
    if (best == gaps.end() && !gaps.empty() &&
        gaps.rbegin()->first + gaps.rbegin()->second == size)
      best = std::prev(gaps.end());

    int64_t offset = size;
    if (best != gaps.end()) {
      offset = best->first;
      if (best->second > bytes)
        gaps.emplace(offset + bytes, best->second - bytes);
      gaps.erase(best);
    }
    size = std::max(size, offset + bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    auto next = gaps.lower_bound(offset);
    if (next != gaps.end() && next->first == offset + bytes) {
      bytes += next->second;
      next = gaps.erase(next);
    }
    if (next != gaps.begin() &&
        std::prev(next)->first + std::prev(next)->second == offset)
      std::prev(next)->second += bytes;
    else
      gaps.emplace(offset, bytes);
  }

  int64_t getSize() const { return size; }

private:
  /// The length of each gap, by its offset.
  std::map<int64_t, int64_t> gaps;
  int64_t size = 0;
};
} // namespace

static SmallVector<Temporary> findTemporaries(func::FuncOp function) {
  Liveness liveness(function);
  SmallVector<Temporary> temporaries;
  function.walk([&](memref::AllocOp alloc) {
    MemRefType type = alloc.getType();
    if (!type.hasStaticShape() || !type.getLayout().isIdentity() ||
        type.getMemorySpace() || !alloc->getParentRegion()->hasOneBlock())
      return;
    std::optional<Interval> live = liveness.getLiveInterval(alloc);
    if (!live)
      return;
    uint64_t bytes = llvm::SaturatingMultiply<uint64_t>(
        countPoints(type.getShape()), getStorageBytes(type.getElementType()));
    bytes = std::clamp<uint64_t>(bytes, 1, kMaxWorkspaceBytes);
    temporaries.push_back(
        {alloc, static_cast<int64_t>(llvm::alignTo(bytes, kBufferAlignment)),
         *live});
  });
  llvm::stable_sort(temporaries, [](const Temporary &a, const Temporary &b) {
    return a.live.begin < b.live.begin;
  });
  return temporaries;
}

namespace {
struct PlanWorkspacePass
    : topos::impl::PlanWorkspacePassBase<PlanWorkspacePass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect>();
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration())
      return;
    SmallVector<Temporary> temporaries = findTemporaries(function);
    if (temporaries.empty())
      return;

    Arena arena;
    SmallVector<int64_t> offsets;
    using Expiry = std::pair<int64_t, size_t>;
    std::priority_queue<Expiry, std::vector<Expiry>, std::greater<>> live;
    for (auto [index, temporary] : llvm::enumerate(temporaries)) {
      for (; !live.empty() && live.top().first < temporary.live.begin;
           live.pop())
        arena.release(offsets[live.top().second],
                      temporaries[live.top().second].bytes);
      offsets.push_back(arena.allocate(temporary.bytes));
      live.emplace(temporary.live.end, index);
      if (arena.getSize() >= kMaxWorkspaceBytes) {
        temporary.alloc.emitError("a temporary of type ")
            << temporary.alloc.getType() << " needs a workspace of over "
            << kMaxWorkspaceBytes << " bytes";
        return signalPassFailure();
      }
    }

    OpBuilder builder(function);
    if (failed(function.insertArgument(
            function.getNumArguments(),
            MemRefType::get(arena.getSize(), builder.getI8Type()),
            builder.getDictionaryAttr(
                {{kWorkspaceAttr, builder.getUnitAttr()}}),
            function.getLoc())))
      return signalPassFailure();
    for (auto [temporary, offset] : llvm::zip_equal(temporaries, offsets)) {
      memref::AllocOp alloc = temporary.alloc;
      builder.setInsertionPoint(alloc);
      alloc->replaceAllUsesWith(memref::ViewOp::create(
          builder, alloc.getLoc(), alloc.getType(),
          function.getArguments().back(),
          arith::ConstantIndexOp::create(builder, alloc.getLoc(), offset),
          ValueRange()));
      alloc.erase();
    }
  }
};
} // namespace
