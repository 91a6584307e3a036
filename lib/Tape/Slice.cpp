//===- Slice.cpp - The ops that some values need --------------------------===//

#include "Tape/TapeState.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace topos::detail;

Expected<Slice> Slice::find(ValueRange targets,
                            function_ref<bool(Value)> isGiven) {
  Slice slice;
  DenseSet<Operation *> seen;
  SetVector<Value> needed(targets.begin(), targets.end());
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    Operation *op = value.getDefiningOp();
    if (!op || (isGiven && isGiven(value))) {
      slice.inputs.push_back(value);
    } else if (seen.insert(op).second) {
      if (Error error = checkOperands(op))
        return error;
      slice.ops.push_back(op);
      needed.insert_range(op->getOperands());
      getUsedValuesDefinedAbove(op->getRegions(), needed);
    }
  }
  llvm::sort(slice.ops, [](Operation *lhs, Operation *rhs) {
    return lhs->isBeforeInBlock(rhs);
  });
  return slice;
}

OwningOpRef<ModuleOp> Slice::outline(const Recorder &recorder, StringRef name,
                                     ValueRange arguments,
                                     ValueRange results) const {
  OwningOpRef<ModuleOp> module = recorder.getModule().clone();
  OpBuilder builder(recorder.getContext());
  auto function = func::FuncOp::create(
      module->getLoc(), name,
      builder.getFunctionType(arguments.getTypes(), results.getTypes()));
  SymbolTable(*module).insert(function);
  builder.setInsertionPointToEnd(function.addEntryBlock());

  IRMapping mapping;
  mapping.map(arguments, function.getArguments());
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder, function.getLoc(),
                         llvm::map_to_vector(results, [&](Value result) {
                           return mapping.lookup(result);
                         }));
  return module;
}
