//===- ToposToLinalg.cpp - The patterns, and the pass that runs them ------===//

#include "topos/Conversion/ToposToLinalg.h"

#include "Conversion/Expansions.h"
#include "Conversion/ToposToLinalg/Lowerings.h"
#include "Simplify/Simplify.h"
#include "topos/Conversion/Passes.h"
#include "topos/Dialect/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/Statistic.h"

namespace topos {
#define GEN_PASS_DEF_CONVERTTOPOSTOLINALGPASS
#include "topos/Conversion/Passes.h.inc"
} // namespace topos

#define DEBUG_TYPE "convert-topos-to-linalg"

using namespace mlir;
using namespace topos;
using namespace topos::lowering;

ALWAYS_ENABLED_STATISTIC(numLowered, "Topos ops lowered");

/// The first type of a value that `op` takes or gives which is not `fine`.
static Type findTypeUnless(Operation *op, function_ref<bool(Type)> fine) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (!fine(value.getType()))
      return value.getType();
  return {};
}

/// Why the extents of `op` cannot be had at run time, or nothing.
static StringRef findObstacle(Operation *op) {
  if (hasStaticTypes(op))
    return {};
  if (failed(ShapeFormulas::of(op)))
    return "needs known ranks to be lowered; run --topos-infer-shapes first";
  for (Value operand : op->getOperands())
    if (isa<SelectionType>(operand.getType()) &&
        !findSelectionExtent(operand, /*axis=*/1))
      return "takes a selection whose vocab is dynamic, and that is made "
             "elsewhere; pass its indices, and make it where it is used";
  return {};
}

namespace {
struct Lowering : ConversionPattern {
  Lowering(const TypeConverter &converter, MLIRContext *context,
           StringRef opName, Lowerings::Build build)
      : ConversionPattern(converter, opName, /*benefit=*/1, context),
        build(std::move(build)) {
    setDebugName("its lowering");
  }

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<Value> operands,
                  ConversionPatternRewriter &rewriter) const override {
    if (StringRef obstacle = findObstacle(op); !obstacle.empty())
      return rewriter.notifyMatchFailure(op, obstacle);
    if (findTypeUnless(op, [&](Type type) {
          return typeConverter->convertType(type) == lowerType(type);
        }))
      return rewriter.notifyMatchFailure(
          op, "a type is not converted as ToposTypeConverter would");
    LinalgBuilder b(op, operands, rewriter);
    Lowerings::Results results = build(b, operands);
    // The op's type may say less than its operands do, or more.
    for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
      result = b.recast(result, cast<ShapedType>(lowerType(type)).getShape());
    rewriter.replaceOp(op, results);
    ++numLowered;
    return success();
  }

  Lowerings::Build build;
};
} // namespace

void Lowerings::add(StringRef opName, Build build) const {
  patterns.add<Lowering>(converter, patterns.getContext(), opName, build);
}

void topos::populateToposToLinalgPatterns(const TypeConverter &converter,
                                          RewritePatternSet &patterns,
                                          bool widenLongScatters) {
  for (auto add : {addElementwise, addMatrices, addOrder, addReductions,
                   addSources, addViews})
    add({converter, patterns});
  addRows({converter, patterns}, widenLongScatters);
}

/// Reports an op that no pattern takes. The driver would give no reason.
static WalkResult checkLowerable(Operation *op) {
  if (op->hasTrait<trait::Request>())
    return op->emitOpError("must be expanded by --topos-autodiff first");
  if (StringRef obstacle = findObstacle(op); !obstacle.empty())
    return op->emitOpError(obstacle);
  return WalkResult::advance();
}

namespace {
struct ConvertToposToLinalgPass
    : topos::impl::ConvertToposToLinalgPassBase<ConvertToposToLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    OpPassManager first;
    first.addPass(createSparseUpdatesPass());
    if ((sparseUpdates && failed(runPipeline(first, getOperation()))) ||
        failed(convert()))
      signalPassFailure();
  }

  LogicalResult convert() {
    // The driver would leave these blocks as they are.
    IRRewriter rewriter(&getContext());
    (void)eraseUnreachableBlocks(rewriter, getOperation()->getRegions());
    expandSolves(getOperation());

    ToposTypeConverter converter;
    RewritePatternSet patterns(&getContext());
    ConversionTarget target(getContext());
    target.addIllegalDialect<ToposDialect>();
    target.addLegalDialect<bufferization::BufferizationDialect,
                           math::MathDialect, vector::VectorDialect>();
    populateToposToLinalgPatterns(converter, patterns, widenLongScatters);
    populateToposRetypingPatterns(converter, patterns, target);

    auto stays = [](Type type) { return lowerType(type) == type; };
    bool mustRetype = false;
    Operation *obstacle = nullptr;
    WalkResult walk = getOperation().walk([&](Operation *op) {
      bool isTopos = isa_and_present<ToposDialect>(op->getDialect());
      if (findTypeUnless(op, stays)) {
        mustRetype |= isTopos;
        // An op that is legal whatever its types has no pattern to change them.
        constexpr auto kLegal = ConversionTarget::LegalizationAction::Legal;
        if (target.getOpAction(op->getName()).value_or(kLegal) == kLegal)
          obstacle = op;
      }
      return isTopos ? checkLowerable(op) : WalkResult::advance();
    });
    if (walk.wasInterrupted())
      return failure();
    if (obstacle && mustRetype)
      return obstacle->emitOpError("must be lowered first: it uses ")
             << findTypeUnless(obstacle, stays) << ", which this pass changes";
    // An op that we do not know may rely on signedness, so then all types stay.
    if (obstacle)
      converter.addConversion([](Type type) { return type; });
    return convertOnly(getOperation(), target, std::move(patterns), DEBUG_TYPE);
  }
};
} // namespace
