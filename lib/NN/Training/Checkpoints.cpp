//===- Checkpoints.cpp - Saving and restoring a model ---------------------===//

#include "topos/NN/Checkpoints.h"

#include "NN/Training/Weights.h"
#include "Support/OutputFiles.h"
#include "Tape/TapeState.h"
#include "Tensor/Checkpoint.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <set>

using namespace llvm;
using namespace topos;
using namespace topos::detail;

/// Only on a command line does that name stand for a stream.
static StringRef asFile(StringRef path) { return path == "-" ? "./-" : path; }

static Error saveWeights(StringRef path, const Tape &tape,
                         ArrayRef<Weight> weights) {
  std::map<std::string, TensorSpec> specs;
  StringMap<Tensor> tensors;
  Ties ties;
  for (const Weight &weight : weights) {
    const std::string &first = weight.names.front();
    for (const std::string &name : weight.names) {
      if (name == "__metadata__" || !json::isUTF8(name))
        return invalidArgument("safetensors cannot have the name '" + name +
                               "'");
      if (specs.count(name) || ties.count(name))
        return invalidArgument("two weights have the name '" + name + "'");
      if (&name == &first)
        specs[name] = weight.value.getSpec();
      else
        ties[name] = first;
    }
    if (Error error = getStorage(tape, weight.value).moveInto(tensors[first]))
      return error;
  }

  OutputFiles files;
  if (Error error = files.add(asFile(path), [&](raw_ostream &stream) {
        for (StringRef name : writeSafetensorsHeader(specs, ties, stream))
          stream.write(static_cast<const char *>(tensors[name].getData()),
                       tensors[name].getByteSize());
      }))
    return error;
  if (Error error = files.sync())
    return error;
  return files.commit();
}

Error topos::save(StringRef path, const Tape &tape, const Module &model) {
  return saveWeights(path, tape, WeightList::of(tape, model));
}

Error topos::save(StringRef path, const TrainingStep &step) {
  Tape tape = step.getTape();
  return saveWeights(path, tape, WeightList::of(tape, step));
}

namespace {
/// Pairs the weights of a model with the entries of a checkpoint.
class Matcher {
public:
  Matcher(Checkpoint &checkpoint, const RestoreOptions &options)
      : checkpoint(checkpoint), options(options) {
    for (StringRef name : checkpoint.getNames())
      extra.insert(*present.emplace(name).first);
  }

  /// Takes the model of a step's checkpoint, if that is what this is.
  void lookInsideStep() {
    if (options.rename || !present.count("state.count"))
      return;
    prefix = "model.";
    for (const std::string &name : present)
      if (StringRef(name).starts_with("state."))
        extra.erase(name);
  }

  /// Returns the entry for `weight`, or a null tensor after noting a fault.
  Expected<Tensor> read(const Weight &weight);

  std::vector<std::string> takeFaults() {
    for (const std::string &name : extra)
      faults.push_back("'" + name + "' is extra");
    return std::move(faults);
  }

  /// Another type is no sign of a new layer, and to skip it would lose weights.
  bool hasWrongType = false;

private:
  Expected<StringRef> getStoredName(StringRef name) {
    Expected<const Safetensors &> file = checkpoint.findFile(name);
    if (!file)
      return file.takeError();
    return file->getStoredName(name);
  }

  Checkpoint &checkpoint;
  const RestoreOptions &options;
  std::string prefix;
  std::set<std::string> present;
  std::set<std::string> extra;
  std::vector<std::string> faults;
};
} // namespace

Expected<Tensor> Matcher::read(const Weight &weight) {
  SmallVector<std::string> names =
      map_to_vector(weight.names, [&](const std::string &name) {
        return options.rename ? options.rename(name) : prefix + name;
      });
  // A tied weight may be stored under any of its names.
  auto stored = filter_to_vector(
      names, [&](const std::string &name) { return present.count(name) != 0; });
  if (stored.empty()) {
    faults.push_back("'" + names.front() + "' is missing");
    return Tensor();
  }
  const std::string &name = stored.front();
  StringRef source;
  for (const std::string &each : stored) {
    Expected<StringRef> own = getStoredName(each);
    if (!own)
      return own.takeError();
    if (&each == &name)
      source = *own;
    if (*own == source)
      extra.erase(each);
  }

  Expected<Tensor> tensor = checkpoint.read(name);
  TensorSpec wanted = weight.value.getSpec();
  if (!tensor || tensor->getSpec() == wanted)
    return tensor;
  faults.push_back("'" + name + "' is " + tensor->getSpec().str() + ", not " +
                   wanted.str());
  hasWrongType |= tensor->getSpec().shape == wanted.shape;
  return Tensor();
}

static Error restoreWeights(StringRef path, const Tape &tape,
                            ArrayRef<Weight> weights,
                            const RestoreOptions &options) {
  Expected<Checkpoint> checkpoint = Checkpoint::open(asFile(path));
  if (!checkpoint)
    return checkpoint.takeError();
  Matcher matcher(*checkpoint, options);
  if (none_of(weights, [](const Weight &weight) {
        return weight.names.front() == "state.count";
      }))
    matcher.lookInsideStep();
  SmallVector<std::pair<TapeValue, Tensor>> found;
  for (const Weight &weight : weights) {
    if (Error error = getStorage(tape, weight.value).takeError())
      return error;
    Expected<Tensor> tensor = matcher.read(weight);
    if (!tensor)
      return tensor.takeError();
    if (*tensor)
      found.emplace_back(weight.value, std::move(*tensor));
  }

  std::vector<std::string> faults = matcher.takeFaults();
  if (!faults.empty() &&
      (!options.skipped || matcher.hasWrongType || found.empty()))
    return invalidArgument(path + " does not fit: " + join(faults, "; "));
  if (options.skipped)
    *options.skipped = std::move(faults);
  TapeState &state = TapeState::of(tape);
  for (auto &[weight, tensor] : found)
    state.hold(state.sources, weight.getIR(), std::move(tensor));
  state.evaluated.clear();
  return Error::success();
}

Error topos::restore(StringRef path, const Tape &tape, const Module &model,
                     const RestoreOptions &options) {
  return restoreWeights(path, tape, WeightList::of(tape, model), options);
}

Error topos::restore(StringRef path, const TrainingStep &step,
                     const RestoreOptions &options) {
  Tape tape = step.getTape();
  return restoreWeights(path, tape, WeightList::of(tape, step), options);
}
