//===- PairProducts.cpp - Multiplies bf16 two at a time -------------------===//
//
// A word of two bf16 is as wide as an f32. So a contraction of such words is
// tiled, packed and threaded like any other, and only its product differs.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/CostModel.h"
#include "Codegen/IR/Inline.h"
#include "Codegen/IR/Reduction.h"

#include "mlir/IR/Matchers.h"

#define DEBUG_TYPE "topos-pair-products"

ALWAYS_ENABLED_STATISTIC(numPaired, "Contractions of pairs of bf16");

namespace topos {
#define GEN_PASS_DEF_PAIRPRODUCTSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using namespace topos::kernel;

/// Whether `value` is a bf16, or an f32 that was widened from one.
static bool holdsBf16(Value value, unsigned depth = 4) {
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    value = widened.getIn();
  if (value.getType().isBF16() || matchPattern(value, m_AnyZeroFloat()))
    return true;
  auto load = value.getDefiningOp<LoadOp>();
  if (!load || depth == 0)
    return false;
  for (Value version = load.getTensor();
       !version.getDefiningOp<tensor::EmptyOp>();
       version = getStore(version).getTensor())
    if (!version.getDefiningOp<NestOp>() ||
        !holdsBf16(getStore(version).getValue(), depth - 1))
      return false;
  return true;
}

/// The load that `factor` is, but for a widening, if a copy of it would pay.
static LoadOp findPairable(Value factor) {
  if (auto widened = factor.getDefiningOp<arith::ExtFOp>())
    factor = widened.getIn();
  auto load = factor.getDefiningOp<LoadOp>();
  if (!load || load.getOffset() || !hasStaticShape(load.getTensor()) ||
      load.getType().isF16() || !holdsBf16(load))
    return nullptr;
  int64_t reads = countPoints(getNest(load).getExtents());
  return reads / cost::kReadsToPair >=
                 load.getTensor().getType().getNumElements()
             ? load
             : nullptr;
}

/// Where the pairs lie that `load` reads, if the last loop of `halves` picks
/// the half. The copy has its tensor's order, less that axis of two.
static std::optional<Access> locatePairs(LoadOp load, const LoopMap &halves) {
  Access access = halves.apply(load.getAccess());
  int64_t apart = access.strides.pop_back_val().getStatic();
  ArrayRef<Size> extents = ArrayRef(halves.extents).drop_back();
  if (apart <= 0 || load.getTensor().getType().getNumElements() % (2 * apart))
    return std::nullopt;
  Access within = access, pairs = access;
  auto divide = [&](Size &rest, Size &paired) {
    Size whole = rest.getQuotient(2 * apart);
    rest -= whole * (2 * apart);
    paired = (whole * apart) + rest;
  };
  divide(within.start, pairs.start);
  for (auto [rest, paired] : llvm::zip_equal(within.strides, pairs.strides))
    divide(rest, paired);
  auto [least, greatest] = within.getBounds(extents);
  return isAtMost(0, least) && isLess(greatest, apart) ? std::optional(pairs)
                                                       : std::nullopt;
}

/// Computes a cheap producer, such as a cast, in `copy`.
static void inlineCasts(NestOp copy) {
  for (LoadOp load : llvm::to_vector(copy.getOps<LoadOp>()))
    if (auto producer = load.getTensor().getDefiningOp<NestOp>();
        producer && isPointwise(producer) && cost::isCheap(producer) &&
        canInline(producer, load))
      inlineProducer(producer, load);
  simplify(copy);
}

/// Copies `tensor` to words, each of two elements that lie `apart`.
static Value copyToPairs(NestOp reader, Value tensor, int64_t apart) {
  ImplicitLocOpBuilder b(reader.getLoc(), reader);
  int64_t count = cast<ShapedType>(tensor.getType()).getNumElements() / 2;
  Value empty = tensor::EmptyOp::create(b, ArrayRef(count), b.getI32Type());
  NestOp copy = startNest(b, b.getLoc(), {count / apart, apart}, 0);
  auto getBits = [&](int64_t start) -> Value {
    Value x = createLoad(b, b.getLoc(), tensor, {{2 * apart, 1}, start});
    if (x.getType().isBF16())
      x = arith::ExtFOp::create(b, b.getF32Type(), x);
    return arith::BitcastOp::create(b, b.getI32Type(), x);
  };
  Value first = getBits(0);
  Value low = arith::ShRUIOp::create(
      b, first, arith::ConstantIntOp::create(b, 16, /*width=*/32));
  Value word = arith::OrIOp::create(b, low, getBits(apart));
  copy =
      finishNest(copy, createStore(b, b.getLoc(), word, empty, {{apart, 1}}));
  inlineCasts(copy);
  return copy.getResult(0);
}

namespace {
class Pairer {
public:
  void visit(NestOp nest) {
    std::optional<Contraction> contraction =
        Contraction::match(nest, Variance(nest));
    if (!contraction || !contraction->sum.getType().isF32() ||
        !isStatic(nest) || findRange(nest) ||
        isa<LaunchOp>(nest->getParentOp()))
      return;
    LoadOp loads[] = {findPairable(contraction->factors[0]),
                      findPairable(contraction->factors[1])};
    if (!loads[0] || !loads[1])
      return;
    for (unsigned loop : loads[0].getAccess().getLoopsByStride())
      if ((contraction->depth & loopBit(loop)) &&
          pairAlong(nest, loop, contraction->product, loads))
        return;
    DECLINE(nest, "no loop of its depth has an even extent, and no overlap");
  }

private:
  bool pairAlong(NestOp nest, unsigned loop, Operation *product,
                 ArrayRef<LoadOp> loads) {
    std::optional<Size> pairs = nest.getExtents()[loop].divide(2);
    if (!pairs)
      return false;
    LoopMap halved = LoopMap::identity(nest.getExtents());
    halved.extents[loop] = *pairs;
    halved.oldLoops[loop].strides[loop] = 2;
    LoopMap halves = halved;
    halves.extents.push_back(2);
    for (auto [number, old] : llvm::enumerate(halves.oldLoops))
      old.strides.push_back(number == loop);
    auto places = llvm::map_to_vector(
        loads, [&](LoadOp load) { return locatePairs(load, halves); });
    if (llvm::is_contained(places, std::nullopt))
      return false;

    SmallVector<Value, 2> copied;
    for (LoadOp load : loads) {
      int64_t apart = load.getStrides()[loop].getStatic();
      Value &copy = copies[{nest->getBlock(), load.getTensor(), apart}];
      if (!copy)
        copy = copyToPairs(nest, load.getTensor(), apart);
      copied.push_back(copy);
    }
    reindex(nest, halved);
    ImplicitLocOpBuilder b(product->getLoc(), product);
    SmallVector<Value, 2> words;
    for (auto [copy, place] : llvm::zip_equal(copied, places))
      words.push_back(createLoad(b, b.getLoc(), copy, *place));
    product->replaceAllUsesWith(DotOp::create(b, words[0], words[1]));
    simplify(nest);
    ++numPaired;
    return true;
  }

  DenseMap<std::tuple<Block *, Value, int64_t>, Value> copies;
};

struct PairProductsPass : topos::impl::PairProductsPassBase<PairProductsPass> {
  using PairProductsPassBase::PairProductsPassBase;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), cpu, triple);
    if (failed(target))
      return signalPassFailure();
    if (numerics == Numerics::Exact || !target->hasPairedDots)
      return;
    Pairer pairer;
    for (NestOp nest : collectNests(getOperation()))
      if (nest.getOrdered() != 0 && !nest.isScheduled())
        pairer.visit(nest);
    removeDeadResults(getOperation());
  }
};
} // namespace
