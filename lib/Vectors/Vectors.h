//===- Vectors.h - Vector ops in terms of simpler ones ----------*- C++ -*-===//
//
// The derivative rules and the code generator expand ops in the same way, so a
// function has the same bits inside its derivative. Upstream's expansions each
// add up in an order of their own.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_VECTORS_VECTORS_H
#define TOPOS_LIB_VECTORS_VECTORS_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/PatternMatch.h"

namespace topos::vectors {

/// Says that axis i of a vector runs along axis `axes[i]` of a larger space.
using Axes = llvm::SmallVector<int64_t>;

/// The loops that the results of a projected permutation are.
Axes getAxes(mlir::AffineMap map);

/// A scalar has no axis.
llvm::ArrayRef<int64_t> getShape(mlir::Type type);

/// Builds ops that move lanes, and leaves out those that would move none.
class VectorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// The same lanes in `type`. One lane may become or come from a scalar.
  mlir::Value reshape(mlir::Value value, mlir::Type type);
  mlir::Value flatten(mlir::Value vector);
  /// Orders the axes of `value` as they are in the space.
  mlir::Value sort(mlir::Value value, llvm::ArrayRef<int64_t> axes);
  /// The reverse of `sort`.
  mlir::Value unsort(mlir::Value value, llvm::ArrayRef<int64_t> axes);
  /// Repeats `value` over the rest of a space of this shape.
  mlir::Value spread(mlir::Value value, llvm::ArrayRef<int64_t> axes,
                     llvm::ArrayRef<int64_t> shape);
  /// Whether any lane of `mask` is set.
  mlir::Value any(mlir::Value mask);
  /// The lanes that are set in both. A null mask has all lanes set.
  mlir::Value intersect(mlir::Value lhs, mlir::Value rhs);
};

/// A `vector.reduction` or a `vector.multi_reduction`.
struct Reduction {
  explicit Reduction(mlir::Operation *op);

  mlir::vector::CombiningKind kind;
  mlir::Value source;
  /// May be null.
  mlir::Value initial;
  /// The axes of the source that the result has, and the others.
  Axes kept, reduced;
};

/// Builds `access` to run only if `condition` is null or holds, and returns its
/// result or else `otherwise`. Both are null for an access that gives nothing.
mlir::Value accessIf(VectorBuilder &builder, mlir::Value condition,
                     mlir::Value otherwise,
                     llvm::function_ref<mlir::Value()> access);

/// The lanes of a plain transfer that reach its tensor or buffer: those that
/// are in its mask and in bounds. Null if that is certain to be all.
mlir::Value getEnabledLanes(VectorBuilder &builder,
                            mlir::VectorTransferOpInterface op);

/// The position of `indices` in a tensor or buffer, counted row by row.
mlir::Value getPosition(VectorBuilder &builder, mlir::Value shaped,
                        mlir::ValueRange indices);

/// Whether `op` has a vector whose length is not known, or one whose lanes are
/// not the elements of the tensor or buffer that it accesses.
bool isUnsupported(mlir::Operation *op);

/// Whether `op` is not unsupported, and is one of these:
///
/// - a `vector.mask`, which becomes selects, or the mask operand of its op;
/// - a transfer that is not *plain*, as one is that has at least one axis and
///   follows those of its tensor or buffer in their order;
/// - a gather or scatter on a tensor, which becomes a loop over its lanes.
bool hidesAccesses(mlir::Operation *op);
/// Replaces such an op, unless a `vector.mask` holds it, by ones that are not.
void exposeAccesses(mlir::Operation *op, mlir::RewriterBase &rewriter);

/// Whether `op` is a contraction, an outer product, a scan or a reduction that
/// is not unsupported.
bool combinesLanes(mlir::Operation *op);
/// Replaces such an op by simpler ones, which may be such ops again. They
/// combine the terms in `mask`, or else all, in lexicographic order.
void spellOutCombination(mlir::Operation *op, mlir::RewriterBase &rewriter,
                         mlir::Value mask = {});

} // namespace topos::vectors

#endif // TOPOS_LIB_VECTORS_VECTORS_H
