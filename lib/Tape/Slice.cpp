//===- Slice.cpp - The ops that some values need --------------------------===//

#include "Tape/Slice.h"

#include "topos/Tape/TapeError.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace topos;
using namespace topos::detail;
using llvm::Error;
using llvm::Expected;

Error topos::detail::checkOperands(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    Value operand = use.get();
    Operation *definition = operand ? operand.getDefiningOp() : nullptr;
    StringRef fault;
    if (!operand || operand.getParentBlock() != op->getBlock())
      fault = "is missing";
    else if (definition && !definition->isBeforeInBlock(op))
      fault = "comes later";
    else
      continue;
    return llvm::make_error<TapeError>(TapeError::Kind::DanglingOperand,
                                       llvm::formatv("operand {0} of '{1}' {2}",
                                                     use.getOperandNumber(),
                                                     op->getName(), fault));
  }
  return Error::success();
}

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

PreparedEntry Slice::outline(const Recorder &recorder, StringRef name,
                             ValueRange arguments, ValueRange results) const {
  OwningOpRef<ModuleOp> module = recorder.getModule().cloneWithoutRegions();
  OpBuilder builder(recorder.getContext());
  builder.createBlock(&module->getBodyRegion());
  for (Operation *needed : recorder.findSymbols(ops))
    builder.clone(*needed);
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
  return {std::move(module), function};
}

SmallVector<Value> Slice::getValues() const {
  SmallVector<Value> values;
  for (Operation *op : ops)
    llvm::append_range(values, op->getResults());
  llvm::append_range(values, inputs);
  return values;
}
