//===- Execution.cpp - Compiling and calling from C -----------------------===//

#include "topos-c/Execution.h"
#include "topos/Execution/CompiledFunction.h"
#include "topos/Execution/Source.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/CAPI/Wrap.h"

#include <optional>
#include <string>
#include <utility>

using namespace topos;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

DEFINE_C_API_PTR_METHODS(ToposFunction, CompiledFunction)

static void report(Error error, MlirStringCallback onError, void *userData) {
  std::string message = toString(std::move(error));
  if (onError)
    onError(wrap(message), userData);
}

static const Signature &getSignature(ToposFunction function) {
  return unwrap(function)->getSignature();
}

static ToposBufferType describe(const TensorSpec &spec) {
  return {wrap(stringifyElementType(spec.elementType)),
          static_cast<intptr_t>(spec.shape.size()), spec.shape.data(),
          cantFail(spec.computeByteSize())};
}

static Expected<CompiledFunction> compile(MlirModule module,
                                          const ToposCompileOptions &given) {
  if (mlirModuleIsNull(module))
    return createStringError("the module is null");
  if (given.numArgumentTypes > 0 && !given.argumentTypes)
    return createStringError("argumentTypes is null");
  CompileOptions options;
  options.entry = unwrap(given.entry);
  options.cpu = unwrap(given.cpu);
  options.numerics = given.exact ? Numerics::Exact : Numerics::Fast;
  for (intptr_t i = 0; i < given.numArgumentTypes; ++i) {
    const ToposBufferType &type = given.argumentTypes[i];
    std::optional<ElementType> element =
        symbolizeElementType(unwrap(type.elementType));
    if (!element || type.rank < 0)
      return createStringError(
          "argument type " + llvm::Twine(i) +
          " has a negative rank or an unknown element type");
    if (type.rank != 0 && !type.shape)
      return createStringError("argument type " + llvm::Twine(i) +
                               " has a null shape");
    options.argumentSpecs.emplace_back(*element,
                                       llvm::ArrayRef(type.shape, type.rank));
  }

  Expected<CompiledFunction> function =
      CompiledFunction::compile(unwrap(module), options);
  if (function && !function->getSignature().isStatic())
    return createStringError("@" + function->getSignature().name +
                             " has extents that are known only at run time; "
                             "give its argumentTypes");
  return function;
}

MlirModule toposModuleCreateParse(MlirContext context, MlirStringRef source,
                                  MlirStringCallback onError, void *userData) {
  auto module = parseModule({unwrap(source), "<string>"}, *unwrap(context));
  if (module)
    return wrap(module->release());
  report(module.takeError(), onError, userData);
  return {nullptr};
}

ToposFunction toposFunctionCompile(MlirModule module,
                                   const ToposCompileOptions *options,
                                   MlirStringCallback onError, void *userData) {
  Expected<CompiledFunction> function =
      compile(module, options ? *options : ToposCompileOptions());
  if (function)
    return wrap(new CompiledFunction(std::move(*function)));
  report(function.takeError(), onError, userData);
  return {nullptr};
}

void toposFunctionDestroy(ToposFunction function) { delete unwrap(function); }

intptr_t toposFunctionGetNumArguments(ToposFunction function) {
  return static_cast<intptr_t>(getSignature(function).arguments.size());
}

intptr_t toposFunctionGetNumResults(ToposFunction function) {
  return static_cast<intptr_t>(getSignature(function).results.size());
}

/// Returns null if there is no entry at `position`.
template <typename Entry>
static const Entry *lookUp(const std::vector<Entry> &entries,
                           intptr_t position) {
  return static_cast<size_t>(position) < entries.size() ? &entries[position]
                                                        : nullptr;
}

ToposBufferType toposFunctionGetArgumentType(ToposFunction function,
                                             intptr_t position) {
  const auto *argument = lookUp(getSignature(function).arguments, position);
  return argument ? describe(argument->spec) : ToposBufferType();
}

ToposBufferType toposFunctionGetResultType(ToposFunction function,
                                           intptr_t position) {
  const auto *result = lookUp(getSignature(function).results, position);
  return result ? describe(result->spec) : ToposBufferType();
}

MlirStringRef toposFunctionGetParameterName(ToposFunction function,
                                            intptr_t position) {
  const auto *argument = lookUp(getSignature(function).arguments, position);
  return wrap(argument && argument->parameter
                  ? llvm::StringRef(*argument->parameter)
                  : llvm::StringRef());
}

intptr_t toposFunctionGetInPlaceArgument(ToposFunction function,
                                         intptr_t position) {
  const auto *result = lookUp(getSignature(function).results, position);
  return result && result->inPlace ? static_cast<intptr_t>(*result->inPlace)
                                   : -1;
}

static Error invoke(ToposFunction function, void *const *buffers, int threads) {
  if (toposFunctionIsNull(function))
    return createStringError("the function is null");
  return unwrap(function)->invoke(buffers, {threads});
}

MlirLogicalResult toposFunctionInvoke(ToposFunction function,
                                      void *const *buffers, int threads,
                                      MlirStringCallback onError,
                                      void *userData) {
  Error error = invoke(function, buffers, threads);
  if (!error)
    return mlirLogicalResultSuccess();
  report(std::move(error), onError, userData);
  return mlirLogicalResultFailure();
}
