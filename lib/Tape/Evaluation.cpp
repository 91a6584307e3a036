//===- Evaluation.cpp - A tape's values and gradient slots ----------------===//
//
// Both are computed by outlining what they need and running that, so the
// tape's own IR never changes, and nothing is stored until all has succeeded.
//
//===----------------------------------------------------------------------===//

#include "Tape/Slice.h"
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

  Expected<std::vector<Tensor>> run(TapeState &state) {
    return state.runner.run(entry, std::move(arguments));
  }

  PreparedEntry entry;
  std::vector<Tensor> arguments;
};
} // namespace

/// Null unless `value` is a source that has a tensor, or has been evaluated.
static Tensor findTensor(const TapeState &state, Value value) {
  return (isa<BlockArgument>(value) ? state.sources : state.evaluated)
      .lookup(value);
}

Expected<Evaluation> Evaluation::prepare(const TapeState &state,
                                         const Slice &slice,
                                         ValueRange results) {
  Evaluation evaluation;
  for (Value input : slice.inputs) {
    Tensor tensor = findTensor(state, input);
    if (!tensor)
      return invalidArgument(state.describe(input) +
                             " has no value; assign it one");
    evaluation.arguments.push_back(std::move(tensor));
  }

  PreparedEntry &entry = evaluation.entry;
  entry = slice.outline(state.recorder, "evaluate", slice.inputs, results);
  if (needsPreparing(entry.function))
    if (Error error = prepareEntry(entry.function).moveInto(entry))
      return error;
  return evaluation;
}

/// Tells for which values of `slice` to keep a tensor. One that is kept cannot
/// fuse, so a large slice has tensors only for those that can be asked about.
static auto chooseKept(const TapeState &state, const Slice &slice) {
  double work = llvm::sum_of(llvm::map_range(slice.ops, estimateWork));
  return [&state, keepsAll = work < kWorthLookingUp](Value value) {
    return keepsAll || state.isNamed(value);
  };
}

Expected<Tensor> Tape::value(const TapeValue &value) {
  Value target;
  if (Error error = state->unwrap(value).moveInto(target))
    return error;
  state->collectGarbage();
  if (Tensor known = findTensor(*state, target))
    return known.clone();

  Expected<Slice> slice = Slice::find(
      target, [&](Value known) { return state->evaluated.contains(known); });
  if (!slice)
    return slice.takeError();
  auto isKept = chooseKept(*state, *slice);
  SmallVector<Value> results = {target};
  for (Operation *op : slice->ops)
    llvm::copy_if(op->getResults(), std::back_inserter(results),
                  [&](Value result) {
                    return result != target &&
                           isa<TensorType>(result.getType()) && isKept(result);
                  });
  Expected<Evaluation> evaluation =
      Evaluation::prepare(*state, *slice, results);
  if (!evaluation)
    return evaluation.takeError();
  Expected<std::vector<Tensor>> tensors = evaluation->run(*state);
  if (!tensors)
    return tensors.takeError();

  for (auto [result, tensor] : llvm::zip_equal(results, *tensors))
    if (isa<TensorType>(result.getType()))
      state->hold(state->evaluated, result, tensor);
  return tensors->front().clone();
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
  state->hold(state->sources, argument, std::move(*copy));
  state->evaluated.clear();
  state->collectGarbage();
  return Error::success();
}

static bool isFloatTensor(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type));
}

/// Sweeps back from `output`; a null `seed` stands for ones.
static Error accumulateGradients(TapeState &state, Value output,
                                 const Tensor &seed) {
  state.collectGarbage();
  Expected<Slice> slice = Slice::find(output);
  if (!slice)
    return slice.takeError();
  auto isKept = chooseKept(state, *slice);
  SmallVector<Value> primals, unnamed;
  for (Value value : slice->getValues())
    if (isFloatTensor(value.getType()))
      (isKept(value) ? primals : unnamed).push_back(value);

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
  size_t outputPosition = llvm::find(primals, output) - primals.begin();
  Expected<SmallVector<Value>> cotangents =
      differentiate(builder.getContext(), [&](Differentiator &sweeps) {
        return sweeps.pullBack(builder, copies[outputPosition], start, copies);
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
  // The loss is asked for next, and would take a forward pass of its own.
  totals.push_back(terminator->getOperand(outputPosition));
  terminator->setOperands(totals);
  Expected<std::vector<Tensor>> tensors = evaluation->run(state);
  if (!tensors)
    return tensors.takeError();
  for (auto [primal, tensor] : llvm::zip_first(reached, *tensors))
    state.hold(state.slots, primal, std::move(tensor));
  if (!isa<BlockArgument>(output))
    state.hold(state.evaluated, output, std::move(tensors->back()));
  state.passedOver.insert_range(unnamed);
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
  if (state->passedOver.contains(*primal))
    return invalidArgument("the value has no slot, as it had no name when a "
                           "large `backward` ran; adopt it before that");
  if (Tensor slot = state->slots.lookup(*primal))
    return slot;
  return std::nullopt;
}

void Tape::zeroGrad() {
  state->slots.clear();
  state->passedOver.clear();
  state->collectGarbage();
}
