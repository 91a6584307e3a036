//===- NaNs.h - Follows each NaN back to the op that made it ----*- C++ -*-===//
//
// The first NaN of a run says little: a guard or a select drops many, and they
// do no harm. So each tensor remembers where the first one in it came from.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_INTERPRETER_NANS_H
#define TOPOS_LIB_INTERPRETER_NANS_H

#include "Interpreter/Values/Datum.h"

namespace topos::interpreter {

/// Notes `origin` in `datum`, if that is a tensor with a NaN.
void markNaN(Datum &datum, mlir::Value origin);

/// Gives each of the `results` of `op` that has a NaN its origin: that of the
/// operand which passed it on, or else itself.
void traceNaNs(mlir::Operation *op, llvm::ArrayRef<Datum> operands,
               llvm::MutableArrayRef<Datum> results);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_NANS_H
