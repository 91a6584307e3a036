//===- topos-opt.cpp - mlir-opt with the Topos dialect and passes ---------===//

#include "Source/Screening.h"
#include "Support/OutputFiles.h"
#include "Tool.h"
#include "topos/Pipelines/Registration.h"

#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/Debug.h"

#include <optional>
#include <string>
#include <utility>

using namespace llvm;

namespace {
/// An LLVM without assertions has no --debug, and prints nothing for --stats.
/// It still has all that our own passes need for them.
struct DebugFlags {
#ifndef NDEBUG
  cl::opt<bool, true> all{"debug", cl::desc("Log the decisions of all passes"),
                          cl::location(DebugFlag)};
  cl::list<std::string> only{
      "debug-only", cl::desc("Log the decisions of these passes"),
      cl::CommaSeparated, cl::callback([this](const std::string &) {
        auto types = map_to_vector(only, std::mem_fn(&std::string::c_str));
        setCurrentDebugTypes(types.data(), types.size());
        DebugFlag = true;
      })};
#endif

  ~DebugFlags() {
    if (AreStatisticsEnabled())
      PrintStatistics(errs());
    // Or LLVM would say on exit that it has no statistics.
    cl::getRegisteredOptions().lookup("stats")->reset();
  }
};
} // namespace

static Error optimize(int argc, char **argv, mlir::DialectRegistry &registry) {
  mlir::registerAllPasses();
  topos::registerPasses();
  std::optional<DebugFlags> debugFlags;
  if (!cl::getRegisteredOptions().contains("debug-only"))
    debugFlags.emplace();
  auto [inputPath, outputPath] = mlir::registerAndParseCLIOptions(
      argc, argv, "Runs Topos and upstream passes on MLIR\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();

  std::unique_ptr<MemoryBuffer> source = MemoryBuffer::getMemBuffer("");
  if (!config.shouldShowDialects() && !config.shouldListPasses())
    if (Error error = topos::readSource(inputPath, registry).moveInto(source))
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
