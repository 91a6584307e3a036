//===- InnerProductPlanner.cpp - Tiles a contraction of few columns -------===//
//
// A few columns would leave most of a vector empty. If the factors lie along
// the depth, the lanes can run along that, and are added up at the end.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Schedule/Planners.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Copies.h"

using namespace mlir;
using namespace topos;
using namespace topos::kernel;
using namespace topos::kernel::cost;

namespace {
/// `rows` by `columns` results, each a vector of partial sums along `lanes`.
struct Tile {
  /// How many different values of these `loops` the tile has.
  int64_t count(LoopSet loops) const {
    return ((loops & loopBit(rowLoop)) ? rows : 1) *
           ((loops & loopBit(columnLoop)) ? columns : 1);
  }

  unsigned lanes, rowLoop, columnLoop;
  int64_t width, rows = 1, columns = 1;
};

class Planner {
public:
  Planner(NestOp nest, const PlanContext &context)
      : nest(nest), context(context), variance(nest), space(nest.getExtents()),
        extents(estimate(space)) {
    int64_t widest = context.getVectorWidth(nest);
    std::optional<Contraction> contraction = Contraction::match(nest, variance);
    if (!contraction || !canTakeInnerProducts(nest, *contraction) ||
        context.numerics == Numerics::Exact || widest == 1)
      return;
    a = variance.of(contraction->factors[0]);
    b = variance.of(contraction->factors[1]);
    // Windows that overlap come from the cache, so fewer loads save time even
    // where there are many columns.
    bool hasWindows = llvm::any_of(nest.getOps<LoadOp>(), [](LoadOp load) {
      return countReadBytes(load) > countBytes(load.getTensor());
    });
    for (unsigned lanes :
         llvm::seq(nest.getNumParallel(), nest.getNumLoops())) {
      auto width =
          std::min<int64_t>(widest, llvm::bit_floor<uint64_t>(extents[lanes]));
      // A last vector steps back, and so needs a whole one before it.
      if (width < std::min(widest, kMinVectorLoop) || !space[lanes].isStatic())
        continue;
      for (unsigned row : llvm::seq(nest.getNumParallel()))
        for (unsigned column : llvm::seq(nest.getNumParallel()))
          if (row != column && ((a ^ b) & loopBit(column)) &&
              space[column].isStatic() &&
              (hasWindows || extents[column] <= kMaxFewColumns))
            tryTiles({lanes, row, column, width});
    }
  }

  double getCycles() const { return cycles; }

  void write() {
    MLIRContext *attributes = nest.getContext();
    nest.setTileAttr(TileAttr::get(attributes, best.lanes, best.width,
                                   best.columns, best.rowLoop, best.rows,
                                   best.columnLoop));
    auto depth =
        llvm::to_vector(llvm::seq(nest.getNumParallel(), nest.getNumLoops()));
    llvm::erase(depth, best.lanes);
    depth.push_back(best.lanes);
    nest.setProductsAttr(
        getPlainProducts(attributes, depth, context.target.hasFma));

    Grid tasks(space);
    int64_t wanted = context.countTasks(nest, cycles);
    for (unsigned loop : llvm::seq(nest.getNumParallel()))
      if (loop != best.columnLoop)
        tasks.cutTowards(loop, wanted, loop == best.rowLoop ? best.rows : 1);
    tasks.cutTowards(best.columnLoop, wanted, best.columns);
    boundTasks(nest, tasks, cycles, [&](unsigned loop) {
      return loop == best.rowLoop ? best.rows : 1;
    });
    nest.setTasksAttr(tasks.getAttr(attributes));
  }

private:
  void tryTiles(Tile tile) {
    // One register holds the factor that passes by, and without FMA another
    // holds the product.
    int64_t registers =
        context.target.vectorRegisters - (context.target.hasFma ? 1 : 2);
    for (tile.columns = 2;
         tile.columns <= std::min(extents[tile.columnLoop], tile.width);
         ++tile.columns) {
      for (tile.rows = 1;
           tile.rows <= std::min(extents[tile.rowLoop], kMaxRows) &&
           tile.count(a | b) + std::min(tile.count(a), tile.count(b)) <=
               registers;
           ++tile.rows) {
        if (double taken = estimateNest(tile); taken <= cycles) {
          cycles = taken;
          best = tile;
        }
      }
    }
  }

  double estimateNest(const Tile &tile) {
    auto cut = [&](unsigned loop, int64_t size) {
      return std::array{std::pair(extents[loop] / size, size),
                        std::pair(int64_t{1}, extents[loop] % size)};
    };
    double total = 0;
    for (auto [down, rows] : cut(tile.rowLoop, tile.rows))
      for (auto [across, columns] : cut(tile.columnLoop, tile.columns))
        if (rows != 0 && columns != 0)
          total += static_cast<double>(down * across) *
                   estimateTile({tile.lanes, tile.rowLoop, tile.columnLoop,
                                 tile.width, rows, columns});
    return total * static_cast<double>(countPoints(
                       space, getParallelLoops(nest) & ~loopBit(tile.rowLoop) &
                                  ~loopBit(tile.columnLoop)));
  }

  double estimateTile(const Tile &tile) {
    auto sums = static_cast<double>(tile.rows * tile.columns);
    // The product and the sum are one instruction.
    double loads = 0, others = -sums, epilogue = 0;
    for (Operation &op : nest.getBody()->without_terminator()) {
      auto instructions = static_cast<double>(countInstructions(&op));
      auto load = dyn_cast<LoadOp>(op);
      if (auto store = dyn_cast<StoreOp>(op)) {
        epilogue += estimateStore(store, tile.columnLoop, tile.columns);
      } else if (!variance.isInner(&op)) {
        epilogue += kInstructionCycles * instructions;
      } else if (instructions != 0) {
        auto copies =
            static_cast<double>(tile.count(variance.of(op.getResult(0))));
        if (!load)
          others += copies * instructions;
        else if (variance.of(load.getOffset()) & loopBit(tile.lanes))
          loads += copies * kGatherCycles * static_cast<double>(tile.width);
        else if (Size stride = load.getStrides()[tile.lanes];
                 stride == 0 || stride == 1)
          loads += copies;
        else // Its shuffles keep the vector units from the products.
          others += copies * estimateLoad(stride, tile.width);
      }
    }
    double step =
        std::max(kInstructionCycles * std::max(loads, others), kFmaLatency) +
        (kLoadCycles * loads);
    auto steps = static_cast<double>(
        countPoints(space, getOrderedLoops(nest) & ~loopBit(tile.lanes)) *
        llvm::divideCeilSigned(extents[tile.lanes], tile.width));
    return (steps * step) + (sums * kCollapseCycles) +
           (static_cast<double>(tile.rows) * epilogue);
  }

  NestOp nest;
  const PlanContext &context;
  Variance variance;
  Sizes space;
  /// The estimates of those.
  SmallVector<int64_t> extents;
  /// The loops that the factors vary with.
  LoopSet a = 0, b = 0;
  Tile best = {};
  double cycles = std::numeric_limits<double>::infinity();
};
} // namespace

double kernel::estimateAsInnerProducts(NestOp nest,
                                       const PlanContext &context) {
  return Planner(nest, context).getCycles();
}

bool kernel::scheduleInnerProducts(NestOp nest, const PlanContext &context) {
  Planner planner(nest, context);
  if (std::isinf(planner.getCycles()) ||
      planner.getCycles() >= estimateAsMap(nest, context))
    return false;
  planner.write();
  return true;
}
