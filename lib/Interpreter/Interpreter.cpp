//===- Interpreter.cpp - From host tensors to the machine, and back -------===//

#include "topos/Interpreter/Interpreter.h"

#include "Interpreter/Machine.h"
#include "Interpreter/NaNs.h"
#include "topos/Dialect/Ops.h"

#include "mlir/Support/DebugStringHelper.h"
#include "mlir/Transforms/RegionUtils.h"

#include <cstring>
#include <optional>
#include <utility>

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

using Tensors = std::vector<Tensor>;

/// Checks that `values` are one tensor of each of `types`.
static Error checkValues(Operation *op, StringRef noun, TypeRange types,
                         ArrayRef<Tensor> values) {
  if (types.size() != values.size())
    return failAt(op, "takes " + Twine(types.size()) + " " + noun +
                          "s, but got " + Twine(values.size()));
  for (auto [index, type, value] : llvm::enumerate(types, values)) {
    std::optional<TensorSpec> spec = getHostSpec(type);
    if (auto unranked = dyn_cast<UnrankedTensorType>(type); unranked && value)
      spec = getHostSpec(unranked.clone(value.getShape()));
    if (!value || !spec || !spec->accepts(value.getSpec()))
      return failAt(op, noun + " " + Twine(index) + " is " + debugString(type) +
                            ", but got " +
                            (value ? value.getSpec().str() : "none"));
  }
  return Error::success();
}

static Expected<Tensors> toTensors(Operation *op, TypeRange types,
                                   Results results) {
  if (!results)
    return results.takeError();
  Tensors tensors;
  for (auto [type, result] : llvm::zip_equal(types, *results))
    if (Error error =
            result.takeTensor(op, type).moveInto(tensors.emplace_back()))
      return error;
  return tensors;
}

Expected<Tensors> topos::evaluate(Operation *op, ArrayRef<Tensor> operands) {
  if (Error error = checkValues(op, "operand", op->getOperandTypes(), operands))
    return error;
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  if (!captured.empty())
    return failAt(op, "uses a value that was not given");

  // One value may be several operands, and be given a tensor for each.
  Machine machine;
  Step step = machine.prepare(op);
  Data given(operands.size());
  for (auto [position, type] : llvm::enumerate(op->getOperandTypes())) {
    given[position] = Datum::fromTensor(operands[position], type);
    step.operands[position] = &given[position];
  }
  if (Error error = machine.run(step))
    return error;
  return toTensors(op, op->getResultTypes(),
                   Data(llvm::make_pointee_range(step.results)));
}

static Data toData(TypeRange types, ArrayRef<Tensor> tensors) {
  Data data;
  for (auto [type, tensor] : llvm::zip_equal(types, tensors))
    data.push_back(Datum::fromTensor(tensor, type));
  return data;
}

Results interpreter::callNative(Machine &machine, func::FuncOp declaration,
                                ArrayRef<Datum> arguments) {
  TypeRange types = declaration.getArgumentTypes();
  Tensors before, after;
  for (Tensors *copies : {&before, &after})
    if (Error error =
            toTensors(declaration, types, Data(arguments)).moveInto(*copies))
      return error;
  Expected<Tensors> results = machine.native(declaration, after);
  if (!results)
    return results.takeError();
  // A copy that was only read must not undo a write to an alias of it.
  for (auto [type, argument, old, now] :
       llvm::zip_equal(types, arguments, before, after))
    if (isa<BaseMemRefType>(type) &&
        std::memcmp(old.getData(), now.getData(), now.getByteSize()) != 0)
      argument.getArray().copyFrom(Datum::fromTensor(now, type).getArray());
  return toData(declaration.getResultTypes(), *results);
}

static Expected<Tensors> callOnTensors(func::FuncOp function,
                                       ArrayRef<Tensor> arguments,
                                       Observations *observations,
                                       const NativeCaller &native) {
  if (Error error = checkValues(function, "argument",
                                function.getArgumentTypes(), arguments))
    return error;
  Machine machine(observations);
  machine.native = native;
  Data data = toData(function.getArgumentTypes(), arguments);
  bool tracesNaNs = observations && observations->tracesNaNs;
  if (tracesNaNs)
    for (auto [datum, argument] : llvm::zip(data, function.getArguments()))
      markNaNs(datum, argument);
  Results results = call(machine, function, std::move(data));
  if (tracesNaNs && results)
    for (const Datum &result : llvm::reverse(*results))
      if (Value origin = getOriginOfNaN(result))
        observations->originOfNaN = origin;
  return toTensors(function, function.getResultTypes(), std::move(results));
}

Expected<Tensors> topos::interpret(func::FuncOp function,
                                   ArrayRef<Tensor> arguments,
                                   Observations *observations,
                                   const NativeCaller &native) {
  Expected<Tensors> results =
      callOnTensors(function, arguments, observations, native);
  if (!results)
    return results;

  // No argument is overwritten until every result has storage of its own.
  SmallVector<std::pair<Tensor *, const Tensor *>> overwrites;
  for (auto [index, result] : llvm::enumerate(*results)) {
    if (!result.isUnique())
      if (Error error = result.clone().moveInto(result))
        return error;
    auto position =
        function.getResultAttrOfType<IntegerAttr>(index, attr::kInPlace);
    if (!position)
      continue;
    const Tensor &argument = arguments[position.getInt()];
    if (argument.getSpec() != result.getSpec())
      return failAt(function, "cannot write " + result.getSpec().str() +
                                  " over " + argument.getSpec().str());
    overwrites.emplace_back(&result, &argument);
  }
  for (auto [result, argument] : overwrites) {
    std::memcpy(argument->getData(), result->getData(), result->getByteSize());
    *result = *argument;
  }
  return results;
}
