//===- Casts.cpp - Casts that undo each other -----------------------------===//

#include "Simplify/Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;

/// Replaces `Back(There(x))` with `x`, where `There` loses nothing.
template <typename Back, typename There>
static LogicalResult undo(Back op, PatternRewriter &rewriter) {
  auto there = op->getOperand(0).template getDefiningOp<There>();
  if (!there || there->getOperand(0).getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "it undoes no cast");
  rewriter.replaceOp(op, there->getOperand(0));
  return success();
}

static unsigned getWidth(Value integer) {
  Type type = getElementTypeOrSelf(integer);
  return type.isIndex() ? IndexType::kInternalStorageBitWidth
                        : type.getIntOrFloatBitWidth();
}

/// An index cast loses nothing unless it narrows.
template <typename Op>
static LogicalResult undoIndexCast(Op op, PatternRewriter &rewriter) {
  if (getWidth(op.getIn()) < getWidth(op))
    return rewriter.notifyMatchFailure(op, "its operand may have lost bits");
  return undo<Op, Op>(op, rewriter);
}

template <typename Op>
static LogicalResult eraseIdleCast(Op op, PatternRewriter &rewriter) {
  if (op.getSource().getType() != op.getType())
    return undo<Op, Op>(op, rewriter);
  rewriter.replaceOp(op, op.getSource());
  return success();
}

static LogicalResult undoConversion(UnrealizedConversionCastOp op,
                                    PatternRewriter &rewriter) {
  auto there =
      op.getInputs().empty()
          ? nullptr
          : op.getInputs().front().getDefiningOp<UnrealizedConversionCastOp>();
  if (!there || !llvm::equal(there.getResults(), op.getInputs()) ||
      !llvm::equal(there.getOperandTypes(), op.getResultTypes()))
    return rewriter.notifyMatchFailure(op, "it undoes no cast");
  rewriter.replaceOp(op, there.getInputs());
  return success();
}

/// What such an op promises of its operands may not hold of the data.
template <typename Op>
static LogicalResult dropPromise(Op op, PatternRewriter &rewriter) {
  rewriter.replaceOp(op, op->getOperands());
  return success();
}

void simplify::populateCastPatterns(RewritePatternSet &patterns) {
  using namespace arith;
  add<undo<BitcastOp, BitcastOp>, undo<TruncFOp, ExtFOp>,
      undo<TruncIOp, ExtSIOp>, undo<TruncIOp, ExtUIOp>, undoConversion,
      undoIndexCast<IndexCastOp>, undoIndexCast<IndexCastUIOp>,
      eraseIdleCast<memref::CastOp>, eraseIdleCast<tensor::CastOp>,
      dropPromise<memref::AssumeAlignmentOp>,
      dropPromise<memref::DistinctObjectsOp>>(patterns);
}
