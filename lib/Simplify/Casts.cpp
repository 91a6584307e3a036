//===- Casts.cpp - Casts that undo each other -----------------------------===//

#include "Simplify/Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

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

/// Erases a cast or reshape to the same type, or an op that only promises
/// something of its operands, which may not hold of the data.
template <typename Op>
static LogicalResult eraseIdle(Op op, PatternRewriter &rewriter) {
  ValueRange inputs = op->getOperands().take_front(op->getNumResults());
  if (!llvm::equal(inputs.getTypes(), op->getResultTypes()))
    return rewriter.notifyMatchFailure(op, "it changes the type");
  rewriter.replaceOp(op, inputs);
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

void simplify::populateCastPatterns(RewritePatternSet &patterns) {
  using namespace arith;
  add<undo<BitcastOp, BitcastOp>, undo<TruncFOp, ExtFOp>,
      undo<TruncIOp, ExtSIOp>, undo<TruncIOp, ExtUIOp>,
      undo<memref::CastOp, memref::CastOp>,
      undo<tensor::CastOp, tensor::CastOp>, undoConversion,
      undoIndexCast<IndexCastOp>, undoIndexCast<IndexCastUIOp>,
      eraseIdle<memref::CastOp>, eraseIdle<tensor::CastOp>,
      eraseIdle<tensor::CollapseShapeOp>, eraseIdle<tensor::ExpandShapeOp>,
      eraseIdle<memref::AssumeAlignmentOp>,
      eraseIdle<memref::DistinctObjectsOp>>(patterns);
}
