//===- PassTarget.h - The target that a pass's options name -----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_PASSTARGET_H
#define TOPOS_LIB_CODEGEN_PASSTARGET_H

#include "topos/Codegen/Target.h"

#include "mlir/IR/Operation.h"

namespace topos {

/// `Target::get`, with its error reported at the location of `op`.
inline mlir::FailureOr<Target>
getTarget(mlir::Operation *op, llvm::StringRef cpu, llvm::StringRef triple) {
  llvm::Expected<Target> target = Target::get(cpu, triple);
  if (!target)
    return mlir::emitError(op->getLoc(), llvm::toString(target.takeError()));
  return *target;
}

} // namespace topos

#endif // TOPOS_LIB_CODEGEN_PASSTARGET_H
