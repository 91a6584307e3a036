//===- Export.cpp - Ahead-of-time libraries -------------------------------===//

#include "topos/Execution/Export.h"
#include "Backend/Backend.h"
#include "Export/Interface.h"
#include "Export/Library.h"
#include "Source/BufferEntry.h"
#include "Source/Entry.h"
#include "Support/OutputFiles.h"
#include "Tensor/BuiltinTypes.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <utility>

using namespace llvm;
using namespace topos;
using mlir::func::FuncOp;

namespace {
class Exporter {
public:
  Exporter(const ExportOptions &options, const topos::Target &target)
      : options(options), target(target), library(target, context) {}

  Expected<std::string> buildObject(mlir::ModuleOp module);
  ArrayRef<CInterface> getInterfaces() const { return interfaces; }

private:
  Expected<std::vector<Tensor>> readParameters(FuncOp function);
  Error addEntry(FuncOp function, ArrayRef<TensorSpec> inputSpecs);

  const ExportOptions &options;
  const topos::Target &target;
  LLVMContext context;
  LibraryBuilder library;
  StringMap<Tensor> parameters;
  StringSet<> declaredNames;
  std::vector<CInterface> interfaces;
};
} // namespace

/// Returns a value per argument, which is null for all but the parameters.
Expected<std::vector<Tensor>> Exporter::readParameters(FuncOp function) {
  std::vector<Tensor> values(function.getNumArguments());
  for (auto [position, value] : enumerate(values)) {
    std::optional<StringRef> name = getParameterName(function, position);
    if (!name || !options.getParameter)
      continue;
    Tensor &known = parameters[*name];
    if (!known)
      if (Error error = options.getParameter(*name).moveInto(known))
        return error;
    value = known;
  }
  return values;
}

/// Gives each argument the type of its value, of its input, or its own.
static Expected<std::vector<TensorSpec>>
getArgumentSpecs(FuncOp function, ArrayRef<Tensor> values,
                 ArrayRef<TensorSpec> inputs) {
  std::vector<TensorSpec> specs(values.size());
  SmallVector<size_t> open;
  SmallVector<size_t> generic;
  for (auto [position, value] : enumerate(values)) {
    if (value) {
      specs[position] = value.getSpec();
      continue;
    }
    open.push_back(position);
    mlir::Type type = getHostType(function.getArgumentTypes()[position]);
    auto shaped = dyn_cast<mlir::TensorType>(type);
    if (shaped && !shaped.hasStaticShape())
      generic.push_back(position);
    else if (std::optional<TensorSpec> declared = toTensorSpec(type))
      specs[position] = *declared;
  }

  ArrayRef<size_t> fixed = inputs.size() == open.size() ? open : generic;
  if (inputs.size() != fixed.size())
    return createStringError(formatv(
        "@{0} has {1} arguments to feed, {2} of them generic, but got {3} "
        "input types; give one per generic argument, as with --input=8x784xf32",
        function.getName(), open.size(), generic.size(), inputs.size()));
  for (auto [position, input] : zip_equal(fixed, inputs))
    specs[position] = input;
  return specs;
}

Error Exporter::addEntry(FuncOp function, ArrayRef<TensorSpec> inputSpecs) {
  Expected<std::vector<Tensor>> values = readParameters(function);
  if (!values)
    return values.takeError();
  Expected<std::vector<TensorSpec>> specs =
      getArgumentSpecs(function, *values, inputSpecs);
  if (!specs)
    return specs.takeError();
  Expected<PreparedEntry> entry = prepareEntry(function, *specs);
  if (!entry)
    return entry.takeError();

  CInterface &interface = interfaces.emplace_back();
  if (Error error =
          CInterface::get(entry->function, options).moveInto(interface))
    return error;
  for (auto [value, buffer] : zip_first(*values, interface.buffers))
    buffer.initialValue = value;
  for (StringRef suffix : CInterface::kSuffixes)
    if (!declaredNames.insert(interface.symbol + suffix.str()).second)
      return createStringError("two entries both need the C name '" +
                               interface.symbol + suffix + "'");

  Expected<std::unique_ptr<Module>> code = lowerToLLVMIR(
      *entry->module, function.getName(), options, target, context);
  if (!code)
    return code.takeError();
  return library.addFunction(std::move(*code), interface);
}

Expected<std::string> Exporter::buildObject(mlir::ModuleOp module) {
  if (Error error = library.addRuntime())
    return error;
  std::vector<ExportEntry> entries = options.entries;
  if (entries.empty())
    entries.emplace_back();
  for (const ExportEntry &entry : entries) {
    Expected<FuncOp> function = findEntry(module, entry.function);
    if (!function)
      return function.takeError();
    if (Error error = addEntry(*function, entry.inputSpecs))
      return error;
  }
  if (options.getParameter && parameters.empty())
    return createStringError("parameters are given, but no argument of an "
                             "entry is marked topos.parameter");
  return library.finish(options.renamingAdvice);
}

Error topos::exportLibrary(mlir::ModuleOp module,
                           const ExportOptions &options) {
  StringRef kind = sys::path::extension(options.libraryPath);
  if (kind != ".o" && kind != ".a" && kind != ".so")
    return createStringError("the output '" + options.libraryPath +
                             "' must end in .o, .a or .so");
  Expected<Target> target = Target::get(options.cpu, options.triple);
  if (!target)
    return target.takeError();
  if (Error error = checkHeaderPath(options.headerPath))
    return error;

  Exporter exporter(options, *target);
  std::string bytes;
  if (Error error = exporter.buildObject(module).moveInto(bytes))
    return error;
  if (kind != ".o")
    if (Error error =
            (kind == ".a" ? makeStaticLibrary(bytes)
                          : makeSharedLibrary(bytes, Triple(target->triple)))
                .moveInto(bytes))
      return error;

  OutputFiles files;
  if (Error error = files.add(
          options.libraryPath, [&](raw_ostream &stream) { stream << bytes; },
          /*executable=*/kind == ".so"))
    return error;
  if (!options.headerPath.empty())
    if (Error error = files.add(options.headerPath, [&](raw_ostream &stream) {
          printHeader(exporter.getInterfaces(), *target, options.numerics,
                      stream);
        }))
      return error;
  return files.commit();
}
