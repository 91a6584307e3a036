//===- Models.cpp - Kinds of rule that many ops share ---------------------===//

#include "topos/Autodiff/Models.h"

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
  for (auto [result, tangent] :
       llvm::zip_equal(op->getResults(), copy->getResults())) {
    if (Type type = getCotangentType(result.getType()))
      tangent.setType(type);
    sweep.setTangent(result, tangent);
  }
}

Value topos::dropEncoding(Sweep &sweep, Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.getEncoding())
    return value;
  return sweep.create<tensor::CastOp>(type.dropEncoding(), value);
}

bool topos::canCast(TypeRange from, TypeRange to) {
  return llvm::equal(from, to, [](Type source, Type target) {
    return source == target ||
           tensor::CastOp::areCastCompatible(source, target);
  });
}

SmallVector<Value> topos::castAll(OpBuilder &builder, Location loc,
                                  SmallVector<Value> values, TypeRange types) {
  for (auto [value, type] : llvm::zip_equal(values, types))
    if (value && value.getType() != type)
      value = tensor::CastOp::create(builder, loc, type, value);
  return values;
}

bool topos::usesAny(Operation *root, function_ref<bool(Value)> test) {
  auto check = [&](Operation *op) -> WalkResult {
    return failure(llvm::any_of(op->getOperands(), test));
  };
  return root->walk(check).wasInterrupted();
}
