//===- Export.cpp - Ahead-of-time libraries -------------------------------===//

#include "topos/Execution/Export.h"
#include "Backend/Backend.h"
#include "Codegen/ToLLVM/Measure.h"
#include "Export/Functions.h"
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

/// Gives each argument the type of its value, of its input, or its own.
static Expected<std::vector<TensorSpec>>
getArgumentSpecs(const ExportedFunction &source) {
  FuncOp function = source.op;
  ArrayRef<Tensor> values = source.initialValues;
  ArrayRef<TensorSpec> inputs = source.inputSpecs;
  std::vector<TensorSpec> specs(function.getNumArguments());
  SmallVector<size_t> open;
  SmallVector<size_t> generic;
  bool needsInputs = !inputs.empty();
  for (size_t position = 0; position < specs.size(); ++position) {
    if (!values.empty() && values[position]) {
      specs[position] = values[position].getSpec();
      continue;
    }
    open.push_back(position);
    mlir::Type type = getHostType(function.getArgumentTypes()[position]);
    auto shaped = dyn_cast<mlir::TensorType>(type);
    if (shaped && !shaped.hasStaticShape())
      generic.push_back(position);
    needsInputs |= shaped && !shaped.hasRank();
    if (std::optional<TensorSpec> declared = toTensorSpec(type))
      specs[position] = *declared;
  }
  if (!needsInputs)
    return specs;

  ArrayRef<size_t> fixed = inputs.size() == open.size() ? open : generic;
  if (inputs.size() != fixed.size())
    return createStringError(formatv(
        "@{0} has {1} arguments to feed, {2} of them generic, but got {3} "
        "input types; give one per generic argument, as with --input=8x784xf32 "
        "or --input=?x784xf32",
        function.getName(), open.size(), generic.size(), inputs.size()));
  for (auto [position, input] : zip_equal(fixed, inputs))
    specs[position] = input;
  return specs;
}

/// Fails if two functions need one name. A loader gives way instead, since a
/// library may well have the functions `f` and `f_load`.
static Error settleNames(MutableArrayRef<CInterface> interfaces) {
  StringSet<> names;
  for (const CInterface &interface : interfaces) {
    auto suffixes = to_vector(CInterface::kSuffixes);
    if (!interface.isStatic())
      suffixes.push_back(CInterface::kShapeSuffix);
    for (StringRef suffix : suffixes)
      if (!names.insert(interface.symbol + suffix.str()).second)
        return createStringError("two entries both need the C name '" +
                                 interface.symbol + suffix + "'");
  }
  for (CInterface &interface : interfaces)
    if (names.contains(interface.symbol + CInterface::kLoadSuffix.str()))
      interface.canLoad = false;
  return Error::success();
}

/// Returns the object, and appends the interface of each function.
static Expected<std::string> buildObject(ArrayRef<ExportedFunction> functions,
                                         const ExportOptions &options,
                                         const topos::Target &target,
                                         std::vector<CInterface> &interfaces) {
  LLVMContext context;
  LibraryBuilder library(target, context);
  if (Error error = library.addRuntime())
    return error;

  std::vector<PreparedEntry> entries;
  for (const ExportedFunction &function : functions) {
    Expected<std::vector<TensorSpec>> specs = getArgumentSpecs(function);
    if (!specs)
      return specs.takeError();
    PreparedEntry &entry = entries.emplace_back();
    if (Error error = prepareEntry(function.op, *specs).moveInto(entry))
      return error;
    if (Error error = CInterface::get(entry.function, function, options)
                          .moveInto(interfaces.emplace_back()))
      return error;
  }
  if (Error error = settleNames(interfaces))
    return error;

  for (auto [entry, interface] : zip_equal(entries, interfaces)) {
    CodegenOptions own = static_cast<const CodegenOptions &>(options);
    own.numerics = interface.numerics;
    StringRef name = entry.function.getName();
    if (!interface.isStatic())
      entry.function->setAttr(kernel::kMeasuredAttr,
                              mlir::UnitAttr::get(entry.module->getContext()));
    Expected<std::unique_ptr<Module>> code =
        lowerToLLVMIR(*entry.module, name, own, target, context);
    if (!code)
      return code.takeError();
    interface.formulas =
        entry.module->lookupSymbol((name + ".program").str())
            ->getAttrOfType<mlir::ArrayAttr>(kernel::kFormulasAttr);
    if (Error error = library.addFunction(std::move(*code), interface))
      return error;
  }
  return library.finish(options.renamingAdvice);
}

Error topos::exportFunctions(ArrayRef<ExportedFunction> functions,
                             const ExportOptions &options) {
  assert(!functions.empty() && "the first function names the header's guard");
  StringRef kind = sys::path::extension(options.libraryPath);
  if (kind != ".o" && kind != ".a" && kind != ".so")
    return createStringError("the output '" + options.libraryPath +
                             "' must end in .o, .a or .so");
  Expected<Target> target = Target::get(options.cpu, options.triple);
  if (!target)
    return target.takeError();
  if (Error error = checkHeaderPath(options.headerPath))
    return error;

  std::vector<CInterface> interfaces;
  std::string bytes;
  if (Error error =
          buildObject(functions, options, *target, interfaces).moveInto(bytes))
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
          printHeader(interfaces, *target, stream);
        }))
      return error;
  return files.commit();
}

/// Returns a value per argument, which is null for all but the parameters.
static Expected<std::vector<Tensor>>
readParameters(FuncOp function, StringRef omitted, const ExportOptions &options,
               StringMap<Tensor> &known) {
  std::vector<Tensor> values(function.getNumArguments());
  for (auto [position, value] : enumerate(values)) {
    std::optional<StringRef> name = getParameterName(function, position);
    if (!name)
      continue;
    StringRef key = name->drop_front(omitted.size());
    if (!known.contains(key))
      if (Error error = options.getParameter(key).moveInto(known[key]))
        return error;
    value = known.at(key);
  }
  return values;
}

Error topos::exportEntries(mlir::ModuleOp module, const ExportOptions &options,
                           PrefixFinder findPrefix) {
  std::vector<ExportEntry> entries = options.entries;
  if (entries.empty())
    entries.emplace_back();
  std::vector<ExportedFunction> functions;
  StringMap<Tensor> parameters;
  for (const ExportEntry &entry : entries) {
    ExportedFunction &function = functions.emplace_back();
    if (Error error = findEntry(module, entry.function).moveInto(function.op))
      return error;
    function.numerics = options.numerics;
    function.inputSpecs = entry.inputSpecs;
    if (options.getParameter)
      if (Error error = readParameters(function.op, findPrefix(function.op),
                                       options, parameters)
                            .moveInto(function.initialValues))
        return error;
  }
  if (options.getParameter && parameters.empty())
    return createStringError("parameters are given, but no argument of an "
                             "entry is marked topos.parameter");
  return exportFunctions(functions, options);
}

Error topos::exportLibrary(mlir::ModuleOp module,
                           const ExportOptions &options) {
  return exportEntries(module, options, [](FuncOp) { return StringRef(); });
}
