//===- Evaluation.cpp - A tape's values and gradient slots ----------------===//
//
// Both are computed by outlining what they need and interpreting that, so the
// tape's own IR never changes, and nothing is stored until all has succeeded.
//
//===----------------------------------------------------------------------===//

#include "Source/Entry.h"
#include "Tape/TapeState.h"
#include "topos/Interpreter/Interpreter.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

namespace {
/// A slice as a function without requests, and the tensors to call it with.
struct Evaluation {
  static Expected<Evaluation> prepare(const TapeState &state,
                                      const Slice &slice, ValueRange results);

  Value addArgument(Type type, const Tensor &tensor) {
    arguments.push_back(tensor);
    return entry.function.front().addArgument(type, entry.function.getLoc());
  }

  Operation *getReturn() { return entry.function.front().getTerminator(); }

  Expected<std::vector<Tensor>> run() {
    func::FuncOp function = entry.function;
    function.setType(FunctionType::get(function.getContext(),
                                       function.front().getArgumentTypes(),
                                       getReturn()->getOperandTypes()));
    return interpret(function, arguments);
  }

  PreparedEntry entry;
  std::vector<Tensor> arguments;
};
} // namespace

Expected<Evaluation> Evaluation::prepare(const TapeState &state,
                                         const Slice &slice,
                                         ValueRange results) {
  Evaluation evaluation;
  for (Value input : slice.inputs) {
    Tensor tensor =
        (isa<BlockArgument>(input) ? state.sources : state.evaluated)
            .lookup(input);
    if (!tensor)
      return invalidArgument(state.describe(input) +
                             " has no value; assign it one");
    evaluation.arguments.push_back(std::move(tensor));
  }

  OwningOpRef<ModuleOp> module =
      slice.outline(state.recorder, "evaluate", slice.inputs, results);
  auto function = cast<func::FuncOp>(module->getBody()->back());
  // Only a function that refers to others can hold a request.
  if (llvm::hasSingleElement(*module->getBody()))
    evaluation.entry = {std::move(module), function};
  else if (Error error = prepareEntry(function).moveInto(evaluation.entry))
    return error;
  return evaluation;
}

/// The results of the slice's ops whose type `isWanted`.
static SmallVector<Value> getResults(const Slice &slice,
                                     function_ref<bool(Type)> isWanted) {
  SmallVector<Value> results;
  for (Operation *op : slice.ops)
    for (Value result : op->getResults())
      if (isWanted(result.getType()))
        results.push_back(result);
  return results;
}

Expected<Tensor> Tape::value(const TapeValue &value) {
  Value target;
  if (Error error = state->unwrap(value).moveInto(target))
    return error;

  Expected<Slice> slice = Slice::find(
      target, [&](Value known) { return state->evaluated.contains(known); });
  if (!slice)
    return slice.takeError();
  SmallVector<Value> results = getResults(*slice, llvm::IsaPred<TensorType>);
  results.push_back(target);
  Expected<Evaluation> evaluation =
      Evaluation::prepare(*state, *slice, results);
  if (!evaluation)
    return evaluation.takeError();
  Expected<std::vector<Tensor>> tensors = evaluation->run();
  if (!tensors)
    return tensors.takeError();

  for (auto [result, tensor] : llvm::zip(llvm::drop_end(results), *tensors))
    state->evaluated[result] = tensor;
  return tensors->back();
}

Error Tape::assign(const TapeValue &source, const Tensor &tensor) {
  Value argument;
  if (Error error = state->unwrap(source).moveInto(argument))
    return error;
  if (!isa<BlockArgument>(argument))
    return invalidArgument("only a parameter or an input can be assigned");
  if (Error error = checkTensor(tensor, argument.getType(),
                                "the value of " + state->describe(argument)))
    return error;
  Expected<Tensor> copy = tensor.clone();
  if (!copy)
    return copy.takeError();
  state->sources[argument] = std::move(*copy);
  state->evaluated.clear();
  return Error::success();
}

static bool isFloatTensor(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type));
}

/// Sweeps back from `output`; a null `seed` stands for ones.
static Error accumulateGradients(TapeState &state, Value output,
                                 const Tensor &seed) {
  Expected<Slice> slice = Slice::find(output);
  if (!slice)
    return slice.takeError();
  SmallVector<Value> primals = getResults(*slice, isFloatTensor);
  llvm::copy_if(slice->inputs, std::back_inserter(primals),
                [](Value input) { return isFloatTensor(input.getType()); });

  // Returning the primals keeps track of them while requests and calls go away.
  Expected<Evaluation> evaluation = Evaluation::prepare(state, *slice, primals);
  if (!evaluation)
    return evaluation.takeError();
  Operation *terminator = evaluation->getReturn();
  OpBuilder builder(terminator);
  Value start =
      seed ? evaluation->addArgument(output.getType(), seed)
           : LeafOp::create(
                 builder, output.getLoc(),
                 cast<ElementsAttr>(builder.getOneAttr(output.getType())));
  SmallVector<Value> copies(terminator->getOperands());
  Value outputCopy = copies[llvm::find(primals, output) - primals.begin()];
  Expected<SmallVector<Value>> cotangents =
      differentiate(builder.getContext(), [&](Differentiator &sweeps) {
        return sweeps.pullBack(builder, outputCopy, start, copies);
      });
  if (!cotangents)
    return cotangents.takeError();

  SmallVector<Value> reached, totals;
  for (auto [primal, cotangent] : llvm::zip_equal(primals, *cotangents)) {
    if (!cotangent)
      continue;
    if (Tensor held = state.slots.lookup(primal))
      cotangent = AddOp::create(builder, primal.getLoc(),
                                evaluation->addArgument(primal.getType(), held),
                                cotangent);
    reached.push_back(primal);
    totals.push_back(cotangent);
  }
  terminator->setOperands(totals);
  Expected<std::vector<Tensor>> tensors = evaluation->run();
  if (!tensors)
    return tensors.takeError();
  for (auto [primal, tensor] : llvm::zip_equal(reached, *tensors))
    state.slots[primal] = std::move(tensor);
  return Error::success();
}

Error Tape::backward(const TapeValue &output) {
  Value seeded;
  if (Error error = state->unwrap(output).moveInto(seeded))
    return error;
  if (Error error = checkScalarOutput(seeded))
    return error;
  return accumulateGradients(*state, seeded, Tensor());
}

Error Tape::backward(const TapeValue &output, const Tensor &seed) {
  Value seeded;
  if (Error error = state->unwrap(output).moveInto(seeded))
    return error;
  if (!isFloatTensor(seeded.getType()))
    return invalidArgument("only floating values have gradients");
  if (Error error = checkTensor(seed, seeded.getType(), "the seed"))
    return error;
  return accumulateGradients(*state, seeded, seed);
}

Expected<std::optional<Tensor>> Tape::grad(const TapeValue &value) const {
  Expected<Value> primal = state->unwrap(value);
  if (!primal)
    return primal.takeError();
  if (Tensor slot = state->slots.lookup(*primal))
    return slot;
  return std::nullopt;
}

void Tape::zeroGrad() { state->slots.clear(); }
