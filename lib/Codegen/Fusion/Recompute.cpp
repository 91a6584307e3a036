//===- Recompute.cpp - Computes a tensor again, and does not keep it ------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Reduction.h"

#include <map>

#define DEBUG_TYPE "topos-recompute"

ALWAYS_ENABLED_STATISTIC(numRecomputed, "Nests that run a second time");

namespace topos {
#define GEN_PASS_DEF_RECOMPUTEPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Has `readers` read copies of `nests`, which go before the first of them.
/// Both are in program order.
static void recompute(ArrayRef<NestOp> nests, ArrayRef<NestOp> readers) {
  OpBuilder builder(readers.front());
  IRMapping copies;
  for (NestOp nest : nests) {
    builder.clone(*nest, copies);
    ++numRecomputed;
  }
  for (NestOp reader : readers)
    for (LoadOp load : reader.getOps<LoadOp>())
      load.getTensorMutable().assign(copies.lookupOrDefault(load.getTensor()));
}

static uint64_t sumCycles(ArrayRef<NestOp> nests) {
  uint64_t cycles = 0;
  for (NestOp nest : nests)
    cycles = llvm::SaturatingAdd(cycles, cost::estimateCycles(nest));
  return cycles;
}

namespace {
/// Keeps each wide tensor within one phase of a block. A phase ends where a
/// contraction turns a wide tensor into an ordinary one, since strips of rows
/// could not go on through all that follows.
class WideRecomputer {
public:
  void run(Block &block) {
    for (Operation &op : block)
      visit(op);
    for (auto &[phase, nests] : phases)
      recomputeFor(phase, nests);
  }

private:
  void visit(Operation &op) {
    unsigned phase = 0;
    for (Value used : getUsedValues(&op))
      phase = std::max(phase, phaseOf.lookup(used));
    bool endsPhase = false;
    if (auto nest = dyn_cast<NestOp>(op); nest && touchesWide(nest)) {
      phases[phase].push_back(nest);
      endsPhase = !wide.contains(nest.getResult(0)) && isContraction(nest);
    }
    for (Value result : op.getResults())
      phaseOf[result] = phase + endsPhase;
  }

  /// Also notes whether the result of `nest` is wide.
  bool touchesWide(NestOp nest) {
    std::optional<cost::Product> product = cost::Product::match(nest);
    if (product && product->isWide())
      return wide.insert(nest.getResult(0)).second;
    auto loads = nest.getOps<LoadOp>();
    auto read = llvm::find_if(
        loads, [&](LoadOp load) { return wide.contains(load.getTensor()); });
    if (read == loads.end())
      return false;
    std::optional<Size> size = countElements((*read).getTensor());
    if (isPointwise(nest) && countElements(nest.getResult(0)) == size)
      wide.insert(nest.getResult(0));
    // A mask for dropout, or a bias, is made from next to nothing.
    for (LoadOp load : loads)
      if (auto source = load.getTensor().getDefiningOp<NestOp>();
          source && source->getBlock() == nest->getBlock() &&
          isGenerator(source) && countElements(load.getTensor()) == size)
        wide.insert(load.getTensor());
    return true;
  }

  void recomputeFor(unsigned phase, ArrayRef<NestOp> nests) {
    // A wide tensor serves the first phase that reads it.
    SetVector<Operation *> earlier;
    SmallVector<NestOp> readers;
    for (NestOp nest : nests) {
      for (LoadOp load : nest.getOps<LoadOp>()) {
        Value tensor = load.getTensor();
        if (wide.contains(tensor) &&
            servedPhase.try_emplace(tensor, phase).first->second != phase) {
          earlier.insert(tensor.getDefiningOp());
          readers.push_back(nest);
        }
      }
    }
    if (readers.empty())
      return;
    auto slice =
        llvm::map_to_vector(getSlice(earlier.getArrayRef(),
                                     [&](OpOperand &use) {
                                       Value source = use.get();
                                       return wide.contains(source)
                                                  ? source.getDefiningOp()
                                                  : nullptr;
                                     }),
                            llvm::CastTo<NestOp>);
    llvm::sort(slice, [](NestOp a, NestOp b) { return a->isBeforeInBlock(b); });
    if (sumCycles(slice) > sumCycles(nests))
      return DECLINE(readers.front(),
                     "recomputing would outweigh its own work");
    if (!slice.back()->isBeforeInBlock(readers.front()) ||
        !llvm::all_of(slice, [&](NestOp nest) {
          return canRunAt(nest, readers.front());
        }))
      return DECLINE(readers.front(), "an operand is not ready, or is gone");
    recompute(slice, readers);
  }

