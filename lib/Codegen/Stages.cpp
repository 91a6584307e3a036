//===- Stages.cpp - The code generator's passes, in order -----------------===//

#include "Codegen/PassDetail.h"

#include "Codegen/IR/KernelOps.h"
#include "topos/Simplify/Passes.h"

#include "mlir/Dialect/Affine/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferViewFlowOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/ControlFlow/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/ControlFlow/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/Transforms/AllInterfaces.h"
#include "mlir/Dialect/MemRef/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/Transforms/AllocationOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/Transforms/BufferViewFlowOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/Vector/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Vector/Transforms/SubsetOpInterfaceImpl.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace {
/// Upstream does not call this op a view, so no analysis of aliases would keep
/// its buffer alive.
struct TransposedView
    : ViewLikeOpInterface::ExternalModel<TransposedView, memref::TransposeOp> {
  Value getViewSource(Operation *op) const { return op->getOperand(0); }
};
} // namespace

void topos::registerCodegenDialects(DialectRegistry &registry) {
  registry
      .insert<affine::AffineDialect, amx::AMXDialect, arith::ArithDialect,
              bufferization::BufferizationDialect, cf::ControlFlowDialect,
              func::FuncDialect, kernel::KernelDialect, linalg::LinalgDialect,
              math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
              tensor::TensorDialect, vector::VectorDialect>();
  affine::registerValueBoundsOpInterfaceExternalModels(registry);
  arith::registerBufferDeallocationOpInterfaceExternalModels(registry);
  arith::registerBufferizableOpInterfaceExternalModels(registry);
  arith::registerBufferViewFlowOpInterfaceExternalModels(registry);
  arith::registerValueBoundsOpInterfaceExternalModels(registry);
  bufferization::func_ext::registerBufferizableOpInterfaceExternalModels(
      registry);
  cf::registerBufferDeallocationOpInterfaceExternalModels(registry);
  cf::registerBufferizableOpInterfaceExternalModels(registry);
  kernel::registerBufferizationModels(registry);
  linalg::registerAllDialectInterfaceImplementations(registry);
  memref::registerAllocationOpInterfaceExternalModels(registry);
  memref::registerBufferViewFlowOpInterfaceExternalModels(registry);
  memref::registerValueBoundsOpInterfaceExternalModels(registry);
  registry.addExtension(+[](MLIRContext *context, memref::MemRefDialect *) {
    memref::TransposeOp::attachInterface<TransposedView>(*context);
  });
  scf::registerBufferDeallocationOpInterfaceExternalModels(registry);
  scf::registerBufferizableOpInterfaceExternalModels(registry);
  scf::registerValueBoundsOpInterfaceExternalModels(registry);
  tensor::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  tensor::registerSubsetOpInterfaceExternalModels(registry);
  tensor::registerValueBoundsOpInterfaceExternalModels(registry);
  vector::registerBufferizableOpInterfaceExternalModels(registry);
  vector::registerSubsetOpInterfaceExternalModels(registry);
}

void topos::addCodegenPasses(OpPassManager &pm, const CodegenOptions &options,
                             Stage last) {
  OpPassManager &onTensors = pm.nest<func::FuncOp>();
  onTensors.addPass(createDecomposePass());
  onTensors.addPass(createNormalizePass());
  onTensors.addPass(createFusePass());
  onTensors.addPass(createJoinSlicesPass());
  onTensors.addPass(createJoinSumsPass({options.numerics}));
  onTensors.addPass(createChooseLayoutsPass());
  onTensors.addPass(createRecomputePass({options.cpu, options.triple}));
  if (last == Stage::Fusion)
    return;

  onTensors.addPass(
      createStripMinePass({options.numerics, options.cpu, options.triple}));
  onTensors.addPass(
      createPairProductsPass({options.numerics, options.cpu, options.triple}));
  onTensors.addPass(createHoistUpdatesPass());
  onTensors.addPass(createMergeNestsPass());
  onTensors.addPass(createSinkSumsPass({options.numerics}));
  onTensors.addPass(
      createBlockNestsPass({options.numerics, options.cpu, options.triple}));
  onTensors.addPass(createTrimFillsPass({options.cpu, options.triple}));
  onTensors.addPass(createSplitReductionsPass({options.numerics}));
  onTensors.addPass(createCopyFactorsPass({options.cpu, options.triple}));
  onTensors.addPass(
      createHoistPackingPass({options.numerics, options.cpu, options.triple}));
  onTensors.addPass(
      createGroupPass({options.cpu, options.triple, options.cores}));

  pm.addPass(createAssignBuffersPass({options.interruptible}));
  pm.addNestedPass<func::FuncOp>(createLowerVectorsPass());
  pm.addNestedPass<func::FuncOp>(createSimplifyPass());
  pm.addNestedPass<func::FuncOp>(createPlanWorkspacePass());

  if (options.interruptible)
    pm.addPass(createInsertPollsPass());
  // This comes last, since a schedule suits only the nest as it stands.
  pm.addNestedPass<func::FuncOp>(createSchedulePass(
      {options.numerics, options.cpu, options.triple, options.cores}));
  if (last == Stage::Schedule)
    return;

  pm.addPass(createEmitKernelsPass());
  pm.addPass(createReleaseBuffersPass());
  pm.addNestedPass<func::FuncOp>(createMergeEqualOpsPass());
  if (last == Stage::Affine)
    return;

  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(createLowerAddressesPass());
  functions.addPass(createMergeEqualOpsPass());
  functions.addPass(createLowerLoopsPass());
  functions.addPass(createWeighLoopsPass());
  functions.addPass(createDeferGuardsPass());

  pm.addPass(createBindRuntimePass({options.profile}));
  pm.addPass(
      createLowerMathPass({options.numerics, options.cpu, options.triple}));
  pm.addPass(createConvertToLLVMPass());
}
