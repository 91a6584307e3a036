//===- JoinPads.cpp - A sum of pads touches only their slices -------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "Support/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace topos;

using Slices = SmallVector<tensor::InsertSliceOp>;

static Value getYielded(linalg::GenericOp op) {
  return op.getBody()->getTerminator()->getOperand(0);
}

static bool isZeros(Value tensor) {
  auto fill = tensor.getDefiningOp<linalg::GenericOp>();
  if (!fill)
    return matchPattern(tensor, m_PosZeroFloat());
  if (fill.getNumResults() != 1 ||
      !fill.getIndexingMapsArray().back().isIdentity())
    return false;
  Value element = getYielded(fill);
  if (auto argument = dyn_cast<BlockArgument>(element);
      argument && argument.getOwner() == fill.getBody())
    element = fill.getMatchingOpOperand(argument)->get();
  return matchPattern(element, m_PosZeroFloat());
}

static bool isSum(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 2 || op.getNumResults() != 1 ||
      !llvm::all_equal(op->getOperandTypes()) ||
      !llvm::all_of(op.getIndexingMapsArray(),
                    [](AffineMap map) { return map.isIdentity(); }))
    return false;
  auto add = getYielded(op).getDefiningOp<arith::AddFOp>();
  return add && llvm::equal(add->getOperands(), op.getRegionInputArgs());
}

/// Whether `slice` is a box at a static place, that takes each dynamic axis
/// whole.
static bool isFixedBox(tensor::InsertSliceOp slice) {
  if (!slice.getOffsets().empty() || !slice.hasUnitStride())
    return false;
  for (auto [axis, size] : llvm::enumerate(slice.getMixedSizes())) {
    bool isWhole = isa<Value>(size) && slice.getStaticOffset(axis) == 0 &&
                   Extent::of(size) ==
                       Extent::of(slice.getDest(), static_cast<int64_t>(axis));
    if (slice.getType().isDynamicDim(axis) ? !isWhole : isa<Value>(size))
      return false;
  }
  return true;
}

/// The elements of `type` for each index of its dynamic axes.
static int64_t countStaticElements(RankedTensorType type) {
  return llvm::product_of(
      llvm::make_filter_range(type.getShape(), ShapedType::isStatic));
}

static bool areDisjoint(tensor::InsertSliceOp a, tensor::InsertSliceOp b) {
  auto getEnd = [](tensor::InsertSliceOp slice, unsigned axis) {
    return slice.getStaticOffset(axis) + slice.getStaticSize(axis);
  };
  return llvm::any_of(llvm::seq<unsigned>(a.getType().getRank()),
                      [&](unsigned axis) {
                        return !a.isDynamicSize(axis) &&
                               (getEnd(a, axis) <= b.getStaticOffset(axis) ||
                                getEnd(b, axis) <= a.getStaticOffset(axis));
                      });
}

static Value createZeros(ImplicitLocOpBuilder &builder, RankedTensorType type,
                         ValueRange sizes) {
  if (sizes.empty())
    return arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  Value zero = arith::ConstantOp::create(
      builder, builder.getZeroAttr(type.getElementType()));
  return tensor::SplatOp::create(builder, zero, type, sizes);
}

namespace {
/// A sum of slices that were each inserted into zeros, in the order of adding.
struct PadSum {
  Slices slices = {};
  bool overlaps = false;
  /// Whether two slices are disjoint. Every element then has had +0 added to
  /// it, so the sum may as well start from that.
  bool hasGap = false;
};

/// Follows the sums through a function, first to last.
class PadJoiner {
public:
  void visit(linalg::GenericOp op) {
    if (!isSum(op))
      return;
    PadSum sum = findSum(op.getInputs()[0]), added = findSum(op.getInputs()[1]);
    if (sum.slices.empty() || added.slices.empty())
      return;
    bool meets = false;
    for (tensor::InsertSliceOp a : sum.slices)
      for (tensor::InsertSliceOp b : added.slices)
        (areDisjoint(a, b) ? sum.hasGap : meets) = true;
    if (meets && sum.slices.size() == 1)
      std::swap(sum, added);
    sum.hasGap |= added.hasGap;
    sum.overlaps |= added.overlaps || meets;
    // Two sums that meet would be added in another order.
    if (meets && added.slices.size() > 1)
      return;
    llvm::append_range(sum.slices, added.slices);
    if (sum.hasGap)
      absorbed.insert_range(op.getInputs());
    sums.insert({op.getResult(0), std::move(sum)});
  }

  bool rewrite() {
    bool hasChanged = false;
    for (auto &[result, sum] : sums) {
      if (sum.hasGap && !absorbed.contains(result)) {
        rewrite(result, sum);
        hasChanged = true;
      }
    }
    return hasChanged;
  }

private:
  /// The slices of `tensor` that are not zeros, if it is known to be such.
  PadSum findSum(Value tensor) {
    if (!llvm::all_equal(tensor.getUsers()))
      return {};
    auto slice = tensor.getDefiningOp<tensor::InsertSliceOp>();
    if (!slice)
      return sums.lookup(tensor);
    return isFixedBox(slice) && isZeros(slice.getDest()) ? PadSum{{slice}}
                                                         : PadSum();
  }

  static void rewrite(Value result, const PadSum &sum) {
    ImplicitLocOpBuilder builder(result.getLoc(), result.getDefiningOp());
    auto type = cast<RankedTensorType>(result.getType());
    int64_t uncovered = countStaticElements(type);
    for (tensor::InsertSliceOp slice : sum.slices)
      uncovered -= countStaticElements(slice.getSourceType());
    tensor::InsertSliceOp first = sum.slices.front();
    Value joined =
        uncovered == 0 && !sum.overlaps
            ? Value(tensor::EmptyOp::create(builder, type, first.getSizes()))
            : first.getDest();
    for (tensor::InsertSliceOp slice : sum.slices) {
      RankedTensorType part = slice.getSourceType();
      // Adding +0 turns -0 into +0, as the whole sum did.
      Value held = sum.overlaps
                       ? Value(tensor::ExtractSliceOp::create(
                             builder, part, joined, slice.getMixedOffsets(),
                             slice.getMixedSizes(), slice.getMixedStrides()))
                       : createZeros(builder, part, slice.getSizes());
      joined = tensor::InsertSliceOp::create(
          builder, arith::AddFOp::create(builder, slice.getSource(), held),
          joined, slice.getMixedOffsets(), slice.getMixedSizes(),
          slice.getMixedStrides());
    }
    result.replaceAllUsesWith(joined);
  }

  llvm::MapVector<Value, PadSum> sums;
  /// The sums that are part of a larger one.
  DenseSet<Value> absorbed;
};
} // namespace

bool topos::kernel::joinPads(Operation *root) {
  PadJoiner joiner;
  root->walk([&](linalg::GenericOp op) { joiner.visit(op); });
  return joiner.rewrite();
}
