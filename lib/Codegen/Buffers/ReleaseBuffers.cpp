//===- ReleaseBuffers.cpp - Frees what the workspace cannot hold ----------===//
//
// These are the steps of upstream's deallocation pipeline, which would run the
// whole canonicalizer between them.
//
//===----------------------------------------------------------------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/Buffers/Destinations.h"
#include "Codegen/IR/Slice.h"

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"

#define DEBUG_TYPE "topos-release-buffers"

ALWAYS_ENABLED_STATISTIC(numFunctions, "Functions that allocate at run time");

namespace topos {
#define GEN_PASS_DEF_RELEASEBUFFERSPASS
#include "Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;
using namespace topos;
using bufferization::DeallocOp;

/// Code that frees its own buffers is left to do so.
static bool needsRelease(func::FuncOp function) {
  return kernel::holds<memref::AllocOp, bufferization::CloneOp>(function) &&
         !kernel::holds<memref::DeallocOp>(function);
}

/// Gives each buffer that is none of the others a release of its own, which
/// then needs no search for duplicates at run time.
static void releaseApart(DeallocOp op, BufferOriginAnalysis &origins) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<Value> buffers, conditions;
  SmallVector<DeallocOp> parts;
  for (auto [position, buffer, condition] :
       llvm::enumerate(op.getMemrefs(), op.getConditions())) {
    bool isApart = true;
    for (auto [other, candidate] : llvm::enumerate(op.getMemrefs()))
      isApart =
          isApart && (other == position ||
                      origins.isSameAllocation(buffer, candidate) == false);
    if (isApart) {
      parts.push_back(
          DeallocOp::create(builder, buffer, condition, op.getRetained()));
    } else {
      buffers.push_back(buffer);
      conditions.push_back(condition);
    }
  }
  op.getMemrefsMutable().assign(buffers);
  op.getConditionsMutable().assign(conditions);

  // A retained buffer is owned if any of the releases says so.
  builder.setInsertionPointAfter(op);
  for (OpResult owned : op.getUpdatedConditions()) {
    for (DeallocOp part : parts) {
      auto either = arith::OrIOp::create(
          builder, owned, part.getResult(owned.getResultNumber()));
      owned.replaceAllUsesExcept(either, either);
      builder.setInsertionPoint(either);
    }
  }
}

static LogicalResult lowerClone(bufferization::CloneOp op,
                                PatternRewriter &rewriter) {
  if (!isa<MemRefType>(op.getInput().getType()))
    return rewriter.notifyMatchFailure(op, "its operand has no rank");
  Value copy = kernel::cloneBuffer(rewriter, op.getLoc(), op.getInput());
  if (!memref::CastOp::areCastCompatible(copy.getType(), op.getType()))
    return rewriter.notifyMatchFailure(op, "its result is not row-major");
  rewriter.replaceOpWithNewOp<memref::CastOp>(op, op.getType(), copy);
  return success();
}

namespace {
struct ReleaseBuffersPass
    : topos::impl::ReleaseBuffersPassBase<ReleaseBuffersPass> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    populateSimplifyPatterns(set);
    memref::populateExpandReallocPatterns(set, /*emitDeallocs=*/false);
    bufferization::populateDeallocOpCanonicalizationPatterns(set, context);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (needsRelease(function) && failed(release(function)))
        return signalPassFailure();
  }

  LogicalResult release(func::FuncOp function) {
    ++numFunctions;
    applyOnly(function, patterns, DEBUG_TYPE);
    SymbolTableCollection symbols;
    if (failed(bufferization::deallocateBuffersOwnershipBased(function, {},
                                                              symbols)))
      return failure();
    applyOnly(function, patterns, DEBUG_TYPE);
    BufferOriginAnalysis origins(function);
    function.walk([&](DeallocOp op) { releaseApart(op, origins); });
    applyOnly(function, patterns, DEBUG_TYPE);

    bufferization::DeallocHelperMap helpers;
    function.walk([&](DeallocOp op) {
      if (op.getMemrefs().size() <= 1 || !helpers.empty())
        return;
      OpBuilder builder(function);
      helpers[getOperation()] = bufferization::buildDeallocationLibraryFunction(
          builder, op.getLoc(), symbols.getSymbolTable(getOperation()));
    });
    RewritePatternSet lowering(&getContext());
    bufferization::populateBufferizationDeallocLoweringPattern(lowering,
                                                               helpers);
    lowering.add(lowerClone);
    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    target.addIllegalOp<bufferization::CloneOp, DeallocOp>();
    return convertOnly(function, target, std::move(lowering), DEBUG_TYPE);
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
