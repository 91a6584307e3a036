//===- topos-compile.cpp - Compiles functions to a C library --------------===//

#include "Export/Functions.h"
#include "Source/Parameters.h"
#include "Tensor/Checkpoint.h"
#include "Tool.h"
#include "topos/Execution/Export.h"
#include "topos/Execution/Source.h"
#include "topos/Tensor/IO.h"

#include "llvm/ADT/StringExtras.h"

#include <algorithm>
#include <optional>

using namespace llvm;
using namespace topos;

namespace {
struct Flags : CodegenFlags {
  cl::opt<std::string> output{
      "o", cl::Required, cl::value_desc("file"), cl::cat(category),
      cl::desc(
          "The object (.o), static (.a) or shared library (.so) to write")};
  cl::opt<std::string> header{"header", cl::value_desc("file"),
                              cl::cat(category),
                              cl::desc("The C header to write")};
  cl::list<std::string> entries{
      "entry", cl::value_desc("name"), cl::cat(category), cl::CommaSeparated,
      cl::desc("A function to export; may be repeated (default: main, or the "
               "only public one)")};
  cl::list<std::string> inputs{
      "input", cl::value_desc("type"), cl::cat(category),
      cl::desc("Fixes the next generic argument of the entry named before it, "
               "as in 8x784xf32; each call gives the extent of a ?, as in "
               "?x784xf32")};
  cl::opt<std::string> parameters{
      "parameters", cl::value_desc("path"), cl::cat(category),
      cl::desc("A safetensors file, an index of shards or their folder, with "
               "initial values for NAME_init")};
  cl::opt<std::string> prefix{"prefix", cl::cat(category),
                              cl::desc("Goes before every symbol's name")};
  cl::opt<std::string> target{
      "target", cl::value_desc("triple"), cl::cat(category),
      cl::desc(
          "x86_64-linux-gnu or aarch64-linux-gnu (default: this machine)")};
};
} // namespace

/// Like `parseTensorSpec`, for a type in which an extent may be "?".
static Expected<TensorSpec> parseOpenSpec(StringRef text) {
  SmallVector<StringRef> parts;
  text.trim().split(parts, 'x');
  SmallVector<StringRef> closed = parts;
  std::replace(closed.begin(), closed.end() - 1, "?", "1");
  Expected<TensorSpec> spec = parseTensorSpec(join(closed, "x"));
  if (spec)
    for (auto [extent, part] : zip(spec->shape, parts))
      if (part == "?")
        extent = TensorSpec::kDynamic;
  return spec;
}

static Expected<std::vector<ExportEntry>> getEntries(const Flags &flags) {
  std::vector<ExportEntry> entries;
  for (const std::string &name : flags.entries)
    entries.push_back({name, {}});
  if (entries.empty())
    entries.emplace_back();

  size_t owner = 0;
  for (auto [index, input] : enumerate(flags.inputs)) {
    while (owner + 1 < entries.size() && flags.entries.getPosition(owner + 1) <
                                             flags.inputs.getPosition(index))
      ++owner;
    Expected<TensorSpec> spec = parseOpenSpec(input);
    if (!spec)
      return createStringError("in --input=" + input + ": " +
                               toString(spec.takeError()));
    entries[owner].inputSpecs.push_back(*spec);
  }
  return entries;
}

static Error compile(const Flags &flags, mlir::DialectRegistry &registry) {
  ExportOptions options;
  options.numerics = flags.numerics;
  options.cpu = flags.cpu;
  options.cores = flags.cores;
  options.triple = flags.target;
  options.libraryPath = flags.output;
  options.headerPath = flags.header;
  options.prefix = flags.prefix;
  options.renamingAdvice = "give the symbols a prefix, as with --prefix=model_";
  if (Error error = getEntries(flags).moveInto(options.entries))
    return error;
  std::optional<Checkpoint> checkpoint;
  if (flags.parameters.getNumOccurrences() != 0) {
    if (Error error = Checkpoint::open(flags.parameters).moveInto(checkpoint))
      return error;
    options.getParameter = [&](StringRef name) {
      return checkpoint->read(name);
    };
  }

  mlir::MLIRContext context(registry);
  auto module = readModule(flags.file, context);
  if (!module)
    return module.takeError();
  return exportEntries(**module, options, [&](mlir::func::FuncOp function) {
    return checkpoint ? findOmittedPrefix(function, *checkpoint) : "";
  });
}

int main(int argc, char **argv) {
  return runTool(argc, argv, "topos-compile", [&](auto &registry) {
    Flags flags;
    flags.parse(argc, argv, "Compiles functions to a C library\n");
    return compile(flags, registry);
  });
}
