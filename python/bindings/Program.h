//===- Program.h - A finished function, and its machine code ----*- C++ -*-===//

#ifndef TOPOS_PYTHON_PROGRAM_H
#define TOPOS_PYTHON_PROGRAM_H

#include "Errors.h"
#include "Process.h"
#include "topos/Execution/CompiledFunction.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <memory>
#include <string>
#include <utility>

namespace topos::python {

class Program {
public:
  /// `owner` keeps the module of `entry`, and its context, alive.
  Program(std::shared_ptr<void> owner, mlir::func::FuncOp entry)
      : owner(std::move(owner)), entry(entry) {}

  /// Runs `action` on the entry without the GIL. The context serves one thread
  /// at a time, and may serve others wherever the action can be interrupted.
  template <typename Action>
  auto share(Action action) const {
    requireRoom();
    return withoutGil([&] {
      Activity activity(turns.get());
      return action(entry);
    });
  }

  /// The same program in a new context, for an action that needs its own.
  Program copy() const;

  /// Another function of the same context, whose module the caller keeps.
  Program withEntry(mlir::func::FuncOp other) const {
    Program program = *this;
    program.entry = other;
    return program;
  }

  /// For a thread that holds the only copy.
  mlir::func::FuncOp getEntry() const { return entry; }

private:
  std::shared_ptr<void> owner;
  mlir::func::FuncOp entry;
  std::shared_ptr<FairMutex> turns = std::make_shared<FairMutex>();
};

class Executable {
public:
  Executable(CompiledFunction function, int threads)
      : function(std::move(function)),
        isStatic(this->function.getSignature().isStatic()), options{threads} {}

  nb::list call(const nb::list &leaves) const;

  CompiledFunction function;
  bool isStatic;
  CallOptions options;
};

void bindProgram(nb::module_ &module);

/// Adds the ways in which a program leaves Python.
void bindExport(nb::module_ &module, nb::class_<Program> &program);

} // namespace topos::python

#endif // TOPOS_PYTHON_PROGRAM_H
