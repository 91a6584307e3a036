//===- Printing.h - Lets running code print through Python ------*- C++ -*-===//
//
// `topos.debug_print` records a call of the native function `topos_print`. This
// module defines it, so a program that prints holds no address, and is cached
// like any other.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_PYTHON_PRINTING_H
#define TOPOS_PYTHON_PRINTING_H

#include "Errors.h"
#include "topos/Interpreter/Interpreter.h"

#include <string>
#include <vector>

namespace topos::python {

/// Whether the module of `entry` declares that function.
bool mayPrint(mlir::func::FuncOp entry);

/// The library that compiled code finds it in.
std::string getPrintingLibrary();

/// Runs it for the interpreter.
llvm::Expected<std::vector<Tensor>> callPrint(mlir::func::FuncOp declaration,
                                              llvm::ArrayRef<Tensor> arguments);

void bindPrinting(nb::module_ &module);

} // namespace topos::python

#endif // TOPOS_PYTHON_PRINTING_H
