//===- ReleaseBuffers.cpp - Frees what the workspace cannot hold ----------===//

#include "topos/Codegen/Passes.h"

#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Pass/PassManager.h"

namespace topos {
#define GEN_PASS_DEF_RELEASEBUFFERSPASS
#include "topos/Codegen/Passes.h.inc"
} // namespace topos

using namespace mlir;

static OpPassManager buildDeallocation() {
  OpPassManager pm(ModuleOp::getOperationName());
  bufferization::buildBufferDeallocationPipeline(pm, {});
  pm.addPass(createConvertBufferizationToMemRefPass());
  return pm;
}

namespace {
struct ReleaseBuffersPass
    : topos::impl::ReleaseBuffersPassBase<ReleaseBuffersPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    buildDeallocation().getDependentDialects(registry);
  }

  void runOnOperation() override {
    // Code that frees its own buffers is left to do so.
    bool allocates = false, frees = false;
    getOperation().walk([&](Operation *op) {
      allocates |= isa<memref::AllocOp>(op);
      frees |= isa<memref::DeallocOp>(op);
    });
    OpPassManager pm = buildDeallocation();
    if (allocates && !frees && failed(runPipeline(pm, getOperation())))
      signalPassFailure();
  }
};
} // namespace
