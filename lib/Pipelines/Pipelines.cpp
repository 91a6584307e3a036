//===- Pipelines.cpp - The named pipelines --------------------------------===//

#include "Pipelines/Pipelines.h"

#include "topos/Conversion/Passes.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Dialect/Dialect.h"
#include "topos/Dialect/Passes.h"
#include "topos/Simplify/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace topos;

void topos::buildPreparationPipeline(OpPassManager &pm) {
  pm.addPass(createInferShapesPass());
  pm.addPass(createHoistSlicesPass());
  pm.addPass(createAutodiffPass());
}

void topos::buildCompilationPipeline(OpPassManager &pm,
                                     const CodegenOptions &options,
                                     Stage last) {
  // CSE would merge a checkpoint with its recomputation, so checkpoints are
  // inlined only after it.
  pm.addPass(createInlineCallsPass(
      {/*keepCheckpoints=*/true, /*liftsBranches=*/true}));
  pm.addPass(createSymbolDCEPass());
  // The checks come first: the simplifier relies on them, and would erase an
  // op that fails if its result is unused. Topos ops bring their own.
  pm.addNestedPass<func::FuncOp>(createInsertChecksPass());
  pm.addNestedPass<func::FuncOp>(
      createSimplifyPass({{ToposDialect::getDialectNamespace().str()}}));
  // More extents are known now, but callers have seen the signatures.
  pm.addPass(createInferShapesPass({/*keepSignatures=*/true}));
  pm.addPass(createSparseUpdatesPass(
      {/*keepDerivatives=*/false,
       /*reorderSums=*/options.numerics == Numerics::Fast}));
  // Once lowered, a sort or a solve allocates, and so equals no other.
  pm.addPass(createMergeEqualOpsPass());
  pm.addPass(createConvertToposToLinalgPass(
      {/*widenLongScatters=*/options.numerics == Numerics::Fast,
       /*sparseUpdates=*/false}));
  pm.addPass(createMergeEqualOpsPass());
  pm.addPass(createInlineCallsPass());
  pm.addPass(createSymbolDCEPass());

  addCodegenPasses(pm, options, last);
}

void topos::buildStableHLOPipeline(OpPassManager &pm) {
  pm.addPass(createInlineCallsPass(
      {/*keepCheckpoints=*/false, /*liftsBranches=*/true}));
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createInferShapesPass({/*keepSignatures=*/true}));
  pm.addPass(createEmitStableHLOPass());
}
