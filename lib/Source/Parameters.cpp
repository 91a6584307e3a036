//===- Parameters.cpp - A function's parameters in a checkpoint -----------===//

#include "Source/Parameters.h"
#include "Source/Entry.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace topos;
using mlir::func::FuncOp;

static SmallVector<StringRef> getParameterNames(FuncOp function) {
  SmallVector<StringRef> names;
  for (unsigned position : seq(function.getNumArguments()))
    if (std::optional<StringRef> name = getParameterName(function, position))
      names.push_back(*name);
  return names;
}

StringRef topos::getParameterPrefix(FuncOp function) {
  SmallVector<StringRef> names = getParameterNames(function);
  if (names.empty() || !names.front().contains('.'))
    return "";
  StringRef prefix = names.front().take_front(names.front().find('.') + 1);
  auto hasPrefix = [&](StringRef name) { return name.starts_with(prefix); };
  return all_of(names, hasPrefix) ? prefix : "";
}

StringRef topos::findOmittedPrefix(FuncOp function,
                                   const Checkpoint &checkpoint) {
  std::vector<StringRef> entries = checkpoint.getNames();
  auto countFound = [&](StringRef omitted) {
    return count_if(getParameterNames(function), [&](StringRef name) {
      return binary_search(entries, name.drop_front(omitted.size()));
    });
  };
  // If neither way finds all, the better one names the entry that is missing.
  StringRef prefix = getParameterPrefix(function);
  return countFound(prefix) > countFound("") ? prefix : "";
}
