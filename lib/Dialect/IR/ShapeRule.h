//===- ShapeRule.h - One shape rule per op ----------------------*- C++ -*-===//
//
// Each op defines `inferShape`, which checks its operands and attributes and
// gives the result's shape. An extent that is not static is a formula in the
// operands' extents, so the same rule can also build the IR that computes it,
// and list what is left to check at run time.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_DIALECT_IR_SHAPERULE_H
#define TOPOS_LIB_DIALECT_IR_SHAPERULE_H

#include "Dialect/IR/ShapeFormulas.h"
#include "topos/Dialect/Ops.h"

#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/Diagnostics.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace topos::detail {

/// A number, or a formula whose symbols stand for extents of the operands.
struct Formula {
  Formula(int64_t size) : size(size) {}
  Formula(mlir::AffineExpr formula) : formula(formula) {}

  bool isStatic() const { return !formula; }

  int64_t size = mlir::ShapedType::kDynamic;
  mlir::AffineExpr formula;
};

/// What is known of a tensor. A selection is a [count, vocab] matrix of i1.
struct Shape {
  static Shape get(mlir::Type elementType, llvm::ArrayRef<int64_t> sizes);

  int64_t getRank() const { return static_cast<int64_t>(extents.size()); }
  llvm::SmallVector<int64_t> getSizes() const;
  mlir::Type getType(mlir::MLIRContext *context) const;

  mlir::Type elementType;
  bool hasRank = true;
  llvm::SmallVector<Formula, 4> extents;
  bool isSelection = false;
  /// Of what a rule gives: the shapes of the op's results after its first.
  std::vector<Shape> further = {};
};

/// The bytes that the static extents of `type` take, unless that overflows.
std::optional<int64_t> getByteSize(mlir::ShapedType type);

/// An op's `inferShape`, bound to operands and attributes. It may run before
/// the op exists or has been verified.
class ShapeRule {
public:
  template <typename Op>
  static ShapeRule
  of(mlir::MLIRContext *context, std::optional<mlir::Location> location,
     mlir::ValueRange operands, mlir::DictionaryAttr attributes,
     mlir::OpaqueProperties properties) {
    auto infer = [](const ShapeRule &rule) {
      return Op::inferShape(
          typename Op::Adaptor(rule.operands, rule.attributes, rule.properties),
          rule);
    };
    return {context,    location, Op::getOperationName(), operands, attributes,
            properties, infer};
  }

  template <typename Op>
  static ShapeRule of(Op op) {
    return of<Op>(op.getContext(), op.getLoc(), op->getOperands(),
                  op->getRawDictionaryAttrs(), op->getPropertiesStorage());
  }

  // The verifier and the interface methods, in terms of the rule.
  mlir::LogicalResult verify(mlir::TypeRange declared) const;
  mlir::LogicalResult inferType(llvm::SmallVectorImpl<mlir::Type> &types) const;
  mlir::LogicalResult
  refineType(llvm::SmallVectorImpl<mlir::Type> &types) const;
  mlir::LogicalResult
  inferComponents(const mlir::ValueShapeRange &operandShapes,
                  llvm::SmallVectorImpl<mlir::ShapedTypeComponents> &shapes);
  mlir::LogicalResult reify(mlir::OpBuilder &builder, mlir::Operation *op,
                            mlir::ReifiedRankedShapedTypeDims &shapes) const;
  mlir::FailureOr<ShapeFormulas> getFormulas(mlir::TypeRange declared);

  // What a rule is written with.
  mlir::Type getType(unsigned operand) const { return types[operand]; }
  Shape getShape(unsigned operand) const;
  Formula getDynamicExtent(unsigned operand, unsigned axis) const;
  mlir::AffineExpr getFormula(Formula extent) const;

  /// Takes `other` where it says more. Fails on a contradiction, and leaves to
  /// the run what cannot be told yet.
  mlir::LogicalResult meet(Formula &extent, Formula other) const;
  mlir::LogicalResult meet(Shape &shape, const Shape &other) const;
  /// Likewise for `lhs <= rhs`. The run would fail with `message`.
  mlir::LogicalResult isAtMost(Formula lhs, Formula rhs,
                               llvm::StringLiteral message) const;
  /// The `entries` of attributes, with the op's `sizes` for the dynamic ones.
  /// Static ones are not checked.
  mlir::FailureOr<llvm::SmallVector<Formula, 4>>
  resolve(llvm::ArrayRef<int64_t> entries, mlir::ValueRange sizes) const;
  /// The same for extents, of which static ones must be positive.
  mlir::FailureOr<llvm::SmallVector<Formula, 4>>
  resolveExtents(llvm::StringRef what, llvm::ArrayRef<int64_t> entries,
                 mlir::ValueRange sizes) const;

  template <typename... Parts>
  mlir::LogicalResult fail(Parts &&...parts) const {
    return mlir::emitOptionalError(location, "'", name, "' op ",
                                   std::forward<Parts>(parts)...);
  }
  mlir::LogicalResult checkLimits(mlir::Type type) const;
  mlir::LogicalResult checkAxis(int64_t axis, unsigned operand = 0) const;
  mlir::LogicalResult checkPositive(llvm::StringRef what, Formula value) const;
  mlir::LogicalResult checkSameElementType(unsigned lhs, unsigned rhs) const;
  /// Checks that `element` can hold each index of an axis of `extent`.
  mlir::LogicalResult checkIndexType(mlir::Type element, Formula extent) const;

  // The rules that many ops share.
  /// The shape that two operands share, along with their element type.
  mlir::FailureOr<Shape> getSharedShape(unsigned lhs, unsigned rhs) const;
  /// The shape of the first operand, which must have `axis`.
  mlir::FailureOr<Shape> keepAxis(int64_t axis) const;
  mlir::FailureOr<Shape> removeAxis(int64_t axis) const;

private:
  using Infer = mlir::FailureOr<Shape> (*)(const ShapeRule &);

  ShapeRule(mlir::MLIRContext *context, std::optional<mlir::Location> location,
            llvm::StringRef name, mlir::ValueRange operands,
            mlir::DictionaryAttr attributes, mlir::OpaqueProperties properties,
            Infer infer)
      : context(context), location(location), name(name), operands(operands),
        types(operands.getTypes()), attributes(attributes),
        properties(properties), infer(infer) {}

  /// Runs the rule, between the checks that all ops share.
  mlir::FailureOr<llvm::SmallVector<Shape, 1>> run() const;
  mlir::LogicalResult
  reify(mlir::OpBuilder &builder, mlir::Value result, const Shape &shape,
        llvm::SmallVectorImpl<mlir::OpFoldResult> &sizes) const;

  mlir::MLIRContext *context;
  std::optional<mlir::Location> location;
  llvm::StringRef name;
  mlir::ValueRange operands;
  llvm::SmallVector<mlir::Type, 3> types;
  mlir::DictionaryAttr attributes;
  mlir::OpaqueProperties properties;
  Infer infer;
  /// Where the rule lists them, if anyone has asked.
  llvm::SmallVectorImpl<ShapeFormulas::Requirement> *requirements = nullptr;
};

} // namespace topos::detail

#endif // TOPOS_LIB_DIALECT_IR_SHAPERULE_H
