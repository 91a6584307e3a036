//===- LLVMEntry.cpp - Entries in the LLVM dialect ------------------------===//

#include "LLVMEntry.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

static LLVM::LLVMFuncOp findLLVMEntry(ModuleOp module, StringRef name) {
  if (!name.empty())
    return module.lookupSymbol<LLVM::LLVMFuncOp>(name.ltrim('@'));
  if (auto main = module.lookupSymbol<LLVM::LLVMFuncOp>("main"))
    return main;
  auto defined = llvm::filter_to_vector(
      module.getOps<FunctionOpInterface>(),
      [](FunctionOpInterface function) { return !function.isExternal(); });
  return defined.size() == 1 ? dyn_cast<LLVM::LLVMFuncOp>(*defined.front())
                             : nullptr;
}

void topos::raiseLLVMEntry(ModuleOp module, StringRef name) {
  LLVM::LLVMFuncOp function = findLLVMEntry(module, name);
  if (!function || function.isExternal() || function.isVarArg())
    return;
  name = function.getName();
  SymbolTable symbols(module);
  if (failed(symbols.renameToUnique(function, {})))
    return;

  module.getContext()->loadDialect<func::FuncDialect>();
  ImplicitLocOpBuilder builder(function.getLoc(), function);
  auto entry =
      func::FuncOp::create(builder, name,
                           builder.getFunctionType(function.getArgumentTypes(),
                                                   function.getResultTypes()));
  // Only the body of a `func.func` is checked and can be interpreted. But it
  // cannot hold LLVM's branches, so a function that has any is called.
  if (function.getBody().hasOneBlock() &&
      isa<LLVM::ReturnOp>(function.front().back())) {
    IRMapping mapping;
    function.getBody().cloneInto(&entry.getBody(), mapping);
    Operation *exit = &entry.front().back();
    builder.setInsertionPoint(exit);
    func::ReturnOp::create(builder, exit->getOperands());
    exit->erase();
    return;
  }
  builder.setInsertionPointToStart(entry.addEntryBlock());
  auto call = LLVM::CallOp::create(builder, function, entry.getArguments());
  call.setCConv(function.getCConv());
  func::ReturnOp::create(builder, call->getResults());
}
