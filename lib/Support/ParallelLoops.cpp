//===- ParallelLoops.cpp - Parallel loops as nests of scf.for -------------===//
//
// Upstream's rewrites take neither shared outputs nor reductions.
//
//===----------------------------------------------------------------------===//

#include "Support/ParallelLoops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;

/// Moves the ops of `block` to where `builder` inserts, its terminator too.
static void moveBlock(RewriterBase &rewriter, OpBuilder &builder, Block &block,
                      ValueRange arguments) {
  rewriter.inlineBlockBefore(&block, builder.getInsertionBlock(),
                             builder.getInsertionPoint(), arguments);
}

void topos::convertToFor(scf::ForallOp loop, RewriterBase &rewriter) {
  scf::InParallelOp last = loop.getTerminator();
  SmallVector<std::pair<tensor::ParallelInsertSliceOp, unsigned>> insertions;
  for (auto insertion : last.getOps<tensor::ParallelInsertSliceOp>())
    insertions.emplace_back(
        insertion, cast<BlockArgument>(insertion.getDest()).getArgNumber() -
                       loop.getRank());

  auto buildTrip = [&](OpBuilder &builder, Location, ValueRange point,
                       ValueRange shared) {
    moveBlock(rewriter, builder, *loop.getBody(),
              llvm::to_vector(llvm::concat<Value>(point, shared)));
    scf::ValueVector outputs(shared);
    for (auto [op, position] : insertions) {
      Operation *insertion = tensor::InsertSliceOp::create(
          builder, op.getLoc(), op.getSource(), outputs[position],
          op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides());
      outputs[position] = insertion->getResult(0);
    }
    rewriter.eraseOp(last);
    return outputs;
  };
  rewriter.setInsertionPoint(loop);
  SmallVector<Value> lower = loop.getLowerBound(rewriter),
                     upper = loop.getUpperBound(rewriter),
                     steps = loop.getStep(rewriter);
  rewriter.replaceOp(loop,
                     scf::buildLoopNest(rewriter, loop.getLoc(), lower, upper,
                                        steps, loop.getOutputs(), buildTrip)
                         .results);
}

void topos::convertToFor(scf::ParallelOp loop, RewriterBase &rewriter) {
  auto buildTrip = [&](OpBuilder &builder, Location, ValueRange point,
                       ValueRange totals) {
    Operation *last = loop.getBody()->getTerminator();
    moveBlock(rewriter, builder, *loop.getBody(), point);
    scf::ValueVector next;
    for (auto [reduction, total, term] :
         llvm::zip_equal(last->getRegions(), totals, last->getOperands())) {
      Operation *combined = reduction.front().getTerminator();
      moveBlock(rewriter, builder, reduction.front(), {total, term});
      next.push_back(combined->getOperand(0));
      rewriter.eraseOp(combined);
    }
    rewriter.eraseOp(last);
    return next;
  };
  rewriter.setInsertionPoint(loop);
  rewriter.replaceOp(
      loop, scf::buildLoopNest(rewriter, loop.getLoc(), loop.getLowerBound(),
                               loop.getUpperBound(), loop.getStep(),
                               loop.getInitVals(), buildTrip)
                .results);
}
