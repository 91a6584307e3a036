//===- Reduction.h - Recognizes reductions and contractions -----*- C++ -*-===//

#ifndef TOPOS_LIB_CODEGEN_IR_REDUCTION_H
#define TOPOS_LIB_CODEGEN_IR_REDUCTION_H

#include "Codegen/IR/Nest.h"
#include "topos/Codegen/Options.h"

#include <optional>

namespace topos::kernel {

/// A reduction whose step is `carry = op(carry, term)`, for an op that is
/// commutative and, but for rounding, associative.
struct Combiner {
  static std::optional<Combiner> match(ReduceOp reduce);

  /// Applies the op to two scalars or two vectors.
  mlir::Value combine(mlir::OpBuilder &builder, mlir::Value a,
                      mlir::Value b) const;

  mlir::Operation *op;
  mlir::Value term;
  /// The value that changes nothing, not even the sign of a zero.
  mlir::TypedAttr identity;
};

/// Whether `nest` reduces, and `numerics` lets its terms combine in any order.
bool mayReorderReductions(NestOp nest, Numerics numerics);

/// What the update `nest` adds to each element that it stores, if that is all
/// it does.
mlir::Value getAddedTerm(NestOp nest);

/// The term of the one sum that `nest` stores only once it is finished.
mlir::Value getSummedTerm(NestOp nest, const Variance &variance);

/// A nest that sums products in which a factor is shared by several results.
/// It may be an update that adds them, as a convolution's input gradient is.
struct Contraction {
  static std::optional<Contraction> match(NestOp nest,
                                          const Variance &variance);

  /// What stands for a finished sum: the reduce, or an update's product.
  mlir::Value sum;
  /// A multiplication, or a dot of pairs.
  mlir::Operation *product;
  mlir::Value factors[2];
  /// The loops that one sum runs over.
  LoopSet depth;
};

inline bool isContraction(NestOp nest) {
  return nest.getOrdered() != 0 &&
         Contraction::match(nest, Variance(nest)).has_value();
}

} // namespace topos::kernel

#endif // TOPOS_LIB_CODEGEN_IR_REDUCTION_H
