//===- NaNs.h - Follows each NaN back to the op that made it ----*- C++ -*-===//
//
// The first NaN of a run says little: a guard or a select drops many, and they
// do no harm. So each tensor remembers where those in it came from.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_INTERPRETER_NANS_H
#define TOPOS_LIB_INTERPRETER_NANS_H

#include "Interpreter/Values/Datum.h"

namespace topos::interpreter {

/// Gives the NaNs in the `argument` of a function that origin.
void markNaNs(Datum &datum, mlir::Value argument);

/// The origin of the first NaN in `datum`, or null.
mlir::Value getOriginOfNaN(const Datum &datum);

/// Gives each NaN in the `results` of `op` the origin of one that an operand
/// passed on, or else that result.
void traceNaNs(mlir::Operation *op, llvm::ArrayRef<Datum> operands,
               llvm::MutableArrayRef<Datum> results);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_NANS_H
