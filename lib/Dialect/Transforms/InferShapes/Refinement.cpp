//===- Refinement.cpp - Steps that make types more static -----------------===//

#include "Dialect/Transforms/InferShapes/Refinement.h"

#include "topos/Dialect/Dialect.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace topos;

static Operation *createCast(OpBuilder &builder, Location location, Type type,
                             Value value) {
  if (isa<TensorType>(type))
    return tensor::CastOp::create(builder, location, type, value);
  return UnrealizedConversionCastOp::create(builder, location, type, value);
}

void refinement::refine(Value value, Type type) {
  Type old = value.getType();
  if (old == type)
    return;
  LDBG() << describeLocation(value.getLoc()) << old << " becomes " << type;
  value.setType(type);
  if (value.use_empty())
    return;
  OpBuilder builder(type.getContext());
  builder.setInsertionPointAfterValue(value);
  Operation *cast = createCast(builder, value.getLoc(), old, value);
  value.replaceAllUsesExcept(cast->getResult(0), cast);
}

LogicalResult refinement::refineBy(Value value, Type type) {
  Type refined = meetTypes(value.getType(), type);
  if (!refined)
    return emitError(value.getLoc(), "a value declared as ")
           << value.getType() << " turns out to be " << type;
  refine(value, refined);
  return success();
}

/// Whether `op` is a cast that only forgets something about a shape.
static bool isWidening(Operation *op) {
  if (!isa_and_present<tensor::CastOp, UnrealizedConversionCastOp>(op) ||
      op->getNumOperands() != 1 || op->getNumResults() != 1)
    return false;
  Type source = op->getOperand(0).getType();
  return meetTypes(source, op->getResult(0).getType()) == source;
}

void refinement::absorbCasts(MutableArrayRef<OpOperand> operands) {
  for (OpOperand &operand : operands) {
    while (isWidening(operand.get().getDefiningOp())) {
      Operation *cast = operand.get().getDefiningOp();
      operand.set(cast->getOperand(0));
      if (cast->use_empty())
        cast->erase();
    }
  }
}

void refinement::eraseUnusedCasts(Operation *root) {
  root->walk([](Operation *op) {
    if (op->use_empty() && isWidening(op))
      op->erase();
  });
}

LogicalResult refinement::castOperand(OpOperand &operand, Type type) {
  absorbCasts(operand);
  Operation *op = operand.getOwner();
  Type actual = operand.get().getType();
  if (actual == type)
    return success();
  if (!meetTypes(actual, type))
    return op->emitOpError("operand ") << operand.getOperandNumber() << " is "
                                       << actual << ", but should be " << type;
  OpBuilder builder(op);
  operand.set(
      createCast(builder, op->getLoc(), type, operand.get())->getResult(0));
  return success();
}

Type refinement::joinTypes(Type lhs, Type rhs, Type bound) {
  if (lhs == rhs)
    return lhs;
  auto left = dyn_cast<RankedTensorType>(lhs);
  auto right = dyn_cast<RankedTensorType>(rhs);
  if (!left || !right || left.getRank() != right.getRank())
    return bound;
  SmallVector<int64_t> shape(left.getShape());
  for (auto [extent, other] : llvm::zip_equal(shape, right.getShape()))
    if (extent != other)
      extent = ShapedType::kDynamic;
  return left.clone(shape);
}
