//===- LaunchBufferization.cpp - Gives a kernel's operands buffers --------===//

#include "Codegen/Buffers/Destinations.h"
#include "Codegen/IR/KernelOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace topos::kernel;

/// Copies a strided `buffer` into a row-major one, as nests assume.
static Value makeContiguous(OpBuilder &builder, Location loc, Value buffer) {
  return cast<MemRefType>(buffer.getType()).getLayout().isIdentity()
             ? buffer
             : cloneBuffer(builder, loc, buffer);
}

namespace {
struct LaunchModel
    : DstBufferizableOpInterfaceExternalModel<LaunchModel, LaunchOp> {
  bool bufferizesToElementwiseAccess(Operation *op, const AnalysisState &,
                                     ArrayRef<OpOperand *> operands) const {
    auto launch = cast<LaunchOp>(op);
    return operands.size() == 2 && !launch.isDpsInit(operands[0]) &&
           launch.isDpsInit(operands[1]) &&
           launch.mayOverwrite(*operands[0], *operands[1]);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto launch = cast<LaunchOp>(op);
    Location loc = op->getLoc();
    SmallVector<Value> inputs, outputs, results;
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (isa<TensorType>(value.getType())) {
        FailureOr<Value> buffer = getBuffer(rewriter, value, options, state);
        if (failed(buffer))
          return failure();
        if (launch.isDpsInit(&operand))
          results.push_back(*buffer);
        value = makeContiguous(rewriter, loc, *buffer);
      }
      (launch.isDpsInit(&operand) ? outputs : inputs).push_back(value);
    }
    auto bufferized =
        LaunchOp::create(rewriter, loc, TypeRange(), inputs, outputs,
                         launch.getBlocks(), launch.getScaled());
    bufferized.getRegion().takeBody(launch.getRegion());
    for (auto [output, result] : llvm::zip_equal(outputs, results))
      if (output != result)
        memref::CopyOp::create(rewriter, loc, output, result);
    replaceOpWithBufferizedValues(rewriter, op, results);
    return success();
  }
};
} // namespace

void topos::kernel::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, KernelDialect *) {
    LaunchOp::attachInterface<LaunchModel>(*context);
  });
}
