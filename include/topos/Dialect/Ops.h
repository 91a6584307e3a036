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

// A fold keeps every bit of its op's value, signed zeros included. It may
// change a gradient's bits, so our pipelines fold only after differentiation.
mlir::OpFoldResult resizeSplat(mlir::Operation *view, mlir::Attribute input);

/// `value`, if it can stand for the op's result. Equal types prove equal shapes
/// only if they are static, and otherwise the op may still have to be refused.
inline mlir::OpFoldResult forward(mlir::Operation *op, mlir::Value value) {
  bool fits = value.getType() == op->getResult(0).getType();
  return fits && hasStaticTypes(op) ? value : mlir::OpFoldResult();
}
} // namespace detail

namespace trait {
/// Each element of the result follows from the operands' elements at its place.
/// Upstream's trait of this name refuses an unranked tensor beside a ranked
/// one, which a topos op may have until its shapes are inferred.
template <typename Op>
struct Elementwise : mlir::OpTrait::TraitBase<Op, Elementwise> {};

/// Each element of the result is an element of the one operand, at a place that
/// the attributes decide.
template <typename Op>
struct View : mlir::OpTrait::TraitBase<Op, View> {
  static mlir::OpFoldResult
  foldTrait(mlir::Operation *op, llvm::ArrayRef<mlir::Attribute> constants) {
    return detail::resizeSplat(op, constants.front());
  }
};

/// The op's last operands are sizes. Each entry of `ShapedType::kDynamic` in
/// the attributes that give extents or a start stands for the next of them.
template <typename Op>
struct Sized : mlir::OpTrait::TraitBase<Op, Sized> {};

/// The op stands for a transformed function, until a pass expands it.
template <typename Op>
struct Request : mlir::OpTrait::TraitBase<Op, Request> {};
} // namespace trait
} // namespace topos

#define GET_OP_CLASSES
#include "topos/Dialect/Ops.h.inc"

namespace topos {

/// The sizes of an op that has the trait `Sized`, and none for any other.
mlir::OperandRange getSizeOperands(mlir::Operation *op);

/// Creates the op that `state` describes, inferring the types of its results.
/// An invalid op is not inserted, and gives the verifier's message.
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
