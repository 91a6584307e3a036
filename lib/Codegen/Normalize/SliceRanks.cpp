//===- SliceRanks.cpp - Slices that keep their rank -----------------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace topos;

/// The axes of a slice of `sizes` behind each axis of `reduced`. Each dropped
/// axis goes with the next that is kept, or else with the last.
static SmallVector<ReassociationIndices> groupAxes(ArrayRef<int64_t> sizes,
                                                   RankedTensorType reduced) {
  SmallVector<ReassociationIndices> groups(reduced.getRank());
  if (groups.empty())
    return groups;
  size_t next = 0;
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    groups[std::min(next, groups.size() - 1)].push_back(
        static_cast<int64_t>(axis));
    next += next < groups.size() && size == reduced.getDimSize(next);
  }
  return groups;
}

static void keepRank(tensor::ExtractSliceOp op) {
  RankedTensorType reduced = op.getType();
  if (reduced.getRank() == op.getSourceType().getRank())
    return;
  OpBuilder builder(op.getContext());
  builder.setInsertionPointAfter(op);
  op.getResult().setType(reduced.clone(op.getStaticSizes()));
  auto collapsed =
      tensor::CollapseShapeOp::create(builder, op.getLoc(), reduced, op,
                                      groupAxes(op.getStaticSizes(), reduced));
  op.getResult().replaceAllUsesExcept(collapsed, collapsed);
}

template <typename Op>
static void keepRankOfInsertion(Op op) {
  RankedTensorType reduced = op.getSourceType();
  if (reduced.getRank() == op.getDestType().getRank())
    return;
  Operation *parent = op->getParentOp();
  OpBuilder builder(isa<scf::InParallelOp>(parent) ? parent
                                                   : op.getOperation());
  op.getSourceMutable().assign(tensor::ExpandShapeOp::create(
      builder, op.getLoc(), reduced.clone(op.getStaticSizes()), op.getSource(),
      groupAxes(op.getStaticSizes(), reduced), op.getMixedSizes()));
}

void kernel::keepSliceRanks(Operation *root) {
  root->walk([](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case(keepRank)
        .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
            [](auto op) { keepRankOfInsertion(op); });
  });
}
