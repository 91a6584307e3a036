//===- Export.cpp - A model as a library ----------------------------------===//

#include "topos/NN/Export.h"

#include "NN/Training/Weights.h"
#include "Tape/TapeState.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;

Expected<OwningOpRef<ModuleOp>>
topos::toModule(Tape tape, const Module &model,
                ArrayRef<ModelFunction> functions, CallSite site) {
  if (functions.empty())
    return invalidArgument("a model's module needs at least one function");
  std::vector<Weight> weights = WeightList::of(tape, Named{model});
  OwningOpRef<ModuleOp> whole;
  for (const auto &[name, spec] : functions) {
    TapeValue input = tape.input(spec, site);
    if (Training::find(input))
      return invalidArgument("the model is training, so it cannot be exported "
                             "for inference");
    Expected<OwningOpRef<ModuleOp>> part =
        detail::toModule(tape, name, {input}, weights, {model.express(input)});
    if (!part)
      return part;
    if (!whole) {
      whole = std::move(*part);
      continue;
    }
    if (whole->lookupSymbol(name))
      return invalidArgument("two functions have the name '" + name + "'");
    // The others are functions of the tape, so one name means one function.
    for (Operation &op : llvm::make_early_inc_range((*part)->getOps()))
      if (!whole->lookupSymbol(SymbolTable::getSymbolName(&op)))
        op.moveBefore(whole->getBody(), whole->end());
  }
  return std::move(whole);
}

/// Exports each public function of `module`.
static Error exportWith(Expected<OwningOpRef<ModuleOp>> module,
                        const Tape &tape, ArrayRef<Weight> weights,
                        ModelExportOptions options) {
  if (!module)
    return module.takeError();
  options.entries.clear();
  for (func::FuncOp function : (*module)->getOps<func::FuncOp>())
    if (function.isPublic())
      options.entries.push_back({function.getName().str(), {}});

  llvm::StringMap<TapeValue> values;
  for (const Weight &weight : weights)
    if (!values.try_emplace(weight.names.front(), weight.value).second)
      return invalidArgument("two weights have the name '" +
                             weight.names.front() + "'");
  if (options.embedsWeights && !options.getParameter && !weights.empty())
    options.getParameter = [&](StringRef name) {
      return getStorage(tape, values.lookup(name));
    };
  return exportLibrary(**module, options);
}

Error topos::exportModel(const Tape &tape, const Module &model,
                         ArrayRef<ModelFunction> functions,
                         ModelExportOptions options, CallSite site) {
  return exportWith(toModule(tape, model, functions, site), tape,
                    WeightList::of(tape, Named{model}), std::move(options));
}

Error topos::exportStep(const TrainingStep &step, StringRef name,
                        ArrayRef<TensorSpec> batch,
                        ModelExportOptions options) {
  Tape tape = step.getTape();
  return exportWith(step.toModule(name, batch), tape,
                    WeightList::of(tape, step), std::move(options));
}
