//===- Models.cpp - Kinds of rule that many ops share ---------------------===//

#include "Models.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace topos;

void topos::pushThroughLinearOp(Operation *op, ForwardSweep &sweep) {
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return getCotangentType(operand.getType())
                   ? sweep.getTangentOrZero(operand)
                   : operand;
      });
  Operation *copy = sweep.getBuilder().clone(*op);
  copy->setOperands(operands);
  Value tangent = copy->getResult(0);
  tangent.setType(getCotangentType(tangent.getType()));
  sweep.setTangent(op->getResult(0), tangent);
}

Value topos::dropEncoding(Sweep &sweep, Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.getEncoding())
    return value;
  return tensor::CastOp::create(sweep.getBuilder(), sweep.getLoc(),
                                type.dropEncoding(), value);
}

Operation *topos::findMemoryAccess(Operation *root) {
  Operation *access = nullptr;
  root->walk([&](Operation *op) {
    if (llvm::none_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>))
      return WalkResult::advance();
    access = op;
    return WalkResult::interrupt();
  });
  return access;
}