  DenseSet<Value> wide;
  DenseMap<Value, unsigned> phaseOf, servedPhase;
  /// The nests that read or write a wide tensor.
  std::map<unsigned, SmallVector<NestOp>> phases;
};

/// Drops each map's result between its early readers and its late ones, if what
/// it is made of is kept in any case, as the input of an activation is.
class MapRecomputer {
public:
  MapRecomputer(Block &block, const Target &target)
      : block(block), target(target) {
    for (auto [position, op] : llvm::enumerate(block))
      times[&op] = static_cast<int64_t>(position);
  }

  void run() {
    auto nests = llvm::to_vector(block.getOps<NestOp>());
    int64_t keptBytes = 0;
    for (NestOp nest : nests)
      if (Value result = nest.getResult(0); !findLateReaders(result).empty())
        keptBytes += countBytes(result);
    if (keptBytes < cost::kMinKeptCaches * target.l2CacheBytes)
      return;
    for (NestOp nest : nests)
      if (isPointwise(nest))
        visit(nest);
  }

private:
  int64_t getTime(Operation *user) const {
    return times.lookup(block.findAncestorOpInBlock(*user));
  }

  /// The nests that read a large `tensor` after the last long pause, in order.
  SmallVector<NestOp> findLateReaders(Value tensor) const {
    if (!cost::streams(target, countBytes(tensor)))
      return {};
    SmallVector<NestOp> readers;
    for (Operation *user : tensor.getUsers()) {
      if (!isa<LoadOp>(user) || getNest(user)->getBlock() != &block)
        return {};
      readers.push_back(getNest(user));
    }
    llvm::sort(readers,
               [&](NestOp a, NestOp b) { return getTime(a) < getTime(b); });
    for (size_t late = readers.size(); late-- > 1;)
      if (getTime(readers[late]) - getTime(readers[late - 1]) > cost::kMinPause)
        return {readers.begin() + late, readers.end()};
    return {};
  }

  bool isKeptUntil(Value tensor, int64_t time) const {
    return !cost::streams(target, countBytes(tensor)) ||
           llvm::any_of(tensor.getUsers(), [&](Operation *user) {
             return getTime(user) > time - cost::kMinPause;
           });
  }

  void visit(NestOp nest) {
    SmallVector<NestOp> readers = findLateReaders(nest.getResult(0));
    if (readers.empty())
      return;
    int64_t time = getTime(readers.front());
    if (!canRunAt(nest, readers.front()) ||
        !llvm::all_of(nest.getOps<LoadOp>(), [&](LoadOp load) {
          return isKeptUntil(load.getTensor(), time);
        }))
      return DECLINE(nest, "its operands would have to be kept instead");
    // A dynamic map has no bound. It may well be small, so it is kept.
    if (cost::boundCycles(nest) > sumCycles(readers) / cost::kWorkPerRecomputed)
      return DECLINE(nest, "its late readers do too little to hide it");
    recompute(nest, readers);
    times[readers.front()->getPrevNode()] = time;
  }

  Block &block;
  const Target &target;
  DenseMap<Operation *, int64_t> times;
};

struct RecomputePass : topos::impl::RecomputePassBase<RecomputePass> {
  using RecomputePassBase::RecomputePassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    SetVector<Block *> blocks;
    for (NestOp nest : collectNests(getOperation()))
      blocks.insert(nest->getBlock());
    for (Block *block : blocks) {
      WideRecomputer().run(*block);
      MapRecomputer(*block, *target).run();
    }
  }
};
} // namespace
