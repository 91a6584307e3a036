//===- Entry.cpp - Choosing the function to run ---------------------------===//

#include "Source/Entry.h"
#include "Autodiff/Core/Rewrites.h"
#include "Pipelines/Pipelines.h"
#include "Source/BufferEntry.h"
#include "Source/NamedExtents.h"
#include "Support/Diagnostics.h"
#include "Tensor/BuiltinTypes.h"
#include "topos/Dialect/Dialect.h"
#include "topos/Dialect/Passes.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/STLExtras.h"

#include <string>

using namespace mlir;
using namespace topos;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static std::string listNames(MutableArrayRef<func::FuncOp> functions) {
  constexpr size_t kMostListed = 10;
  std::string names;
  for (func::FuncOp function : functions.take_front(kMostListed))
    names += ((names.empty() ? "@" : ", @") + function.getName()).str();
  return functions.size() > kMostListed ? names + ", ..." : names;
}

Expected<func::FuncOp> topos::findEntry(ModuleOp module, StringRef name) {
  auto entry = module.lookupSymbol<func::FuncOp>(name.empty() ? "main" : name);
  if (!entry && name.starts_with("@"))
    entry = module.lookupSymbol<func::FuncOp>(name.drop_front());
  if (entry && entry.isExternal())
    return createStringError("@" + entry.getName() + " has no body");
  if (entry)
    return entry;

  auto candidates = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(),
      [](func::FuncOp function) { return function.isPublic(); });
  std::string choice =
      candidates.empty() ? "the module has no public function"
                         : "the public functions are " + listNames(candidates);
  if (!name.empty())
    return createStringError("there is no function @" + name.ltrim('@') + "; " +
                             choice);
  if (candidates.empty())
    return createStringError(choice);
  if (candidates.size() != 1)
    return createStringError("there is no @main, so name the entry; " + choice);
  return candidates.front();
}

std::optional<StringRef> topos::getParameterName(func::FuncOp function,
                                                 unsigned argument) {
  if (auto name =
          function.getArgAttrOfType<StringAttr>(argument, attr::kParameter))
    return name.getValue();
  return std::nullopt;
}

/// The argument types of `function` as the host has them, with the shapes of
/// `specs`.
static Expected<SmallVector<Type>> fitArguments(func::FuncOp function,
                                                ArrayRef<TensorSpec> specs) {
  auto types = llvm::map_to_vector(function.getArgumentTypes(), getHostType);
  if (specs.empty())
    return types;
  if (specs.size() != types.size())
    return wrongArgumentCount(function.getName(), types.size(), specs.size());
  for (auto [position, type, given] : llvm::enumerate(types, specs)) {
    TensorSpec smallest = given;
    llvm::replace(smallest.shape, TensorSpec::kDynamic, int64_t{1});
    if (Error error = smallest.computeByteSize().takeError())
      return error;
    if (auto unranked = dyn_cast<UnrankedTensorType>(type))
      type = unranked.clone(given.shape);
    // A type that the host cannot pass is for Signature to refuse.
    std::optional<TensorSpec> wanted = toTensorSpec(type);
    if (wanted && !wanted->accepts(given))
      return wrongArgumentType(
          describeArgument(function.getName(), position,
                           getParameterName(function, position)),
          *wanted, given);
    if (wanted && !wanted->isStatic())
      type = cast<RankedTensorType>(type).clone(given.shape);
  }
  return types;
}

/// The interpreter inlines nothing, so without this it would not meet the
/// limit, and would run for ever on calls that double at each level.
static LogicalResult checkInlinedSize(ModuleOp module) {
  SymbolTable symbols(module);
  DenseMap<Operation *, int64_t> sizes;
  const CallGraph graph(module);
  // Callees come first. A recursive call counts for nothing here.
  for (const CallGraphNode *node : llvm::post_order(&graph)) {
    if (node->isExternal())
      continue;
    Operation *function = node->getCallableRegion()->getParentOp();
    int64_t size = 0;
    function->walk([&](Operation *op) {
      auto call = dyn_cast<func::CallOp>(op);
      size += call ? sizes.lookup(symbols.lookup(call.getCallee())) : 1;
    });
    if (size > kMaxOpCount)
      return function->emitError("with its calls inlined, this function would "
                                 "exceed the limit of ")
             << kMaxOpCount << " ops";
    sizes[function] = size;
  }
  return success();
}

Expected<PreparedEntry>
topos::prepareEntry(func::FuncOp entry, ArrayRef<TensorSpec> argumentSpecs) {
  Expected<SmallVector<Type>> hostTypes = fitArguments(entry, argumentSpecs);
  if (!hostTypes)
    return hostTypes.takeError();
  SmallVector<Type> types(entry.getArgumentTypes());
  for (auto [type, host] : llvm::zip_equal(types, *hostTypes))
    if (!isa<BaseMemRefType>(type))
      type = host;

  OwningOpRef<ModuleOp> module = entry->getParentOfType<ModuleOp>().clone();
  for (auto symbol : module->getOps<SymbolOpInterface>())
    symbol.setPrivate();
  auto getCopy = [&] {
    return module->lookupSymbol<func::FuncOp>(entry.getSymNameAttr());
  };
  getCopy().setPublic();

  MLIRContext *context = entry.getContext();
  PassManager pruning(context);
  pruning.addPass(createSymbolDCEPass());
  PassManager preparation(context);
  buildPreparationPipeline(preparation);
  if (Error error = captureErrors(context, [&] {
        return success(succeeded(pruning.run(*module)) &&
                       (llvm::equal(types, entry.getArgumentTypes()) ||
                        succeeded(specializeFunction(getCopy(), types))) &&
                       succeeded(preparation.run(*module)) &&
                       succeeded(checkInlinedSize(*module)) &&
                       (!passesBuffers(entry) || succeeded(passBuffersAsTensors(
                                                     getCopy(), *hostTypes))));
      }))
    return error;
  func::FuncOp function = getCopy();
  checkNamedExtents(function);
  return PreparedEntry{std::move(module), function};
}
