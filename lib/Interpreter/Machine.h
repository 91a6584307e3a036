//===- Machine.h - Holds values, and runs blocks ----------------*- C++ -*-===//

#ifndef TOPOS_LIB_INTERPRETER_MACHINE_H
#define TOPOS_LIB_INTERPRETER_MACHINE_H

#include "Interpreter/Scalars/Formulas.h"
#include "Interpreter/Values/Datum.h"
#include "topos/Interpreter/Interpreter.h"

#include "mlir/IR/SymbolTable.h"

#include <deque>
#include <memory>
#include <vector>

namespace topos::interpreter {

class Machine;

/// A handler may take an operand that nothing else holds, and write to it.
using Operands = llvm::MutableArrayRef<Datum>;
using Handler = Results (*)(Machine &, mlir::Operation *, Operands);

/// The handlers, by dialect.
Results runAffineOp(Machine &, mlir::Operation *, Operands);
Results runBufferizationOp(Machine &, mlir::Operation *, Operands);
Results runFuncOp(Machine &, mlir::Operation *, Operands);
Results runKernelOp(Machine &, mlir::Operation *, Operands);
Results runLinalgOp(Machine &, mlir::Operation *, Operands);
Results runMemRefOp(Machine &, mlir::Operation *, Operands);
Results runSCFOp(Machine &, mlir::Operation *, Operands);
Results runTensorOp(Machine &, mlir::Operation *, Operands);
Results runToposOp(Machine &, mlir::Operation *, Operands);
Results runVectorOp(Machine &, mlir::Operation *, Operands);

/// An op, with all that can be looked up before it runs.
struct Step {
  mlir::Operation *op;
  llvm::SmallVector<Datum *, 3> operands;
  llvm::SmallVector<Datum *, 1> results;
  /// The arrays of its block that it is the last to need. Letting go of an
  /// operand before the op runs allows it to write over that.
  llvm::SmallVector<Datum *, 1> releasedBefore, releasedAfter;
  ScalarOp scalar;
  /// Null if `scalar` can run on the operands as they are.
  Handler handler = nullptr;
};

/// The steps of a block.
struct Routine {
  llvm::SmallVector<Datum *> arguments;
  std::vector<Step> steps;
  Step terminator;
};

/// Recursion is refused, so each value has one instance at a time, and one
/// table serves all calls.
class Machine {
public:
  explicit Machine(Observations *observations = nullptr)
      : observations(observations) {}

  /// Where `value` is kept. The address never changes.
  Datum &operator[](mlir::Value value);

  Step prepare(mlir::Operation *op);
  const Routine &prepare(mlir::Block &block);

  Error run(const Step &step);
  /// Runs up to the terminator, on arguments that are in place already.
  Error run(const Routine &routine);
  /// Follows branches until one leaves `region`, and returns its operands.
  Results run(mlir::Region &region, Data arguments);

  /// The operands of `step`, less the machine's share of those that end there.
  Data takeOperands(const Step &step);

  mlir::SymbolTableCollection symbols;
  /// The functions that have been called and have not returned.
  llvm::DenseSet<mlir::Operation *> activeFunctions;
  /// The buffer of each `memref.global` that has been used.
  llvm::DenseMap<mlir::Operation *, Datum> globals;
  NativeCaller native;

private:
  Error runHandler(const Step &step);
  void planReleases(mlir::Block &block, Routine &routine);

  Observations *observations;
  std::deque<Datum> storage;
  llvm::DenseMap<mlir::Value, Datum *> places;
  llvm::DenseMap<mlir::Block *, std::unique_ptr<Routine>> routines;
  int nesting = 0;
};

inline Error Machine::run(const Step &step) {
  if (step.handler)
    return runHandler(step);
  Bits a = step.operands.front()->bits, c = step.operands.back()->bits;
  Bits b = step.operands.size() == 3 ? step.operands[1]->bits : c;
  if (step.scalar.check)
    if (Error error = step.scalar.check(step.op, a, b))
      return error;
  for (size_t result = 0; result < step.results.size(); ++result)
    step.results[result]->bits = step.scalar.formulas[result](a, b, c);
  return Error::success();
}

/// Runs `function`, which may be one of the C library's.
Results call(Machine &machine, mlir::func::FuncOp function, Data arguments);

/// Runs a declaration through the machine's `native`.
Results callNative(Machine &machine, mlir::func::FuncOp declaration,
                   llvm::ArrayRef<Datum> arguments);

/// Calls `visit` with the counters of a nest of loops, in lexicographic order.
Error forEachPoint(mlir::Operation *op, llvm::ArrayRef<int64_t> lower,
                   llvm::ArrayRef<int64_t> upper, llvm::ArrayRef<int64_t> steps,
                   llvm::function_ref<Error(Data)> visit);

inline Data takeAll(Operands operands) {
  return Data(std::make_move_iterator(operands.begin()),
              std::make_move_iterator(operands.end()));
}

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_MACHINE_H
