//===- Interfaces.cpp - What differentiation asks of IR -------------------===//

#include "topos/Autodiff/Interfaces.h"

#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;

#include "topos/Autodiff/OpInterfaces.cpp.inc"
#include "topos/Autodiff/TypeInterfaces.cpp.inc"

Type topos::getCotangentType(Type type) {
  if (auto foreign = dyn_cast<DifferentiableTypeInterface>(type))
    return foreign.getCotangentType();
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return isa<FloatType>(tensor.getElementType())
               ? RankedTensorType::get(tensor.getShape(),
                                       tensor.getElementType())
               : Type();
  if (auto vector = dyn_cast<VectorType>(type))
    return isa<FloatType>(vector.getElementType()) ? type : Type();
  return isa<FloatType>(type) ? type : Type();
}
