//===- Tape.cpp - Recording on a tape, and compiling it -------------------===//

#include "topos/Tape/Tape.h"

#include "Tape/Slice.h"
#include "Tape/TapeState.h"
#include "topos/Tape/Express.h"

#include "llvm/ADT/DenseSet.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

Tape::Tape(MLIRContext *context)
    : state(std::make_shared<TapeState>(context)) {}

TapeValue Tape::leaf(const Tensor &tensor, CallSite site) {
  return state->recordConstant(tensor, site);
}

TapeValue Tape::parameter(StringRef name, const Tensor &initial,
                          CallSite site) {
  if (Error error = state->checkParameterName(name))
    return state->refuse(toString(std::move(error)), site);
  TapeValue source = input(initial, site);
  if (source)
    state->parameterNames[state->pin(source)] =
        state->takenNames.insert(name).first->getKey();
  return source;
}

TapeValue Tape::input(const Tensor &initial, CallSite site) {
  return state->recordAt(site, [&](Location location) -> Expected<Value> {
    if (!initial)
      return invalidArgument("the tensor is null");
    Expected<Tensor> copy = initial.clone();
    if (!copy)
      return copy.takeError();
    Expected<Value> source = state->addSource(initial.getSpec(), location);
    if (source)
      state->hold(state->sources, *source, std::move(*copy));
    return source;
  });
}

TapeValue Tape::input(const TensorSpec &spec, CallSite site) {
  return state->recordAt(site, [&](Location location) {
    return state->addSource(spec, location);
  });
}

TapeValue Tape::apply(StringRef op, ArrayRef<TapeOperand> operands,
                      ArrayRef<TapeAttribute> attributes, CallSite site) {
  return state->apply(op, operands, attributes, site);
}

TapeValue Tape::resolve(Symbol symbol) const { return state->resolve(symbol); }

Recorder &Tape::getRecorder() const {
  state->isShared = true;
  return state->recorder;
}

TapeValue Tape::adopt(Value value) const {
  if (value && value.getParentBlock() == &state->recorder.getBlock())
    return state->wrap(state->pin(state->wrap(value)));
  return TapeValue(llvm::make_error<TapeError>(
      TapeError::Kind::UnknownNode, "the IR value is not on this tape"));
}

Expected<std::vector<TapeValue>> Tape::replay(func::FuncOp function,
                                              ArrayRef<TapeValue> arguments) {
  if (Error error = state->unwrap(arguments).takeError())
    return error;
  if (!function.getBody().hasOneBlock() || function.front().empty() ||
      !isa<func::ReturnOp>(function.front().back()))
    return invalidArgument("'" + function.getName() +
                           "' must be one block that ends in a return");
  Block &body = function.front();
  if (body.getNumArguments() != arguments.size())
    return invalidArgument("'" + function.getName() + "' takes " +
                           Twine(body.getNumArguments()) + " arguments, not " +
                           Twine(arguments.size()));

  DenseMap<Value, TapeValue> replayed;
  for (auto [from, to] : llvm::zip_equal(body.getArguments(), arguments))
    replayed[from] = to;
  std::vector<TapeValue> operands;
  Error error = state->recordAtomically([&]() -> Error {
    for (Operation &op : body) {
      if (Error error = checkOperands(&op))
        return error;
      operands.clear();
      for (Value operand : op.getOperands())
        operands.push_back(replayed.lookup(operand));
      if (&op == &body.back())
        break;
      TapeValue result = express(&op, *this, operands);
      if (!result)
        return result.check();
      replayed[op.getResult(0)] = result;
    }
    return Error::success();
  });
  if (error)
    return error;
  return operands;
}

/// Marks the results of `function` that are written over its arguments, whose
/// positions are `positions`.
static Error markInPlace(func::FuncOp function, const TapeState &state,
                         const DenseMap<Value, unsigned> &positions,
                         ArrayRef<Tape::Output> outputs) {
  Builder builder(function);
  SmallVector<DictionaryAttr> marks(outputs.size(),
                                    builder.getDictionaryAttr({}));
  DenseSet<Value> overwritten;
  for (auto [index, output] : llvm::enumerate(outputs)) {
    if (!output.over)
      continue;
    Expected<Value> over = state.unwrap(*output.over);
    if (!over)
      return over.takeError();
    if (!positions.contains(*over) || !overwritten.insert(*over).second)
      return invalidArgument("output " + Twine(index) +
                             " must be written over an argument of its own");
    if (over->getType() != function.getResultTypes()[index])
      return invalidArgument(
          "output " + Twine(index) + " is " + output.value.getSpec().str() +
          ", so it cannot be written over " + output.over->getSpec().str());
    marks[index] = builder.getDictionaryAttr(NamedAttribute(
        attr::kInPlace, builder.getI64IntegerAttr(positions.at(*over))));
  }
  function.setAllResultAttrs(marks);
  return Error::success();
}

static void markParameters(func::FuncOp function, const TapeState &state,
                           ValueRange arguments) {
  Builder builder(function);
  function.setAllArgAttrs(llvm::map_to_vector(arguments, [&](Value argument) {
    NamedAttrList marks;
    if (StringRef name = state.parameterNames.lookup(argument); !name.empty())
      marks.set(attr::kParameter, builder.getStringAttr(name));
    return marks.getDictionary(builder.getContext());
  }));
}

Expected<OwningOpRef<ModuleOp>> Tape::toModule(StringRef name,
                                               ArrayRef<TapeValue> arguments,
                                               ArrayRef<Output> outputs) const {
  SmallVector<Value> inputs;
  if (Error error = state->unwrap(arguments).moveInto(inputs))
    return error;
  DenseMap<Value, unsigned> positions;
  for (Value input : inputs)
    if (!positions.try_emplace(input, positions.size()).second)
      return invalidArgument("argument " + Twine(positions.size()) +
                             " repeats an earlier one");
  SmallVector<Value> results;
  for (const Output &output : outputs)
    if (Error error =
            state->unwrap(output.value).moveInto(results.emplace_back()))
      return error;

  Expected<Slice> slice = Slice::find(
      results, [&](Value value) { return positions.contains(value); });
  if (!slice)
    return slice.takeError();
  for (Value input : slice->inputs)
    if (!positions.contains(input))
      return invalidArgument("the outputs need " + state->describe(input) +
                             ", which is not among the arguments");

  auto [module, function] =
      slice->outline(state->recorder, name, inputs, results);
  for (LeafOp leaf : function.getOps<LeafOp>())
    leaf.setValueAttr(detachFromTape(leaf.getValue()));
  markParameters(function, *state, inputs);
  if (Error error = markInPlace(function, *state, positions, outputs))
    return error;
  return std::move(module);
}

Expected<CompiledFunction> Tape::compile(ArrayRef<TapeValue> arguments,
                                         ArrayRef<Output> outputs,
                                         const CodegenOptions &options) const {
  Expected<OwningOpRef<ModuleOp>> module = toModule("main", arguments, outputs);
  if (!module)
    return module.takeError();
  CompileOptions compileOptions;
  static_cast<CodegenOptions &>(compileOptions) = options;
  return CompiledFunction::compile(**module, compileOptions);
}
