//===- Weights.cpp - A model's parameters and buffers by name -------------===//

#include "NN/Training/Weights.h"

#include "Tape/TapeState.h"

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

Expected<OwningOpRef<ModuleOp>>
topos::detail::toModule(const Tape &tape, StringRef name,
                        std::vector<TapeValue> inputs, ArrayRef<Weight> weights,
                        ArrayRef<Tape::Output> outputs) {
  size_t first = inputs.size();
  for (const Weight &weight : weights)
    inputs.push_back(weight.value);
  Expected<OwningOpRef<ModuleOp>> module = tape.toModule(name, inputs, outputs);
  if (!module)
    return module;

  auto function = cast<func::FuncOp>((*module)->getBody()->back());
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
  function.setAllArgAttrs(marks);
  return module;
}
