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
#include "llvm/ADT/SetOperations.h"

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

namespace {
/// Tells which buffers may be one allocation of the function's own. Upstream
/// gives no answer for a buffer that may also be an argument or the workspace.
class Allocations {
public:
  explicit Allocations(func::FuncOp function) : flow(function) {}

  bool mayBeSame(Value a, Value b) {
    const Origins &first = getOrigins(a), &second = getOrigins(b);
    return first.contains(nullptr) || second.contains(nullptr) ||
           llvm::set_intersects(first, second);
  }

private:
  /// Ops that allocate. Null stands for any of them.
  using Origins = llvm::SmallPtrSet<Operation *, 4>;

  const Origins &getOrigins(Value buffer) {
    std::unique_ptr<Origins> &known = origins[buffer];
    if (known)
      return *known;
    known = std::make_unique<Origins>();
    for (Value source : flow.resolveReverse(buffer)) {
      Operation *op = source.getDefiningOp();
      bool isForeign =
          op ? isa<memref::GetGlobalOp>(op)
             : isa<func::FuncOp>(source.getParentBlock()->getParentOp());
      if (isa_and_present<memref::AllocOp, bufferization::CloneOp>(op))
        known->insert(op);
      else if (!isForeign && flow.mayBeTerminalBuffer(source))
        known->insert(nullptr);
    }
    return *known;
  }

  BufferViewFlowAnalysis flow;
  DenseMap<Value, std::unique_ptr<Origins>> origins;
};
} // namespace

/// Gives each buffer a release of its own, which compares it with only those
/// that it may be. Upstream would compare all with all, in a function that
/// allocates on every trip of a loop.
static void releaseApart(DeallocOp op, Allocations &allocations) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto getAddress = [&](Value buffer) -> Value {
    return memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
  };
  Value no = arith::ConstantOp::create(b, b.getBoolAttr(false));
  SmallVector<Value> owned(op.getNumResults(), no);
  for (auto [position, buffer, condition] :
       llvm::enumerate(op.getMemrefs(), op.getConditions())) {
    Value isDue = condition;
    for (auto [earlier, wasDue] :
         llvm::zip(op.getMemrefs().take_front(position), op.getConditions())) {
      if (!allocations.mayBeSame(buffer, earlier))
        continue;
      Value address = getAddress(buffer);
      Value differs = arith::CmpIOp::create(b, arith::CmpIPredicate::ne,
                                            address, getAddress(earlier));
      isDue = arith::SelectOp::create(
          b, wasDue, arith::AndIOp::create(b, isDue, differs), isDue);
    }

    SmallVector<Value> retained;
    SmallVector<Value *> answers;
    for (auto [other, answer] : llvm::zip_equal(op.getRetained(), owned)) {
      if (allocations.mayBeSame(buffer, other)) {
        retained.push_back(other);
        answers.push_back(&answer);
      }
    }
    auto part = DeallocOp::create(b, buffer, isDue, retained);
    // A retained buffer is owned if any of the releases says so.
    for (auto [answer, result] : llvm::zip_equal(answers, part.getResults()))
      *answer = *answer == no ? Value(result)
                              : arith::OrIOp::create(b, *answer, result);
  }
  op.replaceAllUsesWith(owned);
  op.erase();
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
    Allocations allocations(function);
    function.walk([&](DeallocOp op) { releaseApart(op, allocations); });
    applyOnly(function, patterns, DEBUG_TYPE);

    // Only the release of several buffers at once needs a helper.
    bufferization::DeallocHelperMap helpers;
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
