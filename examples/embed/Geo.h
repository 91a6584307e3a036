//===- Geo.h - A small dialect that Topos differentiates --------*- C++ -*-===//

#ifndef GEO_H
#define GEO_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Pass/Pass.h"

#include <memory>

#include "Dialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Types.h.inc"

#define GET_OP_CLASSES
#include "Ops.h.inc"

namespace geo {

/// Attaches the derivative rules, for when the dialect is loaded.
void registerDerivatives(mlir::DialectRegistry &registry);

/// `--geo-to-arith`: turns each point into two floats.
std::unique_ptr<mlir::Pass> createLoweringPass();

} // namespace geo

#endif // GEO_H
