//===- Explain.cpp - Schedules in words -----------------------------------===//

#include "Codegen/Schedule/Explain.h"

#include "Codegen/Buffers/SharedLoop.h"
#include "Codegen/CostModel.h"
#include "Codegen/IR/Schedules.h"
#include "Codegen/PassDetail.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

namespace topos {
#define GEN_PASS_DEF_EXPLAINPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;
using llvm::formatv;

static std::string describeNest(NestOp nest) {
  StringRef kind = "map";
  if (isContraction(nest))
    kind = "contraction";
  else if (nest.getOrdered() != 0)
    kind = isUpdate(nest) ? "update" : "reduction";
  return formatv("{0}{1}{2}", kind, nest.getNumLoops() == 0 ? "" : " ",
                 llvm::interleaved(nest.getExtents(), "x"));
}

std::string kernel::describe(LaunchOp launch) {
  SmallVector<NestOp> nests = collectNests(launch);
  std::string text =
      describeNest(*llvm::max_element(nests, [](NestOp a, NestOp b) {
        return countPoints(a.getExtents()) < countPoints(b.getExtents());
      }));
  if (launch.getScaled())
    text = "? blocks of " + text;
  else if (launch.hasBlocks())
    text = formatv("{0} blocks of {1}", launch.getBlocks(), text);
  if (nests.size() > 1)
    text += formatv(" and {0} more", nests.size() - 1);
  return text;
}

static void printTile(TileAttr tile, raw_ostream &os) {
  os << "  tile: ";
  if (std::optional<unsigned> loop = tile.getRowLoop())
    os << formatv("{0} along loop {1}, by ", tile.getRows(), *loop);
  if (std::optional<unsigned> loop = tile.getColumnLoop())
    os << formatv("{0} along loop {1}, by ", tile.getVectors(), *loop);
  else if (tile.getLoop())
    os << tile.getVectors() << " x ";
  if (std::optional<unsigned> loop = tile.getLoop())
    os << formatv("{0} lanes along loop {1}\n", tile.getWidth(), *loop);
  else
    os << "one scalar\n";
}

static void printGrid(StringRef title, NestOp nest, GridAttr cuts,
                      raw_ostream &os) {
  Sizes extents = nest.getExtents();
  os << "  " << title << ": ";
  if (llvm::all_of(cuts.getLoops(),
                   [&](unsigned loop) { return extents[loop].isStatic(); }))
    os << Grid(extents, cuts).getNumPieces();
  else
    os << "as many as the extents need";
  for (auto [loop, size] : llvm::zip_equal(cuts.getLoops(), cuts.getSizes()))
    os << formatv(", loop {0} by {1}", loop, size);
  os << '\n';
}

static void printLayout(NestOp nest, raw_ostream &os) {
  os << "  layout: ";
  llvm::ListSeparator comma;
  for (auto op : nest.getOps<MemoryOpInterface>()) {
    os << comma << (isa<LoadOp>(op) ? "reads " : "writes ")
       << llvm::interleaved_array(op.getAccess().strides)
       << (op.getTransposed() ? " transposed" : "");
  }
  if (ProductsAttr products = nest.getProductsAttr())
    os << (products.getPackedLoopOfA() ? "; packs A" : "")
       << (products.getPacksB() ? "; packs B" : "")
       << (products.getTransposedLoop() ? " transposed" : "");
  os << '\n';
}

static StringRef explainScalars(NestOp nest, const Variance &variance) {
  if (mayTrap(nest))
    return "an integer division could trap in the unused lanes of a vector";
  for (unsigned loop : llvm::seq(nest.getNumParallel(), nest.getNumLoops())) {
    if (!canVectorize(nest, variance, loop, Numerics::Fast))
      return "each step needs the result of the one before";
    if (!canVectorize(nest, variance, loop, Numerics::Exact) &&
        countPoints(nest.getExtents(), getOrderedLoops(nest)) >=
            cost::kMinVectorLoop &&
        llvm::any_of(nest.getOps<LoadOp>(),
                     [&](LoadOp load) { return load.getStrides()[loop] == 1; }))
      return "exact numerics keep the order of the sum";
  }
  return "vectors would be nearly empty, or would all be gathered";
}

/// Why `nest` is off the tuned path. Empty if it is not.
static StringRef explainSlowness(NestOp nest) {
  Variance variance(nest);
  std::optional<unsigned> loop = nest.getTileAttr().getLoop();
  if (!loop)
    return nest.getNumLoops() == 0 ? "" : explainScalars(nest, variance);
  ProductsAttr products = nest.getProductsAttr();
  for (auto op : nest.getOps<MemoryOpInterface>()) {
    if (op.getTransposed())
      continue;
    int64_t stride = op.getStrides()[*loop].estimate();
    bool isIndexed = variance.of(op.getOffset()) & loopBit(*loop);
    auto load = dyn_cast<LoadOp>(*op);
    if (!load && (isIndexed || (stride != 0 && stride != 1 &&
                                !cost::isBlended(cast<StoreOp>(*op), *loop))))
      return "a result is scattered lane by lane";
    if (load &&
        !(products && products.getTransposedLoop() && variance.isInner(op)) &&
        (isIndexed || std::abs(stride) > cost::kMaxShuffledStride))
      return "an operand is gathered lane by lane";
  }
  if (!nest.getOps<arith::RemFOp>().empty())
    return "a remainder of floats is computed lane by lane";
  if (products || nest.getOps<ReduceOp>().empty())
    return "";
  if (isContraction(nest))
    return "no register tile would use a vector of either factor twice";
  for (Operation &op : *nest.getBody())
    if (isa<arith::MulFOp, arith::MulIOp>(op) && variance.isInner(&op) &&
        !isa<Float32Type, Float64Type>(op.getResult(0).getType()) &&
        (variance.of(op.getOperand(0)) & ~variance.of(op.getOperand(1))) &&
        (variance.of(op.getOperand(1)) & ~variance.of(op.getOperand(0))))
      return "only products that are summed in f32 or f64 get register tiles";
  return "";
}

static void explainLaunch(LaunchOp launch, raw_ostream &os) {
  os << describeLocation(launch.getLoc()) << describe(launch) << '\n';
  bool isBlocked = launch.hasBlocks();
  if (launch.getScaled())
    os << "  tasks: one for each block, or those of its steps if blocks are "
          "few\n";
  else if (isBlocked)
    os << "  tasks: " << launch.getBlocks() << ", one for each block\n";
  // Strips read their live columns, which are a range only if they are static.
  if (!launch.getOps<tensor::ExtractOp>().empty() &&
      llvm::none_of(collectNests(launch), findRange))
    os << "  skips: the masked columns of each block\n";
  for (NestOp nest : collectNests(launch)) {
    if (isBlocked)
      os << describeLocation(nest.getLoc()) << "in each block, "
         << describeNest(nest) << '\n';
    if (!nest.isScheduled())
      continue;
    printTile(nest.getTileAttr(), os);
    if (std::optional<uint64_t> owners = nest.getOwners())
      os << "  tasks: " << *owners << ", each with rows of its own\n";
    else if (!isBlocked)
      printGrid("tasks", nest, nest.getTasksAttr(), os);
    if (nest.getChunks())
      printGrid("chunks", nest, nest.getChunksAttr(), os);
    if (ProductsAttr products = nest.getProductsAttr();
        !nest.getOps<DotOp>().empty())
      os << "  pairs: each step multiplies two bf16"
         << (products && products.getSquares() ? ", in squares" : "")
         << (products && products.getMatrices() ? ", in matrices\n" : "\n");
    if (RangeOp range = findRange(nest))
      os << "  skips: the masked steps of loop " << range.getLoop() << '\n';
    printLayout(nest, os);
    if (StringRef reason = explainSlowness(nest); !reason.empty())
      os << "  slow: " << reason << '\n';
  }
}

bool kernel::isStrided(memref::CopyOp copy) {
  return llvm::any_of(copy.getOperandTypes(), [](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return buffer && !buffer.getLayout().isIdentity();
  });
}

/// Why `op` runs element by element on one thread. Empty if it does not.
static StringRef explainPlainLoops(Operation *op) {
  if (auto reason = op->getAttrOfType<StringAttr>(kUnfitAttr))
    return reason;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.hasPureTensorSemantics()
               ? "it has not been normalized"
               : "it works on memrefs, and not on tensors";
  if (auto copy = dyn_cast<memref::CopyOp>(op); copy && isStrided(copy))
    return "it copies to or from a slice of a buffer";
  if (!isa<LoopLikeOpInterface>(op) ||
      holds<LaunchOp, linalg::LinalgOp, memref::CopyOp>(op))
    return "";
  return op->getNumResults() == 0 && holds<cf::AssertOp>(op) &&
                 !holds<memref::StoreOp>(op)
             ? "it checks indices or divisors before they are used"
             : "it is a loop over scalars in the source";
}

static void explainLoop(LoopLikeOpInterface loop, raw_ostream &os) {
  os << describeLocation(loop.getLoc()) << "loop";
  if (std::optional<APInt> trips = loop.getStaticTripCount())
    os << " of " << trips->getLimitedValue() << " trips";
  os << ", one trip after another\n";
  if (llvm::none_of(collectNests(loop), [](NestOp nest) {
        auto outer = nest->getParentOp()->getParentOfType<LaunchOp>();
        return outer || !nest.isScheduled() || nest.getOwners() > 1U ||
               !nest.getTasksAttr().getLoops().empty();
      }))
    os << "  slow: no kernel in it has several tasks, so it runs on one "
          "thread\n";
}

std::string kernel::explain(Operation *root) {
  std::string text;
  llvm::raw_string_ostream os(text);
  root->walk([&](Operation *op, const WalkStage &stage) {
    auto loop = dyn_cast<LoopLikeOpInterface>(op);
    if (!stage.isBeforeAllRegions()) {
      if (loop && stage.isAfterAllRegions())
        os << describeLocation(op->getLoc()) << "end of the loop\n";
      return WalkResult::advance();
    }
    if (auto launch = dyn_cast<LaunchOp>(op)) {
      explainLaunch(launch, os);
      return WalkResult::skip();
    }
    if (std::optional<SharedLoop> shared = SharedLoop::match(op)) {
      os << describeLocation(op->getLoc()) << shared->describe()
         << "\n  tasks: "
         << (shared->isStatic() ? std::to_string(shared->tasks)
                                : "as many as the extents need")
         << '\n';
      return WalkResult::skip();
    }
    if (StringRef reason = explainPlainLoops(op); !reason.empty()) {
      os << describeLocation(op->getLoc())
         << "plain loops, on one thread\n  slow: " << reason << '\n';
      return WalkResult::skip();
    }
    if (loop)
      explainLoop(loop, os);
    return WalkResult::advance();
  });
  return text;
}

namespace {
struct ExplainPass : topos::impl::ExplainPassBase<ExplainPass> {
  void runOnOperation() override {
    llvm::errs() << explain(getOperation());
    markAllAnalysesPreserved();
  }
};
} // namespace
