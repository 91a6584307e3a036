//===- Program.h - A finished function, and its machine code ----*- C++ -*-===//

#ifndef TOPOS_PYTHON_PROGRAM_H
#define TOPOS_PYTHON_PROGRAM_H

#include "Errors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <memory>
#include <mutex>
#include <utility>

namespace topos::python {

class Program {
public:
  /// `owner` keeps the module of `entry`, and its context, alive.
  Program(std::shared_ptr<void> owner, mlir::func::FuncOp entry)
      : owner(std::move(owner)), entry(entry) {}

  /// Runs `action` on the entry without the GIL. The context serves one thread
  /// at a time.
  template <typename Action>
  auto use(Action action) {
    return withoutGil([&] {
      std::scoped_lock lock(*mutex);
      return action(entry);
    });
  }

private:
  std::shared_ptr<void> owner;
  mlir::func::FuncOp entry;
  std::unique_ptr<std::mutex> mutex = std::make_unique<std::mutex>();
};

void bindProgram(nb::module_ &module);

} // namespace topos::python

#endif // TOPOS_PYTHON_PROGRAM_H
