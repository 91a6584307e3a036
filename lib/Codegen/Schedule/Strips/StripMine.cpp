//===- StripMine.cpp - Computes huge temporaries a few rows at a time -----===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Copies.h"
#include "Codegen/IR/Reduction.h"
#include "Codegen/Schedule/Strips/Strips.h"

#define DEBUG_TYPE "topos-strip-mine"

ALWAYS_ENABLED_STATISTIC(numBands, "Bands of nests that run in strips");
ALWAYS_ENABLED_STATISTIC(numSkipping, "Bands that leave out masked tiles");

namespace topos {
#define GEN_PASS_DEF_STRIPMINEPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// The largest divisor of `extent` in [`least`, `most`].
static std::optional<int64_t> findDivisor(int64_t extent, int64_t least,
                                          int64_t most) {
  for (int64_t size = most; size >= least; --size)
    if (extent % size == 0)
      return size;
  return std::nullopt;
}

/// The rows that repay each product's pass over its factor that is not wide.
static int64_t countWantedRows(const Band &band) {
  int64_t steps = 1;
  for (Band::Member member : band.members)
    steps = std::max(steps, multiply(member.nest.getExtents())
                                .getQuotient(band.rows * band.columns)
                                .estimate());
  return std::clamp(steps, cost::kMinStripRows, cost::kMaxStripRows);
}

static std::optional<Cut> chooseCut(const Band &band, const Target &target) {
  int64_t wanted = countWantedRows(band), below = 1;
  unsigned digit = 0;
  for (; digit + 1 < band.digits.size() &&
         isLess(band.digits[digit] * below, wanted);
       ++digit)
    below *= band.digits[digit].getStatic();
  int64_t size = llvm::divideCeilSigned(wanted, below);
  if (band.digits[digit].isStatic()) {
    int64_t extent = band.digits[digit].getStatic();
    size = std::min(extent, size);
    // A size that divides the digit saves the kernels for the remainder.
    if (extent % size != 0)
      size = findDivisor(extent, size - (size / 4), size + (size / 4))
                 .value_or(size);
  }
  if (below * size == band.rows)
    return std::nullopt;

  Cut cut{digit, size, digit};
  for (const Band::Member &member : band.members)
    for (auto [position, loop] : llvm::enumerate(member.getRowLoops()))
      if (getOrderedLoops(member.nest) & loopBit(loop))
        cut.firstParallel = std::max<unsigned>(cut.firstParallel, position + 1);
  Value first = band.members.front().nest->getResult(0);
  int64_t rowBytes = band.getWidth(first).estimate() *
                     getStorageBytes(getElementTypeOrSelf(first));
  if (rowBytes * below * size >
      cost::kMaxPrivateStripCaches * target.l2CacheBytes)
    cut.firstParallel = band.digits.size();
  return cut;
}

/// Copies each small factor that all the strips of a matrix read, so that it
/// lies dense, along the vectors of its product.
static void copyRereadFactors(const Band &band, const Cut &cut) {
  // There may be only one strip, or only one row.
  if (!band.digits[cut.digit].isStatic())
    return;
  OpBuilder builder(band.members.back().nest);
  for (Band::Member member : band.members) {
    NestOp nest = member.nest;
    if (!isContraction(nest) || member.accumulates())
      continue;
    SmallVector<unsigned> rowLoops = member.getRowLoops();
    unsigned last = nest.getStore(0).getAccess().getLoopsByStride().front();
    Variance variance(nest);
    for (LoadOp load : nest.getOps<LoadOp>()) {
      Access access = load.getAccess();
      if (!variance.isInner(load) || load.getOffset() ||
          (!isStatic(nest) && !isCopyable(load)) ||
          access.strides[rowLoops[cut.digit]] != 0 ||
          access.strides[last] == 0 ||
          countPoints(nest.getExtents(), access.getLoops()) >
              (band.rows * band.columns).estimate() / cost::kMinSidePerDepth)
        continue;
      auto rank = [&](unsigned loop) {
        return std::tuple(loop == last, !llvm::is_contained(rowLoops, loop),
                          -member.anchor.getStrides()[loop].estimate());
      };
      SmallVector<unsigned> order = access.getLoopsByStride();
      llvm::stable_sort(
          order, [&](unsigned a, unsigned b) { return rank(a) < rank(b); });
      builder.setInsertionPoint(nest);
      readFromCopy(builder, load, load.getTensor(), order);
    }
  }
}

static Skipping prepareSkipping(Band &band) {
  if (band.numerics != Numerics::Fast || !band.hasPlainColumns())
    return {};
  Skipping skipping = findSkipping(band);
  if (skipping.masks.empty() || !band.columns.isStatic())
    return skipping;
  int64_t columns = band.columns.getStatic();
  int64_t most = std::min(cost::kSkippedColumns, columns / 4);
  std::optional<int64_t> size =
      findDivisor(columns, cost::kMinSkippedColumns, most);
  if (!size || !llvm::isInt<32>(columns)) {
    DECLINE(band.members.front().nest, "its columns make no whole tiles");
    return {};
  }
  band.splitColumns(*size);
  return findSkipping(band);
}

namespace {
struct StripMinePass : topos::impl::StripMinePassBase<StripMinePass> {
  using StripMinePassBase::StripMinePassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    SmallVector<std::pair<NestOp, Size>> seeds;
    for (NestOp nest : collectNests(getOperation()))
      if (std::optional<cost::Product> product = cost::Product::match(nest);
          product && product->isHuge(*target) &&
          !isa<LaunchOp>(nest->getParentOp()))
        seeds.emplace_back(nest, product->columns);
    if (seeds.empty())
      return;

    DenseSet<Operation *> done;
    for (auto &entry : seeds) {
      NestOp seed = entry.first;
      if (done.contains(seed))
        continue;
      std::optional<Band> band =
          findBand(seed, /*columns=*/entry.second, numerics);
      std::optional<Cut> cut = band ? chooseCut(*band, *target) : std::nullopt;
      if (!cut) {
        DECLINE(seed, "it has few rows, or a reader needs all of them at once");
        continue;
      }
      LOG_AT(seed) << band->members.size() << " nests run in strips";
      ++numBands;
      for (const Band::Member &member : band->members)
        done.insert(member.nest);
      Skipping skipping = prepareSkipping(*band);
      numSkipping += !skipping.masks.empty();
      copyRereadFactors(*band, *cut);
      emitStrips(*band, *cut, skipping);
    }
    // The search has split loops of nests that stay.
    for (NestOp nest : collectNests(getOperation()))
      simplify(nest);
  }
};
} // namespace
