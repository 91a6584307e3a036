//===- Export.h - A model as a library --------------------------*- C++ -*-===//

#ifndef TOPOS_NN_EXPORT_H
#define TOPOS_NN_EXPORT_H

#include "topos/Execution/Export.h"
#include "topos/NN/Training.h"

#include <string>

namespace topos {

/// The model for inference on one type of input.
struct ModelFunction {
  std::string name;
  TensorSpec input;
};

struct ModelExportOptions : ExportOptions {
  /// Whether the library holds the values that the weights have now, once, for
  /// `NAME_init`. Either way, `NAME_load` reads what `save` wrote of the model,
  /// or of a step.
  bool embedsWeights = true;
};

/// Each function takes its input, and then the model's parameters and buffers,
/// marked as "model." and their names. The module lives in the tape's context.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
toModule(Tape tape, const Module &model,
         llvm::ArrayRef<ModelFunction> functions, CallSite site = {});

/// Writes those functions as one library.
llvm::Error exportModel(const Tape &tape, const Module &model,
                        llvm::ArrayRef<ModelFunction> functions,
                        ModelExportOptions options, CallSite site = {});

/// The same for the function `step.toModule(name, batch)`.
llvm::Error exportStep(const TrainingStep &step, llvm::StringRef name,
                       llvm::ArrayRef<TensorSpec> batch,
                       ModelExportOptions options);

} // namespace topos

#endif // TOPOS_NN_EXPORT_H
