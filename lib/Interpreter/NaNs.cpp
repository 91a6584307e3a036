//===- NaNs.cpp - Follows each NaN back to the op that made it ------------===//

#include "Interpreter/NaNs.h"

#include "topos/Dialect/Ops.h"

#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

static bool isNaN(const Array &array, int64_t position) {
  auto type = dyn_cast<FloatType>(array.elementType);
  return type &&
         APFloat(type.getFloatSemantics(), array.load(position)).isNaN();
}

static std::optional<int64_t> findNaN(const Datum &datum, Type type) {
  if (!isa<TensorType>(type) || !datum.getArray().elementType.isFloat())
    return std::nullopt;
  for (int64_t position : llvm::seq(datum.getArray().getNumElements()))
    if (isNaN(datum.getArray(), position))
      return position;
  return std::nullopt;
}

void interpreter::markNaN(Datum &datum, Value origin) {
  datum.originOfNaN = findNaN(datum, origin.getType()) ? origin : Value();
}

void interpreter::traceNaNs(Operation *op, ArrayRef<Datum> operands,
                            MutableArrayRef<Datum> results) {
  // These only hand on what the ops within have marked.
  if (isa<CallOpInterface, RegionBranchOpInterface>(op))
    return;
  bool isElementwise = op->hasTrait<trait::Elementwise>() ||
                       op->hasTrait<OpTrait::Elementwise>();
  for (auto [value, result] : llvm::zip_equal(op->getResults(), results)) {
    std::optional<int64_t> position = findNaN(result, value.getType());
    result.originOfNaN = position ? Value(value) : Value();
    // A NaN in a mask only chooses.
    for (const Datum &operand : operands.drop_front(isa<WhereOp>(op))) {
      if (position && operand.originOfNaN &&
          (!isElementwise || isNaN(operand.getArray(), *position))) {
        result.originOfNaN = operand.originOfNaN;
        break;
      }
    }
  }
}
