//===- InsertChecks.cpp - Turns undefined behaviour into errors -----------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Checks/CheckBuilder.h"
#include "Support/EarlyTensors.h"
#include "Support/LaterWrites.h"
#include "Vectors/Vectors.h"

namespace topos {
#define GEN_PASS_DEF_INSERTCHECKSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos::kernel;

/// Upstream lowers a pad by running its region everywhere, where a check in it
/// might fail. This runs it in the padding alone.
static void confineToPadding(tensor::PadOp op) {
  SmallVector<Value> sizes, low, extents;
  {
    CheckBuilder b(op);
    for (auto [axis, before, extent, after] :
         llvm::enumerate(op.getMixedLowPad(), b.getExtents(op.getSource()),
                         op.getMixedHighPad())) {
      low.push_back(b.materialize(before));
      extents.push_back(b.materialize(extent));
      if (op.getType().isDynamicDim(axis))
        sizes.push_back(b.materialize(b.add(b.add(before, extent), after)));
    }
    auto buildElement = [&](OpBuilder &, Location, ValueRange point) {
      SmallVector<Value> inner;
      Value isInside = arith::ConstantOp::create(b, b.getBoolAttr(true));
      for (auto [index, before, extent] : llvm::zip(point, low, extents)) {
        inner.push_back(arith::SubIOp::create(b, index, before));
        isInside = arith::AndIOp::create(
            b, isInside,
            arith::CmpIOp::create(b, arith::CmpIPredicate::ult, inner.back(),
                                  extent));
      }
      auto branch = scf::IfOp::create(b, op.getType().getElementType(),
                                      isInside, /*withElseRegion=*/true);
      tensor::YieldOp::create(b, branch.getResult(0));

      b.setInsertionPointToStart(branch.thenBlock());
      Value element = tensor::ExtractOp::create(b, op.getSource(), inner);
      scf::YieldOp::create(b, element);
      IRRewriter rewriter(op.getContext());
      rewriter.mergeBlocks(op.getBody(), branch.elseBlock(), point);
      Operation *yield = &branch.elseBlock()->back();
      rewriter.setInsertionPoint(yield);
      rewriter.replaceOpWithNewOp<scf::YieldOp>(yield, yield->getOperands());
    };
    op->replaceAllUsesWith(
        tensor::GenerateOp::create(b, op.getType(), sizes, buildElement));
  }
  op.erase();
}

/// No check fits inside a `vector.mask`, which takes care of its own op.
static void exposeVectorAccesses(func::FuncOp function) {
  function.walk([](Operation *op) {
    if (!topos::vectors::hidesAccesses(op) ||
        isa<vector::MaskOp>(op->getParentOp()))
      return;
    IRRewriter rewriter(op);
    topos::vectors::exposeAccesses(op, rewriter);
  });
}

/// Upstream finds the axes that a subview drops by comparing the strides of its
/// source and its result, and crashes if steps have made them differ.
static void dropAxesSeparately(memref::SubViewOp op) {
  if (op.getType().getRank() == op.getSourceType().getRank() ||
      op.hasUnitStride())
    return;
  IRRewriter rewriter(op);
  SmallVector<OpFoldResult> sizes = op.getMixedSizes();
  Value stepped = memref::SubViewOp::create(
      rewriter, op.getLoc(), op.getSource(), op.getMixedOffsets(), sizes,
      op.getMixedStrides());
  SmallVector<OpFoldResult> zeros(sizes.size(), rewriter.getIndexAttr(0));
  SmallVector<OpFoldResult> ones(sizes.size(), rewriter.getIndexAttr(1));
  rewriter.replaceOpWithNewOp<memref::SubViewOp>(op, op.getType(), stepped,
                                                 zeros, sizes, ones);
}

/// Fusion may move the uses of a tensor past a write to its buffer. Without
/// `restrict` the tensor is a copy.
static void copyOverwrittenTensors(func::FuncOp function) {
  std::optional<topos::LaterWrites> writes;
  function.walk([&](bufferization::ToTensorOp op) {
    if (!op.getRestrict() || op.getWritable())
      return;
    if (!writes)
      writes.emplace(function);
    op.setRestrict(writes->find(op.getBufferMutable()).empty());
  });
}

static LogicalResult insertChecks(Operation *op) {
  {
    CheckBuilder builder(op);
    checkShaped(builder, op);
    checkArithmetic(builder, op);
    checkLinalg(builder, op);
    if (failed(checkMemory(builder, op)))
      return failure();
  }
  if (isa<linalg::LinalgOp, tensor::GenerateOp>(op))
    hoistBodyChecks(op);
  else if (auto pad = dyn_cast<tensor::PadOp>(op))
    if (!llvm::all_of(*pad.getBody(),
                      [](Operation &op) { return isMemoryEffectFree(&op); }))
      confineToPadding(pad);
  return success();
}

namespace {
struct InsertChecksPass : topos::impl::InsertChecksPassBase<InsertChecksPass> {
  void runOnOperation() override {
    exposeVectorAccesses(getOperation());
    getOperation().walk(topos::sinkIfEarly);
    getOperation().walk(dropAxesSeparately);
    copyOverwrittenTensors(getOperation());
    // An op's body comes first, so that its checks are there to be hoisted.
    SmallVector<Operation *> ops;
    getOperation().getBody().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops)
      if (failed(insertChecks(op)))
        return signalPassFailure();
  }
};
} // namespace
