//===- Interfaces.cpp - What differentiation asks of IR -------------------===//

#include "topos/Autodiff/Interfaces.h"

#include "topos/Autodiff/Arithmetic.h"

using namespace mlir;

#include "topos/Autodiff/OpInterfaces.cpp.inc"
#include "topos/Autodiff/TypeInterfaces.cpp.inc"

Type topos::getCotangentType(Type type) {
  if (auto foreign = dyn_cast<DifferentiableTypeInterface>(type))
    return foreign.getCotangentType();
  if (!getRealType(type) || isa<UnrankedTensorType>(type))
    return {};
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.dropEncoding();
  return type;
}

SmallVector<Value> topos::getFloating(ValueRange values) {
  return llvm::filter_to_vector(
      values, [](Value value) { return !!getCotangentType(value.getType()); });
}
