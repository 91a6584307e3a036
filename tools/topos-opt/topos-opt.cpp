//===- topos-opt.cpp - mlir-opt with the Topos dialect and passes ---------===//

#include "Support/OutputFiles.h"
#include "Tool.h"
#include "topos/Execution/Source.h"
#include "topos/Pipelines/Registration.h"

#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

#include <string>
#include <utility>

using namespace llvm;

static Error optimize(int argc, char **argv, mlir::DialectRegistry &registry) {
  mlir::registerAllPasses();
  topos::registerPasses();
  auto [inputPath, outputPath] = mlir::registerAndParseCLIOptions(
      argc, argv, "Runs Topos and upstream passes on MLIR\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();

  std::unique_ptr<MemoryBuffer> source = MemoryBuffer::getMemBuffer("");
  if (!config.shouldShowDialects() && !config.shouldListPasses())
    if (Error error = topos::readSource(inputPath).moveInto(source))
      return error;
  if (Error error = topos::screenBytecode(source, registry))
    return error;

  // Standard output gets what there is even on failure, as tests of diagnostics
  // expect. A file gets all or nothing.
  std::string text;
  raw_string_ostream buffer(text);
  raw_ostream *output = &buffer;
  if (outputPath == "-")
    output = &outs();
  if (failed(mlir::MlirOptMain(*output, std::move(source), registry, config)))
    return createStringError("");
  return topos::OutputFiles::write(outputPath,
                                   [&](raw_ostream &file) { file << text; });
}

int main(int argc, char **argv) {
  return topos::runTool(argc, argv, "topos-opt", [&](auto &registry) {
    return optimize(argc, argv, registry);
  });
}
