//===- NativeFunctions.cpp - Native code for the interpreter --------------===//

#include "NativeFunctions.h"
#include "topos/Support/AttributeNames.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringMap.h"

#include <memory>
#include <utility>

using namespace mlir;
using namespace topos;
using llvm::Expected;

/// Compiles a function that only calls `declaration`.
static Expected<CompiledFunction> compileCall(func::FuncOp declaration,
                                              CompileOptions options) {
  ImplicitLocOpBuilder builder(declaration.getLoc(), declaration.getContext());
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder);
  builder.setInsertionPointToEnd(module->getBody());
  builder.clone(*declaration)->removeAttr(attr::kCustomVjp);
  options.entry = (declaration.getName() + ".call").str();
  auto caller = func::FuncOp::create(builder, options.entry,
                                     declaration.getFunctionType());
  builder.setInsertionPointToStart(caller.addEntryBlock());
  auto call = func::CallOp::create(builder, declaration, caller.getArguments());
  func::ReturnOp::create(builder, call.getResults());
  return CompiledFunction::compile(*module, options);
}

NativeCaller topos::makeNativeCaller(std::vector<std::string> sharedLibs) {
  if (sharedLibs.empty())
    return nullptr;
  auto calls = std::make_shared<llvm::StringMap<CompiledFunction>>();
  return [calls, sharedLibs = std::move(sharedLibs)](
             func::FuncOp declaration,
             ArrayRef<Tensor> arguments) -> Expected<std::vector<Tensor>> {
    CompileOptions options;
    options.sharedLibs = sharedLibs;
    options.useCache = false;
    std::string key = declaration.getName().str();
    for (const Tensor &argument : arguments) {
      options.argumentSpecs.push_back(argument.getSpec());
      key += " " + argument.getSpec().str();
    }
    auto known = calls->find(key);
    if (known == calls->end()) {
      Expected<CompiledFunction> call = compileCall(declaration, options);
      if (!call)
        return call.takeError();
      known = calls->try_emplace(key, std::move(*call)).first;
    }
    Expected<std::vector<Tensor>> results = known->second.call(arguments);
    // The buffers that it wrote come last, and are the arguments themselves.
    if (results)
      results->resize(declaration.getNumResults());
    return results;
  };
}
