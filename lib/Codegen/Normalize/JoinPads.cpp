//===- JoinPads.cpp - A sum of disjoint pads is a concatenation -----------===//

#include "Codegen/Normalize/Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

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

static bool areDisjoint(tensor::InsertSliceOp a, tensor::InsertSliceOp b) {
  auto getEnd = [](tensor::InsertSliceOp slice, unsigned axis) {
    return slice.getStaticOffset(axis) + slice.getStaticSize(axis);
  };
  return llvm::any_of(llvm::seq<unsigned>(a.getType().getRank()),
                      [&](unsigned axis) {
                        return getEnd(a, axis) <= b.getStaticOffset(axis) ||
                               getEnd(b, axis) <= a.getStaticOffset(axis);
                      });
}

namespace {
/// Follows the sums through a function, first to last.
class PadJoiner {
public:
  void visit(linalg::GenericOp sum) {
    if (!isSum(sum))
      return;
    Slices left = findSlices(sum.getInputs()[0]),
           right = findSlices(sum.getInputs()[1]);
    bool isJoinable =
        !left.empty() && !right.empty() &&
        llvm::all_of(left, [&](tensor::InsertSliceOp a) {
          return llvm::all_of(right, [&](tensor::InsertSliceOp b) {
            return areDisjoint(a, b);
          });
        });
    if (!isJoinable)
      return;
    llvm::append_range(left, right);
    for (Value operand : sum.getInputs())
      absorbed.insert(operand);
    sums.insert({sum.getResult(0), std::move(left)});
  }

  bool rewrite() {
    for (auto &[sum, slices] : sums)
      if (!absorbed.contains(sum))
        rewrite(sum, slices);
    return !sums.empty();
  }

private:
  /// The slices of `tensor` that are not zeros, if it is known to be such.
  Slices findSlices(Value tensor) {
    if (!llvm::all_equal(tensor.getUsers()))
      return {};
    auto slice = tensor.getDefiningOp<tensor::InsertSliceOp>();
    if (!slice)
      return sums.lookup(tensor);
    bool isStatic = slice->getNumOperands() == 2 && slice.hasUnitStride() &&
                    slice.getType().hasStaticShape();
    return isStatic && isZeros(slice.getDest()) ? Slices{slice} : Slices();
  }

  static void rewrite(Value sum, const Slices &slices) {
    ImplicitLocOpBuilder builder(sum.getLoc(), sum.getDefiningOp());
    auto type = cast<RankedTensorType>(sum.getType());
    int64_t uncovered = type.getNumElements();
    for (tensor::InsertSliceOp slice : slices)
      uncovered -= slice.getSourceType().getNumElements();
    Value joined =
        uncovered == 0
            ? Value(tensor::EmptyOp::create(builder, type, ValueRange()))
            : tensor::InsertSliceOp(slices.front()).getDest();
    for (tensor::InsertSliceOp slice : slices) {
      // Each element did have +0 added to it, which turns -0 into +0.
      Value zeros = arith::ConstantOp::create(
          builder, builder.getZeroAttr(slice.getSourceType()));
      joined = tensor::InsertSliceOp::create(
          builder, arith::AddFOp::create(builder, slice.getSource(), zeros),
          joined, slice.getMixedOffsets(), slice.getMixedSizes(),
          slice.getMixedStrides());
    }
    sum.replaceAllUsesWith(joined);
  }

  llvm::MapVector<Value, Slices> sums;
  /// The sums that are part of a larger one.
  DenseSet<Value> absorbed;
};
} // namespace

bool topos::kernel::joinPads(Operation *root) {
  PadJoiner joiner;
  root->walk([&](linalg::GenericOp op) { joiner.visit(op); });
  return joiner.rewrite();
}
