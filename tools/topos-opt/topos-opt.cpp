//===- topos-opt.cpp - mlir-opt with the Topos dialect and passes ---------===//

#include "Tool.h"
#include "topos/Execution/Source.h"
#include "topos/Pipelines/Registration.h"
#include "topos/Tensor/OutputFiles.h"

#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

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

  bool passed = false;
  auto run = [&](raw_ostream &output) {
    passed = succeeded(
        mlir::MlirOptMain(output, std::move(source), registry, config));
  };
  topos::OutputFiles files;
  if (outputPath == "-")
    run(outs());
  else if (Error error = files.add(outputPath, run))
    return error;
  return passed ? files.commit() : createStringError("");
}

int main(int argc, char **argv) {
  return topos::runTool(argc, argv, "topos-opt", [&](auto &registry) {
    return optimize(argc, argv, registry);
  });
}
