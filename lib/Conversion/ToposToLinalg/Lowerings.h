//===- Lowerings.h - Conversion patterns written as functions ---*- C++ -*-===//

#ifndef TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LOWERINGS_H
#define TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LOWERINGS_H

#include "Conversion/ToposToLinalg/LinalgBuilder.h"

#include "mlir/Transforms/DialectConversion.h"

#include <functional>

namespace topos::lowering {

struct Lowerings {
  /// Adds a pattern for the op that `lower(builder, op, operands)` takes. That
  /// gets the converted operands, and returns a value or a vector of values.
  template <typename Lower, typename Op = typename llvm::function_traits<
                                Lower>::template arg_t<1>>
  void add(Lower lower) const {
    add(Op::getOperationName(), [=](LinalgBuilder &b, mlir::ValueRange x) {
      return Results{lower(b, mlir::cast<Op>(b.op), x)};
    });
  }

  using Results = llvm::SmallVector<mlir::Value>;
  using Build = std::function<Results(LinalgBuilder &, mlir::ValueRange)>;
  void add(llvm::StringRef opName, Build build) const;

  const mlir::TypeConverter &converter;
  mlir::RewritePatternSet &patterns;
};

void addElementwise(const Lowerings &lowerings);
void addMatrices(const Lowerings &lowerings);
void addOrder(const Lowerings &lowerings);
void addReductions(const Lowerings &lowerings);
void addRows(const Lowerings &lowerings, bool widenLongScatters);
void addSources(const Lowerings &lowerings);
void addViews(const Lowerings &lowerings);

/// `value` with elements of the lowered type.
mlir::ElementsAttr lowerElements(mlir::ElementsAttr value);

} // namespace topos::lowering

#endif // TOPOS_LIB_CONVERSION_TOPOSTOLINALG_LOWERINGS_H
