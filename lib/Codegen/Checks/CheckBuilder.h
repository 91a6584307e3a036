//===- CheckBuilder.h - Builds the run-time checks of one op ----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_CHECKS_CHECKBUILDER_H
#define TOPOS_LIB_CODEGEN_CHECKS_CHECKBUILDER_H

#include "Codegen/Checks/Ranges.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SmallBitVector.h"

namespace topos::kernel {

using Number = mlir::OpFoldResult;
using Predicate = mlir::arith::CmpIPredicate;

/// Builds, in front of an op, the checks that cannot be proved. Numbers are
/// indices unless stated, and arithmetic on constants creates no op. What no
/// check came to need is erased with the builder.
class CheckBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit CheckBuilder(mlir::Operation *op);
  CheckBuilder(const CheckBuilder &) = delete;
  ~CheckBuilder();

  Number number(int64_t value) { return getIndexAttr(value); }
  mlir::Value materialize(Number number);
  /// An integer of any type, with its sign.
  Number toIndex(mlir::Value integer);
  Number getExtent(mlir::Value shaped, int64_t axis);
  llvm::SmallVector<Number> getExtents(mlir::Value shaped);
  Bounds getRange(Number number) { return ranges.get(number); }

  /// These wrap around.
  Number add(Number a, Number b);
  Number subtract(Number a, Number b);
  /// Gives the largest index where the product overflows.
  Number multiply(Number a, Number b);
  Number multiply(llvm::ArrayRef<Number> factors);

  /// Fails the call unless the comparison holds. The "{}" in `message` stands
  /// for `lhs`. Both may also be values of another integer type.
  void require(Predicate predicate, Number lhs, Number rhs,
               const llvm::Twine &message);
  void requireIndex(Number index, mlir::Value shaped, int64_t axis);
  void requireIndices(mlir::ValueRange indices, mlir::Value shaped);
  void requireSize(Number size);
  void requireExtent(Number actual, Number expected, int64_t axis);
  void requireSameShape(mlir::Value actual, mlir::Value expected);

  /// Builds checks that apply only if `condition` holds.
  void when(mlir::Value condition, llvm::function_ref<void()> build);
  /// Builds checks that apply only if none of `extents` is 0.
  void unlessEmpty(llvm::ArrayRef<Number> extents,
                   llvm::function_ref<void()> build);
  /// Builds checks for each point of a space, in lexicographic order. The
  /// checks must not vary along an axis that is not in `varying`, which has
  /// no loop.
  void forEachPoint(llvm::ArrayRef<Number> extents,
                    const llvm::SmallBitVector &varying,
                    llvm::function_ref<void(mlir::ValueRange)> build);
  void forEachPoint(llvm::ArrayRef<Number> extents,
                    llvm::function_ref<void(mlir::ValueRange)> build);

private:
  mlir::Operation *op;
  /// The ops that are built come between these two.
  mlir::Operation *previous, *next;
  Ranges ranges;
};

/// Each of these builds the checks of the ops that it knows.
void checkArithmetic(CheckBuilder &builder, mlir::Operation *op);
void checkShaped(CheckBuilder &builder, mlir::Operation *op);
void checkLinalg(CheckBuilder &builder, mlir::Operation *op);
/// Refuses an op that cannot be checked.
mlir::LogicalResult checkMemory(CheckBuilder &builder, mlir::Operation *op);

/// Moves the checks in the body of a linalg op or a `tensor.generate` to loops
/// of their own before it, if they need nothing that the op computes. Its body
/// can then be vectorized.
void hoistBodyChecks(mlir::Operation *op);

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_CHECKS_CHECKBUILDER_H
