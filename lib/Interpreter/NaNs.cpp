//===- NaNs.cpp - Follows each NaN back to the op that made it ------------===//

#include "Interpreter/NaNs.h"

#include "topos/Dialect/Ops.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

/// Gives each NaN in `datum` the origin that `find` has for its position.
static void mark(Datum &datum, Type type, function_ref<Value(int64_t)> find) {
  datum.originsOfNaNs = nullptr;
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  if (!isa<TensorType>(type) || !element)
    return;
  const Array &array = datum.getArray();
  std::vector<Value> origins;
  for (int64_t position : llvm::seq(array.getNumElements())) {
    if (APFloat(element.getFloatSemantics(), array.load(position)).isNaN()) {
      origins.resize(array.getNumElements());
      origins[position] = find(position);
    }
  }
  if (!origins.empty())
    datum.originsOfNaNs =
        std::make_shared<std::vector<Value>>(std::move(origins));
}

void interpreter::markNaNs(Datum &datum, Value argument) {
  mark(datum, argument.getType(), [&](int64_t) { return argument; });
}

Value interpreter::getOriginOfNaN(const Datum &datum) {
  if (!datum.originsOfNaNs)
    return nullptr;
  return *llvm::find_if(*datum.originsOfNaNs,
                        [](Value origin) { return origin != nullptr; });
}

void interpreter::traceNaNs(Operation *op, ArrayRef<Datum> operands,
                            MutableArrayRef<Datum> results) {
  // These only hand on what the ops within have marked.
  if (isa<CallOpInterface, RegionBranchOpInterface>(op))
    return;
  bool keepsPositions = op->hasTrait<trait::Elementwise>() ||
                        op->hasTrait<OpTrait::Elementwise>() ||
                        isa<ReshapeOp>(op);
  // A NaN in a mask only chooses.
  operands = operands.drop_front(isa<WhereOp>(op));
  auto firsts = llvm::map_to_vector(operands, getOriginOfNaN);
  for (OpResult result : op->getResults()) {
    auto find = [&](int64_t position) -> Value {
      for (auto [operand, first] : llvm::zip_equal(operands, firsts))
        if (Value origin = first && keepsPositions
                               ? (*operand.originsOfNaNs)[position]
                               : first)
          return origin;
      return result;
    };
    mark(results[result.getResultNumber()], result.getType(), find);
  }
}
