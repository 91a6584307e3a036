//===- DynamicResults.h - Results of run-time sizes -------------*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_DYNAMICRESULTS_H
#define TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_DYNAMICRESULTS_H

#include "mlir/IR/Operation.h"

namespace topos::kernel {

/// Makes each of `results` an allocation that none of the others is, since the
/// caller takes it for its own. One that only reshapes an allocation takes its
/// place, and any other is copied.
void ownResults(llvm::ArrayRef<mlir::OpOperand *> results);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_BUFFERS_DYNAMIC_DYNAMICRESULTS_H
