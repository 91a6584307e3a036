//===- Pipelines.cpp - The named pipelines --------------------------------===//

#include "topos/Pipelines/Pipelines.h"

#include "topos/Codegen/Passes.h"
#include "topos/Conversion/Passes.h"
#include "topos/Derivatives/Passes.h"
#include "topos/Dialect/Passes.h"

#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void topos::buildPreparationPipeline(OpPassManager &pm) {
  pm.addPass(createInferShapesPass());
  pm.addPass(createAutodiffPass());
}

void topos::buildToAffinePipeline(OpPassManager &pm,
                                  const CodegenOptions &options) {
  buildPreparationPipeline(pm);
  pm.addPass(createLiftControlFlowToSCFPass());

  // CSE would merge a checkpoint with its recomputation, so checkpoints are
  // inlined only after it.
  pm.addPass(createInlineCallsPass({/*keepCheckpoints=*/true}));
  pm.addPass(createSymbolDCEPass());
  // That pattern gives a carried tensor its first shape, even if the loop
  // changes it.
  pm.addPass(createCanonicalizerPass(
      GreedyRewriteConfig(), {"(anonymous namespace)::ForOpTensorCastFolder"}));
  pm.addPass(createConvertToposToLinalgPass());
  pm.addPass(createCSEPass());
  pm.addPass(createInlineCallsPass());

  addLinalgToAffinePasses(pm, options);
}

void topos::buildToLLVMPipeline(OpPassManager &pm,
                                const CodegenOptions &options) {
  buildToAffinePipeline(pm, options);
  addAffineToLLVMPasses(pm, options);
}
