//===- LaterWrites.cpp - Memory that changes before the reverse sweep -----===//

#include "Support/LaterWrites.h"

#include "Autodiff/Buffers/Buffers.h"
#include "topos/Autodiff/Activity.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace topos;

/// Such a function answers for what it leaves in a buffer for its rule.
static bool callsCustomRule(Operation *op) {
  auto call = dyn_cast<func::CallOp>(op);
  Operation *callee = call ? call.resolveCallable() : nullptr;
  return callee && callee->hasAttr(attr::kCustomVjp);
}

LogicalResult topos::protectFromLaterWrites(Block &block,
                                            const Activity &activity) {
  SmallVector<OpOperand *> uses;
  block.walk([&](Operation *op) {
    if (isa<bufferization::ToTensorOp>(op) ||
        (isa<func::CallOp>(op) && activity.isActive(op)))
      for (OpOperand &use : op->getOpOperands())
        if (isa<BaseMemRefType>(use.get().getType()))
          uses.push_back(&use);
  });
  if (uses.empty())
    return success();

  LaterWrites writes(block.getParentOp());
  for (OpOperand *use : uses) {
    Operation *op = use->getOwner();
    SmallVector<Operation *> writers = writes.find(*use);
    if (isa<bufferization::ToTensorOp>(op)) {
      OpBuilder builder(op);
      if (!writers.empty() && isa<MemRefType>(use->get().getType()))
        use->set(copyBuffer(builder, op->getLoc(), use->get()));
      continue;
    }
    llvm::erase_if(writers, callsCustomRule);
    if (writers.empty())
      continue;
    InFlightDiagnostic error = emitError(op->getLoc())
                               << "cannot differentiate '" << op->getName()
                               << "': its custom rule runs last, when operand "
                               << use->getOperandNumber()
                               << " may have changed; pass a tensor instead";
    error.attachNote(writers.front()->getLoc())
        << "this op may write or free that buffer";
    return error;
  }
  return success();
}
