//===- Selection.cpp - The functions that `func=` names -------------------===//

#include "Transforms/Selection.h"

#include "llvm/ADT/StringExtras.h"

#include <string>

using namespace mlir;
using namespace topos;

/// The names from `module` down to `symbol`, such as `inner::f`.
static std::string getPath(ModuleOp module, Operation *symbol) {
  SmallVector<StringRef> names;
  for (Operation *op = symbol; op != module; op = op->getParentOp())
    if (auto name =
            op->getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName()))
      names.push_back(name);
  return llvm::join(llvm::reverse(names), "::");
}

/// Returns the symbol at `path`, or else those whose own name it is.
static SmallVector<Operation *> findSymbols(ModuleOp module, StringRef path) {
  SmallVector<Operation *> byPath, byName;
  module->walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto name = op->getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
    if (name && op != module && getPath(module, op) == path)
      byPath.push_back(op);
    else if (name && op != module && name == path)
      byName.push_back(op);
    return isa<FunctionOpInterface>(op) ? WalkResult::skip()
                                        : WalkResult::advance();
  });
  if (Operation *own = module.lookupSymbol(path))
    return {own};
  return byPath.empty() ? byName : byPath;
}

static FailureOr<FunctionOpInterface> findFunction(ModuleOp module,
                                                   StringRef path) {
  SmallVector<Operation *> found = findSymbols(module, path);
  if (found.empty())
    return emitError(module.getLoc())
           << "there is no function named '" << path << "'";
  if (found.size() > 1) {
    InFlightDiagnostic error = emitError(module.getLoc())
                               << "several nested modules have a '" << path
                               << "'; name one by its path";
    for (Operation *op : found)
      error.attachNote(op->getLoc()) << "this is " << getPath(module, op);
    return error;
  }

  Operation *op = found.front();
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (function && op->getParentOp()->hasTrait<OpTrait::SymbolTable>())
    return function;
  return emitError(op->getLoc())
         << "cannot differentiate @" << path << ": '" << op->getName() << "' "
         << (function ? "lies in no symbol table"
             : op->isRegistered()
                 ? "does not implement FunctionOpInterface"
                 : "is of a dialect that is not loaded; run the pass as a "
                   "plugin of that dialect's tool, or write a 'func.func'");
}

FailureOr<SmallVector<SelectedFunction>>
topos::selectFunctions(ModuleOp module, StringRef list) {
  // A name may hold any character.
  bool isOneName = !findSymbols(module, list).empty();
  SmallVector<SelectedFunction> selected;
  StringRef rest = list;
  do {
    StringRef path =
        isOneName ? rest : rest.take_front(rest.find_first_of(",("));
    rest = rest.drop_front(path.size());
    SmallVector<int64_t> wrt;
    bool isValid = !path.empty();
    if (rest.consume_front("(")) {
      do
        isValid &= !rest.consumeInteger(10, wrt.emplace_back());
      while (rest.consume_front(","));
      isValid &= rest.consume_front(")");
    }
    if (!isValid || !(rest.empty() || rest.starts_with(",")))
      return emitError(module.getLoc())
             << "func='" << list
             << "' is no list of functions, such as f,g(0),g(1,2)";
    FailureOr<FunctionOpInterface> function = findFunction(module, path);
    if (failed(function))
      return failure();
    selected.push_back({*function, wrt});
  } while (rest.consume_front(","));
  return selected;
}
