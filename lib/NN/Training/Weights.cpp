//===- Weights.cpp - A model's parameters and buffers by name -------------===//

#include "NN/Training/Weights.h"

#include "Tape/Slice.h"
#include "Tape/TapeState.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

void WeightList::add(StringRef name, Symbol symbol, Weight::Role role) {
  TapeValue value = tape.resolve(symbol);
  size_t position = weights.size();
  if (value)
    position = positions.try_emplace(value.getIR(), position).first->second;
  if (position == weights.size())
    weights.push_back({{}, value, role});
  enter(name);
  weights[position].names.push_back(llvm::join(path, "."));
  leave();
}

Expected<Tensor> topos::detail::getStorage(const Tape &tape,
                                           const TapeValue &weight) {
  TapeState &state = TapeState::of(tape);
  Expected<Value> source = state.unwrap(weight);
  if (!source)
    return source.takeError();
  if (Tensor tensor = state.sources.lookup(*source))
    return tensor;
  return invalidArgument(
      "a module's weight must be a parameter or an input that has a value");
}

/// The sources with a value that `outputs` need, but for the `given` ones.
static Expected<std::vector<TapeValue>>
findOtherSources(TapeState &state, ArrayRef<TapeValue> given,
                 ArrayRef<Tape::Output> outputs) {
  SmallVector<Value> known, targets;
  if (Error error = state.unwrap(given).moveInto(known))
    return error;
  for (const Tape::Output &output : outputs)
    if (Error error =
            state.unwrap(output.value).moveInto(targets.emplace_back()))
      return error;
  Expected<Slice> slice = Slice::find(targets);
  if (!slice)
    return slice.takeError();
  DenseSet<Value> isKnown(known.begin(), known.end());
  std::vector<TapeValue> others;
  for (Value input : slice->inputs)
    if (!isKnown.contains(input) && state.sources.contains(input))
      others.push_back(state.wrap(input));
  return others;
}

/// Replaces the last arguments of `function` by the values of `sources`.
static Error embed(func::FuncOp function, const Tape &tape,
                   ArrayRef<TapeValue> sources) {
  unsigned first = function.getNumArguments() - sources.size();
  for (unsigned result = 0; result < function.getNumResults(); ++result)
    if (auto over =
            function.getResultAttrOfType<IntegerAttr>(result, attr::kInPlace);
        over && over.getInt() >= first)
      return invalidArgument("the step updates a buffer of another model; "
                             "express that one under `Inference`");
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (auto [argument, source] :
       llvm::zip_equal(function.getArguments().drop_front(first), sources))
    argument.replaceAllUsesWith(
        LeafOp::create(builder, argument.getLoc(),
                       toElementsAttr(cantFail(getStorage(tape, source)),
                                      builder.getContext())));
  BitVector embedded(function.getNumArguments());
  (void)function.eraseArguments(embedded.set(first, embedded.size()));
  return Error::success();
}

Expected<OwningOpRef<ModuleOp>>
topos::detail::toModule(const Tape &tape, StringRef name,
                        std::vector<TapeValue> inputs, ArrayRef<Weight> weights,
                        ArrayRef<Tape::Output> outputs,
                        std::vector<TapeValue> *others) {
  size_t first = inputs.size();
  for (const Weight &weight : weights)
    inputs.push_back(weight.value);
  Expected<std::vector<TapeValue>> rest =
      findOtherSources(TapeState::of(tape), inputs, outputs);
  if (!rest)
    return rest.takeError();
  llvm::append_range(inputs, *rest);
  Expected<OwningOpRef<ModuleOp>> module = tape.toModule(name, inputs, outputs);
  if (!module)
    return module;

  auto function = cast<func::FuncOp>((*module)->getBody()->back());
  if (others)
    llvm::append_range(*others, *rest);
  else if (Error error = embed(function, tape, *rest))
    return error;
  Builder builder(function);
  SmallVector<DictionaryAttr> marks(first, builder.getDictionaryAttr({}));
  for (const Weight &weight : weights) {
    NamedAttrList mark;
    mark.set(weight.role == Weight::Role::State ? attr::kState
                                                : attr::kParameter,
             builder.getStringAttr(weight.names.front()));
    if (weight.role == Weight::Role::Buffer)
      mark.set(attr::kFrozen, builder.getUnitAttr());
    marks.push_back(mark.getDictionary(builder.getContext()));
  }
  marks.resize(function.getNumArguments(), builder.getDictionaryAttr({}));
  function.setAllArgAttrs(marks);
  return module;
}
