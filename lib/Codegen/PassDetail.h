//===- PassDetail.h - What the code generator's passes share ----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_PASSDETAIL_H
#define TOPOS_LIB_CODEGEN_PASSDETAIL_H

#include "Codegen/Passes.h"
#include "Codegen/Target.h"
#include "Simplify/Simplify.h"

// The dialects that Passes.td names.
#include "mlir/Dialect/AMX/AMXDialect.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

/// Logs a line about `op`, under the `DEBUG_TYPE` of the pass.
#define LOG_AT(op) LDBG() << ::topos::describeLocation((op)->getLoc())
/// Logs why the pass leaves `op` alone. An expression, for use with `return`.
#define DECLINE(op, reason) [&] { LOG_AT(op) << "left alone: " << (reason); }()

namespace topos {

/// `Target::get`, with its error reported at the location of `op`.
inline mlir::FailureOr<Target> getTarget(mlir::Operation *op,
                                         llvm::StringRef cpu,
                                         llvm::StringRef triple,
                                         unsigned cores = 0) {
  llvm::Expected<Target> target = Target::get(cpu, triple, cores);
  if (!target)
    return mlir::emitError(op->getLoc(), llvm::toString(target.takeError()));
  return *target;
}

} // namespace topos

#endif // TOPOS_LIB_CODEGEN_PASSDETAIL_H
