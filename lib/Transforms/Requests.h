//===- Requests.h - Expands requests for transforms -------------*- C++ -*-===//

#ifndef TOPOS_TRANSFORMS_REQUESTS_H
#define TOPOS_TRANSFORMS_REQUESTS_H

#include "topos/Autodiff/Differentiator.h"

#include "mlir/IR/BuiltinOps.h"

namespace topos {

/// Replaces each request in `module`, at any depth, by a call of a new
/// function.
mlir::LogicalResult expandRequests(mlir::ModuleOp module,
                                   Differentiator &differentiator);

} // namespace topos

#endif // TOPOS_TRANSFORMS_REQUESTS_H
