//===- TensorLoops.cpp - Generics as loops over tensors -------------------===//

#include "Codegen/Normalize/Rewrites.h"

#include "Codegen/IR/KernelOps.h"
#include "Support/Extents.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;

bool kernel::computesTensors(linalg::GenericOp op) {
  auto findTensor = [](Operation *inner) {
    return llvm::any_of(inner->getResultTypes(), llvm::IsaPred<TensorType>)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return op.hasPureTensorSemantics() &&
         op.getBody()->walk(findTensor).wasInterrupted();
}

bool kernel::keepsUnreadOutput(linalg::GenericOp op) {
  return op.hasPureTensorSemantics() &&
         llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand &output) {
           return !op.payloadUsesValueFromOperand(&output) &&
                  !op.getMatchingIndexingMap(&output).isPermutation();
         });
}

/// Builds the iteration at `point`, and returns `outputs` as it leaves them.
static scf::ValueVector buildIteration(OpBuilder &builder, linalg::GenericOp op,
                                       ValueRange point, ValueRange outputs) {
  Location loc = op.getLoc();
  auto locate = [&](OpOperand &operand) {
    return llvm::map_to_vector(
        op.getMatchingIndexingMap(&operand).getResults(), [&](AffineExpr axis) {
          return affine::expandAffineExpr(builder, loc, axis, point, {});
        });
  };
  IRMapping mapping;
  SmallVector<Value> sources(op.getInputs());
  llvm::append_range(sources, outputs);
  for (auto [operand, source, argument] : llvm::zip_equal(
           op->getOpOperands(), sources, op.getBody()->getArguments()))
    mapping.map(argument, op.isScalar(&operand)
                              ? source
                              : tensor::ExtractOp::create(builder, loc, source,
                                                          locate(operand)));
  for (Operation &scalar : op.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(scalar))
      mapping.map(index.getResult(), point[index.getDim()]);
    else
      builder.clone(scalar, mapping);
  }

  scf::ValueVector updated;
  for (auto [value, operand, output] :
       llvm::zip_equal(op.getBody()->getTerminator()->getOperands(),
                       op.getDpsInitsMutable(), outputs))
    updated.push_back(tensor::InsertOp::create(
        builder, loc, mapping.lookupOrDefault(value), output, locate(operand)));
  return updated;
}

void kernel::expandToLoops(linalg::GenericOp op, StringRef reason) {
  IRRewriter rewriter(op);
  Location loc = op.getLoc();
  SmallVector<Value> ends = getValueOrCreateConstantIndexOp(
      rewriter, loc, getLoopExtents(rewriter, op));
  auto repeat = [&](int64_t value) {
    return SmallVector<Value>(
        ends.size(), arith::ConstantIndexOp::create(rewriter, loc, value));
  };
  SmallVector<Value> zeros = repeat(0), ones = repeat(1);
  scf::LoopNest loops = scf::buildLoopNest(
      rewriter, loc, zeros, ends, ones, op.getOutputs(),
      [&](OpBuilder &builder, Location, ValueRange point, ValueRange outputs) {
        return buildIteration(builder, op, point, outputs);
      });
  if (!loops.loops.empty())
    loops.loops.front()->setAttr(kUnfitAttr, rewriter.getStringAttr(reason));
  rewriter.replaceOp(op, loops.results);
}
