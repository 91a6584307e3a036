//===- Halves.cpp - A derivative that waits for its seeds -----------------===//

#include "Source/Halves.h"

#include "Pipelines/Pipelines.h"
#include "Support/Diagnostics.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace topos;

llvm::Expected<Halves> topos::cutInHalves(func::FuncOp entry, unsigned seeds,
                                          unsigned outputs,
                                          const CodegenOptions &options) {
  llvm::Expected<PreparedEntry> prepared = prepareEntry(entry);
  if (!prepared)
    return prepared.takeError();
  ModuleOp module = *prepared->module;
  PassManager passes(module.getContext());
  buildCompilationPipeline(passes, options, Stage::Fusion);
  passes.addPass(createCutHalvesPass({seeds, outputs}));
  if (llvm::Error error = captureErrors(module.getContext(),
                                        [&] { return passes.run(module); }))
    return error;

  auto find = [&](StringRef suffix) {
    return module.lookupSymbol<func::FuncOp>((entry.getName() + suffix).str());
  };
  func::FuncOp backward = find(kBackwardSuffix);
  return Halves{std::move(prepared->module), find(kForwardSuffix), backward,
                backward->getAttrOfType<DenseI64ArrayAttr>(kPrimalsAttr)};
}
