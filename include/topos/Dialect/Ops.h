//===- Ops.h - The topos ops ------------------------------------*- C++ -*-===//

#ifndef TOPOS_DIALECT_OPS_H
#define TOPOS_DIALECT_OPS_H

#include "topos/Dialect/Dialect.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/Support/Error.h"

#include <utility>

#include "topos/Dialect/Enums.h.inc"

namespace topos {

/// What an op with a run-time check writes to. That is its only effect, so it
/// may be run again, but it may not be erased.
struct CheckResource : mlir::SideEffects::Resource::Base<CheckResource> {
  llvm::StringRef getName() final { return "topos.check"; }
};

namespace detail {
struct Shape;
class ShapeRule;
} // namespace detail
} // namespace topos

#define GET_OP_CLASSES
#include "topos/Dialect/Ops.h.inc"

namespace topos {

/// Creates the topos op that `state` describes, inferring its result type. If
/// the op would be invalid, inserts nothing and returns the verifier's message.
llvm::Expected<mlir::Operation *> tryCreate(mlir::OpBuilder &builder,
                                            mlir::OperationState &state);

/// Like `Op::create(builder, location, arguments...)`, which infers the result
/// type, for arguments that may be wrong.
template <typename Op, typename... Arguments>
llvm::Expected<Op> tryCreate(mlir::OpBuilder &builder, mlir::Location location,
                             Arguments &&...arguments) {
  mlir::OperationState state(location, Op::getOperationName());
  mlir::Type placeholder = builder.getNoneType();
  Op::build(builder, state, placeholder, std::forward<Arguments>(arguments)...);
  llvm::Expected<mlir::Operation *> op = tryCreate(builder, state);
  if (!op)
    return op.takeError();
  return mlir::cast<Op>(*op);
}

} // namespace topos

#endif // TOPOS_DIALECT_OPS_H
