//===- ControlFlow.cpp - The func and scf ops -----------------------------===//

#include "Interpreter/Machine.h"
#include "Interpreter/Values/Views.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace topos;
using namespace topos::interpreter;

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

/// Runs a declaration of a function of the C library.
static Results callLibrary(func::FuncOp function, ArrayRef<Datum> x) {
  Formula formula =
      getLibraryFormula(function.getName(), function.getFunctionType());
  if (!formula)
    return refuse(function, "@" + function.getName() + " has no body");
  return give(formula(x.front().bits, x[x.size() / 2].bits, x.back().bits));
}

Results interpreter::call(Machine &machine, func::FuncOp function,
                          Data arguments) {
  if (function.isExternal())
    return machine.native ? callNative(machine, function, arguments)
                          : callLibrary(function, arguments);
  if (!machine.activeFunctions.insert(function).second)
    return refuse(function, "@" + function.getName() +
                                " calls itself, and recursion is refused");
  Results results = machine.run(function.getBody(), std::move(arguments));
  machine.activeFunctions.erase(function);
  return results;
}

Results interpreter::runFuncOp(Machine &machine, Operation *op, Operands x) {
  // The value of a function is its name.
  if (auto constant = dyn_cast<func::ConstantOp>(op))
    return give(makeIndex(reinterpret_cast<intptr_t>(
        constant.getValueAttr().getAsOpaquePointer())));
  SymbolRefAttr name;
  if (auto direct = dyn_cast<func::CallOp>(op))
    name = direct.getCalleeAttr();
  else if (isa<func::CallIndirectOp>(op) && !x.front().bits.isAllOnes())
    name = SymbolRefAttr::getFromOpaquePointer(
        reinterpret_cast<const void *>(x.consume_front().getInteger()));
  auto callee =
      name ? machine.symbols.lookupNearestSymbolFrom<func::FuncOp>(op, name)
           : nullptr;
  return callee ? call(machine, callee, takeAll(x)) : refuse(op);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

static Results runFor(Machine &machine, scf::ForOp op, Operands x) {
  // Two more bits hold a sign, and any sum of two bounds.
  unsigned width = x[0].bits.getBitWidth();
  auto widen = [&](Bits bound) {
    return op.getUnsignedCmp() ? bound.zext(width + 2) : bound.sext(width + 2);
  };
  APInt upper = widen(x[1].bits), step = widen(x[2].bits);
  if (!step.isStrictlyPositive())
    return failAt(op, "step " + llvm::toString(step, 10, /*Signed=*/true) +
                          " is not positive");

  Data carries = takeAll(x.drop_front(3));
  for (APInt i = widen(x[0].bits); i.slt(upper); i += step) {
    carries.insert(carries.begin(), i.trunc(width));
    if (Error error =
            machine.run(op.getRegion(), std::move(carries)).moveInto(carries))
      return error;
  }
  return carries;
}

static Results runWhile(Machine &machine, scf::WhileOp op, Data carries) {
  while (true) {
    if (Error error =
            machine.run(op.getBefore(), std::move(carries)).moveInto(carries))
      return error;
    bool goesOn = carries.front().bits.isOne();
    carries.erase(carries.begin());
    if (!goesOn)
      return carries;
    if (Error error =
            machine.run(op.getAfter(), std::move(carries)).moveInto(carries))
      return error;
  }
}

Error interpreter::forEachPoint(Operation *op, ArrayRef<int64_t> lower,
                                ArrayRef<int64_t> upper,
                                ArrayRef<int64_t> steps,
                                function_ref<Error(Data)> visit) {
  Index trips;
  for (auto [from, to, step] : llvm::zip_equal(lower, upper, steps)) {
    if (Error error = checkPositive(op, "step", step))
      return error;
    uint64_t distance = from < to ? static_cast<uint64_t>(to) - from : 0;
    trips.push_back(std::min<uint64_t>(
        llvm::divideCeil(distance, uint64_t(step)), INT64_MAX));
  }
  for (Odometer trip(trips); trip; ++trip) {
    Data counters;
    for (auto [from, step, count] : llvm::zip_equal(lower, steps, *trip))
      counters.push_back(makeIndex(advance(from, step, count)));
    if (Error error = visit(std::move(counters)))
      return error;
  }
  return Error::success();
}

static Results runParallel(Machine &machine, scf::ParallelOp op, Operands x) {
  size_t rank = op.getNumLoops();
  Data totals = takeAll(x.drop_front(3 * rank));
  auto iterate = [&](Data counters) -> Error {
    Results terms = machine.run(op.getRegion(), std::move(counters));
    if (!terms)
      return terms.takeError();
    for (auto [total, term, reduction] : llvm::zip_equal(
             totals, *terms, op.getBody()->getTerminator()->getRegions())) {
      Results combined = machine.run(reduction, {total, term});
      if (!combined)
        return combined.takeError();
      total = combined->front();
    }
    return Error::success();
  };
  if (Error error = forEachPoint(op, getIntegers(x.slice(0, rank)),
                                 getIntegers(x.slice(rank, rank)),
                                 getIntegers(x.slice(2 * rank, rank)), iterate))
    return error;
  return totals;
}

/// Applies the slices with which one iteration of `op` ends to `outputs`.
static Error insertSlices(Machine &machine, scf::ForallOp op, Data &outputs) {
  for (Value shared : op.getRegionOutArgs())
    machine[shared].release();
  for (Operation &last : op.getTerminator().getYieldingOps()) {
    auto insertion = dyn_cast<tensor::ParallelInsertSliceOp>(last);
    if (!insertion)
      return refuse(&last);
    auto read = [&](Value value) {
      auto *shared = llvm::find(op.getRegionOutArgs(), value);
      return shared == op.getRegionOutArgs().end()
                 ? &machine[value]
                 : &outputs[shared - op.getRegionOutArgs().begin()];
    };
    Data positions;
    for (Value operand : last.getOperands().drop_front(2))
      positions.push_back(machine[operand]);
    if (Error error = insertSlice(insertion, *read(insertion.getSource()),
                                  *read(insertion.getDest()), positions))
      return error;
  }
  return Error::success();
}

static Results runForall(Machine &machine, scf::ForallOp op, Operands x) {
  ArrayRef<Datum> bounds = x;
  Index lower = resolve(op.getStaticLowerBound(), bounds);
  Index upper = resolve(op.getStaticUpperBound(), bounds);
  Index steps = resolve(op.getStaticStep(), bounds);
  Data outputs = takeAll(x.take_back(op.getNumResults()));
  auto iterate = [&](Data arguments) -> Error {
    arguments.append(outputs);
    if (Error error =
            machine.run(op.getRegion(), std::move(arguments)).takeError())
      return error;
    return insertSlices(machine, op, outputs);
  };
  if (Error error = forEachPoint(op, lower, upper, steps, iterate))
    return error;
  return outputs;
}

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

static Region &chooseCase(scf::IndexSwitchOp op, int64_t selector) {
  for (auto [value, region] :
       llvm::zip_equal(op.getCases(), op.getCaseRegions()))
    if (value == selector)
      return region;
  return op.getDefaultRegion();
}

Results interpreter::runSCFOp(Machine &machine, Operation *op, Operands x) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return runFor(machine, loop, x);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return runWhile(machine, loop, takeAll(x));
  if (auto loop = dyn_cast<scf::ParallelOp>(op))
    return runParallel(machine, loop, x);
  if (auto loop = dyn_cast<scf::ForallOp>(op))
    return runForall(machine, loop, x);
  if (auto choice = dyn_cast<scf::IndexSwitchOp>(op))
    return machine.run(chooseCase(choice, x[0].getInteger()), {});
  if (!isa<scf::IfOp, scf::ExecuteRegionOp>(op))
    return refuse(op);
  Region &taken = op->getRegion(isa<scf::IfOp>(op) && x[0].bits.isZero());
  return taken.empty() ? Data() : machine.run(taken, {});
}
