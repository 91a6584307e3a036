//===- InsertChecks.cpp - Turns undefined behaviour into errors -----------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Checks/CheckBuilder.h"
#include "Support/EarlyTensors.h"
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
    // An op's body comes first, so that its checks are there to be hoisted.
    SmallVector<Operation *> ops;
    getOperation().getBody().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops)
      if (failed(insertChecks(op)))
        return signalPassFailure();
  }
};
} // namespace
