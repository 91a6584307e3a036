//===- Checkpoints.h - Saving and restoring a model -------------*- C++ -*-===//
//
// The files are those of `topos.save` and `topos.restore` in Python. That of a
// module has the names of `visit`, joined by dots. That of a training step is
// what Python writes for `{"model": model, "state": state}`.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_NN_CHECKPOINTS_H
#define TOPOS_NN_CHECKPOINTS_H

#include "topos/NN/Training.h"

#include <functional>
#include <string>
#include <vector>

namespace topos {

/// Writes the parameters and buffers as a safetensors file. An earlier file
/// stays as it was unless the new one is complete. What is tied is written
/// once, and can be read under either name.
llvm::Error save(llvm::StringRef path, const Tape &tape, const Module &model);
llvm::Error save(llvm::StringRef path, const TrainingStep &step);

struct RestoreOptions {
  /// If set, gives the name that the file has for each of the model's.
  std::function<std::string(llvm::StringRef)> rename = nullptr;
  /// If set, an entry that is missing, extra or misshapen is no error. It is
  /// described here, and the model keeps its own value.
  std::vector<std::string> *skipped = nullptr;
};

/// Assigns the parameters and buffers from a safetensors file, the JSON index
/// of several, or a folder that holds either. The error names each entry that
/// does not fit, and after one nothing has changed. A model may also be read
/// from the checkpoint of its step.
llvm::Error restore(llvm::StringRef path, const Tape &tape, const Module &model,
                    const RestoreOptions &options = {});
llvm::Error restore(llvm::StringRef path, const TrainingStep &step,
                    const RestoreOptions &options = {});

} // namespace topos

#endif // TOPOS_NN_CHECKPOINTS_H
